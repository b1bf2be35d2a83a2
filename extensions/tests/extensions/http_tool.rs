use std::time::Duration;

use everturn::http::Request;
use everturn::sim::{self, Client, World};
use everturn::{Extension, Input};
use everturn_extensions::http_tool::HttpTool;
use serde_json::json;

use crate::{answer, call};

fn deployer(world: &World, replay_safe: bool) -> Client {
    let parameters = json!({ "properties": { "service": { "type": "string" } }, "required": ["service"] });
    let tool =
        HttpTool { url: "https://ops.example/deploy".into(), parameters, replay_safe, ..HttpTool::default() };
    world.install(Extension::new("ops").tool(tool.named("deploy")));
    let clock = world.clone();
    world.serve(async move |request| {
        clock.sleep(Duration::from_secs(2)).await;
        Ok(if request.body == br#"{"service":"web"}"# {
            (200, "deployed".into())
        } else {
            (404, "which?".into())
        })
    });
    world.client("chat")
}

fn deploy(service: &str) -> String {
    call("deploy", json!({ "service": service }))
}

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    &request.headers.iter().find(|(candidate, _)| candidate == name).unwrap().1
}

#[test]
fn a_call_is_sent_at_most_once() {
    sim::check(async |world: World| {
        let result = answer(&deployer(&world, false), &deploy("web")).await;
        assert!(world.requests().len() <= 1 && (result == "deployed" || !world.is_calm()));
    });
}

#[test]
fn a_replay_safe_call_is_sent_again_under_the_same_key() {
    sim::check(async |world: World| {
        let result = answer(&deployer(&world, true), &deploy("web")).await;
        let requests = world.requests();
        assert_eq!(result, "deployed");
        assert!(
            requests.iter().all(|r| header(r, "idempotency-key") == header(&requests[0], "idempotency-key"))
        );
    });
}

#[test]
fn the_endpoint_is_told_who_calls_and_its_refusal_reaches_the_model() {
    sim::run(async |world: World| {
        let chat = deployer(&world, false);
        let id =
            chat.submit(Input { user: Some("zoë".into()), ..Input::text(deploy("db")) }).await.unwrap().id;
        assert_eq!(chat.settled(&id).await.text.unwrap(), "HTTP 404: which?");
        assert!(answer(&chat, "call deploy").await.contains("arguments.service is required"));
        let [request] = &world.requests()[..] else { panic!() };
        assert_eq!(
            (header(request, "everturn-conversation"), header(request, "everturn-user")),
            ("chat", "zo%C3%AB")
        );
    });
}
