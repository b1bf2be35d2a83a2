//! The extensions in the simulator. A test that calls `sim::check` also holds under crashes and faults.
#![cfg(test)]

mod fallback;
mod file_text;
mod history;
mod http_tool;
mod memory;
mod schedule;
mod subagent;
mod time;
mod todos;
mod tool_search;
mod workspace;

use everturn::sim::Client;
use everturn::{EntryKind, Progress};
use serde_json::Value;

/// The line that makes the simulator's model call a tool.
fn call(tool: &str, arguments: Value) -> String {
    format!("call {tool} {arguments}\n")
}

async fn answer(chat: &Client, text: &str) -> String {
    let submission = chat.ask(text).await;
    assert_eq!(submission.status, Progress::Done, "{submission:?}");
    submission.text.unwrap()
}

/// The time and text of each input whose author's name starts like this.
fn messages_from(chat: &Client, author: &str) -> Vec<(u64, String)> {
    let inputs = chat.entries().into_iter().filter(|entry| entry.kind == EntryKind::User);
    let theirs = inputs.filter(|entry| entry.author.as_ref().is_some_and(|name| name.starts_with(author)));
    theirs.map(|entry| (entry.at, entry.text())).collect()
}
