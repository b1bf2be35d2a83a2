use everturn::sim::{self, Client, World};
use everturn::{EntryKind, ErrorCode, Result};
use everturn_mcp::server::session::{self, Turn};
use serde_json::{Value, from_value, json};

async fn open(world: &World) -> Client {
    let (chat, new) = (world.client("mcp-1"), from_value(json!({})).unwrap());
    chat.call(async |conversation| session::open(conversation, &new, &[]).await).await.unwrap();
    chat
}

async fn begin(chat: &Client, text: &str, request_id: Option<&str>) -> Result<Turn> {
    let prompt = json!({ "sessionId": "mcp-1", "text": text, "request_id": request_id });
    chat.call(async |conversation| {
        session::begin(conversation, from_value(prompt.clone())?, |input| input).await
    })
    .await
}

async fn prompt(chat: &Client, text: &str, request_id: Option<&str>) -> Result<Value> {
    let Turn::Taken(id) = begin(chat, text, request_id).await? else { panic!("the session is busy") };
    chat.settled(&id).await;
    chat.call(async |conversation| Ok(json!(session::collect(conversation, &id).await?))).await
}

fn prompts_run(chat: &Client) -> usize {
    chat.entries().iter().filter(|entry| entry.kind == EntryKind::User).count()
}

#[test]
fn a_prompt_runs_once_until_it_is_collected_and_the_costs_add_up() {
    sim::check(async |world: World| {
        let chat = open(&world).await;
        begin(&chat, "Go", None).await.unwrap();
        let first = prompt(&chat, "Go", None).await.unwrap();
        assert_eq!((first["text"].as_str(), prompts_run(&chat)), (Some("Re: Go"), 1));
        let second = prompt(&chat, "Go", None).await.unwrap();
        assert_eq!(prompts_run(&chat), 2);
        let sum = first["costUsd"].as_f64().unwrap() + second["costUsd"].as_f64().unwrap();
        assert!(sum > 0.0 && (sum - second["cumulativeCostUsd"].as_f64().unwrap()).abs() < 1e-12);
    });
}

#[test]
fn a_name_too_old_to_collect_is_refused_and_not_run_again() {
    sim::run(async |world: World| {
        let chat = open(&world).await;
        for number in 0..9 {
            prompt(&chat, "Go", Some(&number.to_string())).await.unwrap();
        }
        assert_eq!(prompt(&chat, "Go", Some("1")).await.unwrap()["finishReason"], "completed");
        assert_eq!(prompt(&chat, "Go", Some("0")).await.unwrap_err().code, ErrorCode::Conflict);
        assert_eq!(prompts_run(&chat), 9);
    });
}
