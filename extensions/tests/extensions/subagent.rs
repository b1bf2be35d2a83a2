use std::time::Duration;

use everturn::model::{Fault, ModelError};
use everturn::sim::{self, Client, Response, World};
use everturn::{Budget, Config, ConversationId, ErrorCode, Settings};
use everturn_extensions::subagent::{self, Agent};
use everturn_extensions::time;
use serde_json::json;

use crate::{answer, call, messages_from};

const HOUR: Duration = Duration::from_secs(3600);

fn manager(world: &World) -> Client {
    let settings =
        Settings { model: Some("sim:critic".into()), tools: Some(Vec::new()), ..Settings::default() };
    let reviewer = Agent { description: "Reviews.".into(), settings };
    world.install(subagent::extension([("reviewer".to_owned(), reviewer)].into()));
    world.install(time::extension());
    world.client("chat")
}

fn in_background(task: &str) -> String {
    call("subagent", json!({ "task": task, "background": true }))
}

#[test]
fn sub_agents_answer_with_their_own_model_tools_and_usage() {
    sim::check(async |world: World| {
        let chat = manager(&world);
        let jobs = [json!({ "task": "review", "agent": "reviewer" }), json!({ "task": "write" })];
        assert_eq!(
            answer(&chat, &jobs.map(|job| call("subagent", job)).concat()).await,
            "Re: review\nRe: write"
        );
        let asked = world.asked();
        let of = |input| asked.iter().find(|asked| asked.text() == input).unwrap();
        assert_eq!((&*of("review").model, of("review").tools()), ("critic", vec![]));
        assert_eq!((&*of("write").model, of("write").tools()), ("model", vec!["current_time"]));
        assert!(chat.view().usage_by_model["sim:critic"].cost_usd > 0.0);
        assert!(chat.look().view(ConversationId(3)).is_err());
    });
}

#[test]
fn a_background_sub_agent_outlives_stop_and_reports_once() {
    sim::check(async |world: World| {
        let chat = manager(&world);
        world.script(|asked| {
            asked.obey().over(Duration::from_secs(if asked.text() == "dig" { 240 } else { 0 }))
        });
        assert!(answer(&chat, &in_background("dig")).await.starts_with("Started"));
        chat.call(async |chat| chat.abort().await).await.unwrap();
        world.sleep(HOUR).await;
        let reports = messages_from(&chat, "subagent-");
        assert!(matches!(&reports[..], [(_, text)] if text == "Re: dig"), "{reports:?}");
    });
}

#[test]
fn a_sub_agent_that_fails_says_why() {
    sim::check(async |world: World| {
        let chat = manager(&world);
        world.script(|asked| match &*asked.text() {
            "doomed" => Response::fail(ModelError::new(Fault::Denied, "no credit")),
            _ => asked.obey(),
        });
        let results =
            answer(&chat, &(call("subagent", json!({ "task": "doomed" })) + &in_background("doomed"))).await;
        world.sleep(HOUR).await;
        let reports = messages_from(&chat, "subagent-");
        assert!(results.contains("no credit") && reports.len() == 1 && reports[0].1.contains("no credit"));
    });
}

#[test]
fn reports_that_start_more_sub_agents_end_at_the_daily_budget() {
    sim::run(async |world: World| {
        let mut config = Config::default();
        config.budgets.insert(subagent::BUDGET.into(), Budget { daily_usd: 0.003, ..Budget::default() });
        world.deploy(config);
        let chat = manager(&world);
        world.script(|asked| match asked.text() == "dig" || !asked.results().is_empty() {
            true => asked.obey(),
            false => Response::call("subagent", &json!({ "task": "dig", "background": true })),
        });
        chat.ask("begin").await;
        world.sleep(HOUR).await;
        assert!(messages_from(&chat, "subagent-").len() > 2 && chat.look().tasks().unwrap().is_empty());
        assert_eq!(chat.view().last_error.unwrap().code, ErrorCode::Budget);
    });
}
