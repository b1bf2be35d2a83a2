//! Neither a response nor a request takes much more memory than its text.

use std::borrow::Cow;

use everturn::http::Response;
use everturn::model::{Fault, Message};
use everturn::{Block, Call, Image};
use serde_json::json;

use crate::support::*;

fn zeros(count: usize) -> String {
    json!(vec![0; count]).to_string()
}

#[test]
fn an_event_with_too_many_values_is_not_parsed() {
    let many = zeros(60_000);
    for (spec, body) in [
        ("chat:m", format!("data: {{\"usage\":{many}}}\n\n")),
        ("chat:m", format!("{{\"choices\":[{}{{}}]}}", "{},".repeat(60_000))),
        ("messages:m", format!("data: {{\"type\":\"message_delta\",\"usage\":{many}}}\n\n")),
        (
            "responses:m",
            format!("data: {{\"type\":\"response.completed\",\"response\":{{\"usage\":{many}}}}}\n\n"),
        ),
    ] {
        let error = Rig::new(spec).receive(Ok(pieces([body]))).error();
        assert!(error.fault == Fault::Denied && error.message.contains("JSON values"), "{error:?}");
    }
}

#[test]
fn an_error_with_too_many_values_is_read_as_text() {
    let body = format!("event: error\ndata: {{\"message\":\"Why\",\"more\":{}}}\n\n", zeros(60_000));
    let error = Rig::new("chat:m").receive(Ok(Response { status: 200, ..pieces([body]) })).error();
    assert!(error.message.starts_with("{\"message\"") && error.message.len() == 1000);
}

#[test]
fn the_calls_of_a_reply_share_one_limit_on_values() {
    let arguments = format!("{{\"a\":{}}}", zeros(20_000));
    let calls = (0..4).map(|index| {
        delta(json!({ "tool_calls": [{ "index": index, "name": "look", "arguments": arguments }] }))
    });
    let outcome =
        Rig::new("chat:m").receive(Ok(pieces([sse(calls.chain([finish("tool_calls")]).collect())])));
    let read: Vec<_> =
        outcome.calls().iter().map(|call| (call.arguments.len(), call.malformed.is_some())).collect();
    assert_eq!(read, [(1, false), (1, false), (0, true), (0, true)]);
}

#[test]
fn a_request_is_written_into_a_buffer_of_about_its_size() {
    let image = Block::Image(Image { media_type: "image/png".into(), data: "A".repeat(1 << 20) });
    let long = "\"\n\u{1}x".repeat(10_000);
    let written = Block::ToolCall(Call::parse("a", "write", &json!({ "content": long }).to_string()));
    let prompt = prompt(&long, &["write"]);
    let mut messages = tool_loop(vec![Block::text(&long), written]);
    messages.push(Message::User(vec![Cow::Borrowed(&image); 3]));
    for spec in ["chat:m", "messages:m", "responses:m", "gemini:gemini-3.8-flash"] {
        let body = Rig::new(spec).sent(&ask(&prompt, messages.clone())).body;
        assert!(
            body.capacity() < body.len() + body.len() / 20,
            "{spec}: {} for {}",
            body.capacity(),
            body.len()
        );
    }
}
