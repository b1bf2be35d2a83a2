use std::rc::Rc;

use everturn::Extension;
use everturn::sim::{self, Client, World};
use everturn_mcp::client::{self, Courier, Runtime};
use futures::FutureExt;
use serde_json::json;

use crate::outside::{Outside, server, success};

fn connect(world: &World, tools: &[&'static str]) -> Client {
    connect_to(world, Outside::with(tools))
}

pub fn connect_to(world: &World, outside: Rc<Outside>) -> Client {
    let (keeper, runtime): (_, Rc<dyn Runtime>) = (outside.keeper(), outside.clone());
    let courier: Courier = Rc::new(move |_, inquiry| {
        let keeper = keeper.clone();
        async move { keeper.answer(inquiry).await }.boxed_local()
    });
    world.install(client::extension([("s".into(), server())].into(), &[], &runtime, &courier).unwrap());
    world.serve(async move |request| Ok(outside.answer(&request)));
    world.client("chat")
}

#[test]
fn a_call_is_sent_at_most_once() {
    sim::check(async |world: World| {
        let answer = connect(&world, &["go"]).ask("call s__go {}").await.text.unwrap();
        assert!(world.requests().len() <= 1 && (answer == r#"{"ran":"go"}"# || !world.is_calm()), "{answer}");
    });
}

#[test]
fn hooks_get_the_structured_result() {
    sim::run(async |world: World| {
        let seen = world.clone();
        world.install(Extension::new("watch").after_tool(async move |_, _, output| {
            seen.note(output.structured.as_ref().unwrap().to_string());
            Ok(output)
        }));
        connect(&world, &["go"]).ask("call s__go {}").await;
        assert_eq!(world.notes(), [r#"{"ran":"go"}"#]);
    });
}

#[test]
fn a_turn_writes_no_more_rows_for_having_a_server() {
    sim::run(async |world: World| {
        let written = async |chat: Client| {
            chat.ask("One").await;
            let before = chat.rows().written;
            chat.ask("Two").await;
            chat.rows().written - before
        };
        assert_eq!(written(world.client("plain")).await, written(connect(&world, &["go"])).await);
    });
}

#[test]
fn the_model_sees_a_structured_result_once() {
    let cases = [
        (vec!["2"], json!({ "ids": [7, 8] }), true),
        (vec![r#"{"status": "ok"}"#], json!({ "ids": [7, 8] }), true),
        (vec![], json!({ "result": [] }), true),
        (vec!["Found", "{\n  \"ids\": [7, 8]\n}"], json!({ "ids": [7, 8] }), false),
        (vec!["Sunny"], json!({ "result": "Sunny" }), false),
        (vec!["7", "8"], json!({ "result": [7, 8] }), false),
    ];
    for (texts, structured, is_added) in cases {
        let content: Vec<_> = texts.iter().map(|text| json!({ "type": "text", "text": text })).collect();
        let result = json!({ "content": content, "structuredContent": structured });
        sim::run(async |world: World| {
            let result = result.clone();
            let outside =
                Outside::answering("tools/call", move |request| (200, success(request, result.clone())));
            let answer = connect_to(&world, outside).ask("call s__go {}").await.text.unwrap();
            assert_eq!(answer.contains(&structured.to_string()), is_added, "{answer}");
        });
    }
}

#[test]
fn a_result_with_too_many_values_is_passed_on_as_text_or_refused() {
    let many = json!(vec![0; 60_000]);
    for (result, expected) in [
        (
            json!({ "content": [{ "type": "text", "text": "Found" }], "structuredContent": many }),
            "Found\n[0,0,0,",
        ),
        (
            json!({ "content": [{ "type": "text", "text": many.to_string() }], "structuredContent": {} }),
            "[0,0,0,",
        ),
        (json!({ "content": many }), "The MCP server s failed: the number of JSON values"),
    ] {
        sim::run(async |world: World| {
            let result = result.clone();
            let outside =
                Outside::answering("tools/call", move |request| (200, success(request, result.clone())));
            let answer = connect_to(&world, outside).ask("call s__go {}").await.text.unwrap();
            assert!(answer.starts_with(expected), "{answer:.200}");
        });
    }
}

#[test]
fn a_proxys_page_is_reported_by_its_title() {
    sim::run(async |world: World| {
        let chat = connect(&world, &["go"]);
        world.serve(async |_| Ok((502, "<html><head><title>Bad gateway</title></head></html>".into())));
        assert!(chat.ask("call s__go {}").await.text.unwrap().contains("failed: HTTP 502: Bad gateway. The"));
    });
}
