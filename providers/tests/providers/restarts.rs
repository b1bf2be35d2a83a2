//! A gateway that retries sends a second message after an unfinished one.

use everturn::Block;
use serde_json::{Value, json};

use crate::support::*;

/// The events of a message that says `words` and pays, without its end.
fn messages(id: &str, words: &str, call: &str) -> Vec<Value> {
    let start = |index: u8, block: Value| json!({ "type": "content_block_start", "index": index, "content_block": block });
    vec![
        json!({ "type": "message_start", "message": { "id": id, "usage": { "input_tokens": 10 } } }),
        start(0, json!({ "type": "text", "text": words })),
        json!({ "type": "content_block_stop", "index": 0 }),
        start(1, json!({ "type": "tool_use", "id": call, "name": "pay", "input": { "amount": 5 } })),
        json!({ "type": "content_block_stop", "index": 1 }),
    ]
}

fn responses(id: &str, words: &str, call: &str) -> Vec<Value> {
    let item = |stage: &str, index: u8, item: &Value| json!({ "type": format!("response.output_item.{stage}"), "output_index": index, "item": item });
    let pay =
        json!({ "type": "function_call", "call_id": call, "name": "pay", "arguments": r#"{"amount":5}"# });
    vec![
        json!({ "type": "response.created", "response": { "id": id } }),
        item("added", 0, &json!({ "type": "message" })),
        json!({ "type": "response.output_text.delta", "output_index": 0, "delta": words }),
        item("added", 1, &pay),
        item("done", 1, &pay),
    ]
}

fn chunk(id: &str, delta: Value) -> Value {
    json!({ "id": id, "choices": [{ "delta": delta }] })
}

fn chat(id: &str, words: &str, call: &str) -> Vec<Value> {
    let pay =
        json!({ "index": 0, "id": call, "function": { "name": "pay", "arguments": r#"{"amount":5}"# } });
    let deltas =
        [json!({ "role": "assistant" }), json!({ "content": words }), json!({ "tool_calls": [pay] })];
    deltas.map(|delta| chunk(id, delta)).into()
}

type Format = (&'static str, fn(&str, &str, &str) -> Vec<Value>, &'static str);
const MESSAGES: Format = ("messages:m", messages, r#"{"type":"message_stop"}"#);
const RESPONSES: Format = ("responses:m", responses, r#"{"type":"response.completed"}"#);
const CHAT: Format = ("chat:m", chat, "[DONE]");

fn read((spec, _, end): Format, events: Vec<Value>) -> Outcome {
    Rig::new(spec).read(sse(events.into_iter().chain([end.into()]).collect()))
}

fn ids(outcome: &Outcome) -> Vec<String> {
    outcome.calls().into_iter().map(|call| call.id).collect()
}

#[test]
fn a_new_message_replaces_an_unfinished_one() {
    for format @ (_, message, _) in [MESSAGES, RESPONSES, CHAT] {
        let outcome = read(format, [message("1", "I will", "a"), message("2", "I will pay", "b")].concat());
        assert_eq!(ids(&outcome), ["b"], "{}", format.0);
        assert_eq!(
            (&outcome.reply().content[0], &*outcome.shown().1),
            (&Block::text("I will pay"), "I will pay")
        );
    }
}

#[test]
fn other_words_are_not_shown_after_the_abandoned_ones() {
    let events = [messages("1", "Paying", "a"), messages("2", "Hm", "b"), messages("3", "Sure", "c")];
    let outcome = read(MESSAGES, events.concat());
    assert_eq!((&outcome.reply().content[0], &*outcome.shown().1), (&Block::text("Sure"), "Paying"));
    assert_eq!(ids(&outcome), ["c"]);
}

#[test]
fn a_repeated_start_changes_nothing() {
    for format @ (_, message, _) in [MESSAGES, RESPONSES] {
        let mut events = message("1", "Paying", "a");
        let whole = read(format, events.clone());
        events.insert(3, events[0].clone());
        let repeated = read(format, events);
        assert_eq!(
            (repeated.reply(), repeated.shown(), repeated.usage()),
            (whole.reply(), whole.shown(), whole.usage())
        );
    }
}

#[test]
fn a_message_that_is_replayed_under_its_own_id_counts_once() {
    for format @ (_, message, _) in [MESSAGES, RESPONSES] {
        let outcome = read(format, [message("1", "Paying", "a"), message("1", "Paying", "a")].concat());
        assert_eq!((ids(&outcome), &*outcome.shown().1), (vec!["a".to_owned()], "Paying"));
    }
}

#[test]
fn a_host_that_changes_its_chunks_ids_loses_nothing() {
    let said = |id, words| chunk(id, json!({ "role": "assistant", "content": words }));
    let bare = |id, words| chunk(id, json!({ "content": words }));
    for events in [
        [said("1", "a"), said("1", "b"), said("2", "c")],
        [said("1", "a"), bare("2", "b"), said("3", "c")],
        [said("1", "a"), bare("1", "b"), bare("2", "c")],
    ] {
        assert_eq!(read(CHAT, events.into()).reply().content, [Block::text("abc")]);
    }
}
