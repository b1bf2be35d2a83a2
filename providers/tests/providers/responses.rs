use everturn::Block;
use everturn::model::{Fault, Message, ModelRequest, Prompt, Stop, Thinking};
use serde_json::{Value, json};

use crate::support::*;

fn rig() -> Rig {
    Rig::new("openai:gpt-6.2-sol")
}

fn output() -> Value {
    json!([
        { "type": "reasoning", "id": "rs_1", "encrypted_content": "SEALED",
          "summary": [{ "type": "summary_text", "text": "One" }, { "type": "summary_text", "text": "Two" }] },
        { "type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "commentary",
          "content": [{ "type": "output_text", "text": "Wait", "annotations": [] }] },
        { "type": "function_call", "id": "fc_1", "status": "completed", "call_id": "a", "name": "look", "arguments": "{\"at\":\"sky\"}" },
    ])
}

fn stream() -> String {
    let output = output();
    let item = |stage: &str, index: usize, item: &Value| json!({ "type": format!("response.output_item.{stage}"), "output_index": index, "item": item });
    let delta = |kind: &str, index: u8, text: &str| json!({ "type": format!("response.{kind}.delta"), "output_index": index, "delta": text });
    let next_part = json!({ "type": "response.reasoning_summary_part.added", "output_index": 0 });
    let usage = json!({ "input_tokens": 100, "output_tokens": 7, "input_tokens_details": { "cached_tokens": 60, "cache_write_tokens": 30 } });
    sse(json!([
        { "type": "response.created", "response": { "output": [], "usage": null, "error": null } },
        item("added", 0, &json!({ "type": "reasoning", "id": "rs_1", "encrypted_content": "SEA" })),
        next_part, delta("reasoning_summary_text", 0, "One"), next_part, delta("reasoning_summary_text", 0, "Two"),
        item("done", 0, &output[0]),
        item("added", 1, &json!({ "type": "message" })), delta("output_text", 1, "Wait"), item("done", 1, &output[1]),
        { "type": "response.audio.delta", "delta": { "odd": true } },
        item("added", 2, &json!({ "type": "function_call", "call_id": "a", "name": "look", "arguments": "" })),
        delta("function_call_arguments", 2, "{\"at\":"), item("done", 2, &output[2]),
        { "type": "response.completed", "response": { "status": "completed", "output": output, "usage": usage } }
    ]))
}

/// The items that go back for a reply, without the question and the result around them.
fn replayed(reply: Vec<Block>) -> Value {
    let body = rig().body(&ask(&Prompt::default(), tool_loop(reply)));
    let input = body["input"].as_array().unwrap();
    json!(input[1..input.len() - 1])
}

#[test]
fn items_go_back_as_they_were_finished() {
    let outcome = rig().read(stream());
    assert_eq!(
        (outcome.shown(), outcome.usage()),
        (("One\n\nTwo".into(), "Wait".into()), Some([100, 60, 30, 7]))
    );
    assert_eq!(replayed(outcome.reply().content), output());
}

#[test]
fn a_response_that_was_not_streamed_gives_the_same_reply() {
    let whole = rig().read(json!({ "status": "completed", "error": null, "output": output() }).to_string());
    assert_eq!(whole.reply(), rig().receive(Ok(pieces([stream()]))).reply());
}

#[test]
fn ids_stay_behind_with_reasoning_that_cannot_go_back() {
    let reply = rig().receive(Ok(pieces([stream().replace("SEALED", "")]))).reply();
    let items = replayed(reply.content);
    assert_eq!(
        items[0],
        json!({ "type": "message", "role": "assistant", "phase": "commentary", "content": "Wait" })
    );
    assert_eq!(each(&items, "id"), json!([null, null]));
}

#[test]
fn reasoning_with_nothing_after_it_stays_behind() {
    let mut content = rig().receive(Ok(pieces([stream()]))).reply().content;
    content.rotate_left(1);
    assert_eq!(each(&replayed(content), "type"), json!(["message", "function_call"]));
}

#[test]
fn requests_are_stateless_and_keyed_for_the_cache() {
    let prompt = prompt("Be brief.", &["look"]);
    let results = Message::ToolResults(vec![result("a", vec![Block::text("See"), image()])]);
    let request = ask(&prompt, vec![user("Hi"), assistant(vec![call("a")]), results]);
    let mut body =
        rig().body(&ModelRequest { thinking: Some(Thinking::High), max_output_tokens: Some(99), ..request });
    let input = body["input"].take();
    let expected = json!({
        "model": "gpt-6.2-sol", "instructions": "Be brief.", "input": null, "stream": true, "store": false,
        "tools": [{ "type": "function", "strict": false, "name": "look", "parameters": { "type": "object", "properties": {} } }],
        "max_output_tokens": 99, "prompt_cache_key": "key",
        "reasoning": { "effort": "high", "summary": "auto" }, "include": ["reasoning.encrypted_content"],
    });
    assert_eq!(body, expected);
    assert_eq!(each(&input[2]["output"], "image_url"), json!([null, "data:image/png;base64,AAAA"]));
}

#[test]
fn terminal_events_say_why_the_response_ended() {
    let end = |kind: &str, response: Value| rig().read(sse(json!([{ "type": kind, "response": response }])));
    let incomplete = |reason: &str| {
        end("response.incomplete", json!({ "incomplete_details": { "reason": reason } })).reply().stop
    };
    assert_eq!(
        [incomplete("max_output_tokens"), incomplete("content_filter")],
        [Stop::Length, Stop::Refusal]
    );
    let failed = |code: &str| {
        end("response.failed", json!({ "error": { "code": code, "message": "No" } })).error().fault
    };
    let faults =
        ["server_error", "context_length_exceeded", "invalid_image", "insufficient_quota"].map(failed);
    assert_eq!(faults, [Fault::Transient, Fault::Overflow, Fault::Rejected, Fault::Denied]);
    assert_eq!(end("response.in_progress", json!({})).error().fault, Fault::Transient);
    let refusal = rig().read(sse(
        json!([{ "type": "response.refusal.delta", "delta": "No." }, { "type": "response.completed" }]),
    ));
    assert_eq!((refusal.reply().stop, refusal.shown().1.as_str()), (Stop::Refusal, "No."));
}
