//! The path that all formats share, from bytes to events.

use std::rc::Rc;

use everturn::http::Response;
use everturn::model::{Fault, ModelEvent};
use everturn::{Block, Error, ErrorCode};
use futures::{StreamExt, stream};
use serde_json::json;

use crate::support::*;

fn chat() -> Rig {
    Rig::new("chat:m")
}

/// A stream of text deltas, each given as the bytes between the quotes.
fn raw_deltas(deltas: &[&[u8]]) -> Vec<u8> {
    let event = |text: &&[u8]| [br#"data: {"choices":[{"delta":{"content":""#, *text, b"\"}}]}\n\n"].concat();
    deltas.iter().flat_map(event).chain(*b"data: [DONE]\n\n").collect()
}

#[test]
fn any_line_ending_comments_and_a_byte_order_mark_are_read() {
    let body = "\u{feff}data:{\"choices\":\ndata: [{\"delta\":{\"content\":\"né😀\"}}]}\n\n\
        : keep-alive\n\nid: 1\nretry: 5\nevent: ping\ndata: ping\n\ndata: [DONE]";
    for ending in ["\n", "\r\n", "\r"] {
        assert_eq!(chat().read(body.replace('\n', ending)).reply().content, [Block::text("né😀")]);
    }
}

#[test]
fn a_character_split_between_deltas_is_joined() {
    let outcome = chat().read(raw_deltas(&[br"a\ud83d", br"\ude00b", b"\xF0\x9F", b"\x98", b"\x80"]));
    assert_eq!(outcome.shown().1, "a😀b😀");
    assert_eq!(outcome.reply().content, [Block::text("a😀b😀")]);
}

#[test]
fn half_a_character_becomes_one_replacement() {
    let outcome = chat().read(raw_deltas(&[br"a\ud83d", br"b\ude00c", b"\xFFd", br"\ud83d"]));
    assert_eq!(outcome.reply().content, [Block::text("a\u{fffd}b\u{fffd}c\u{fffd}d\u{fffd}")]);
}

#[test]
fn each_piece_gives_one_item_with_its_deltas_merged() {
    let text = sse(json!([delta(json!({ "content": "a" })), delta(json!({ "content": "b" }))]));
    let outcome = chat().receive(Ok(pieces([": wait\n\n", &text])));
    assert_eq!(outcome.items[..2], [Ok(vec![]), Ok(vec![ModelEvent::Text("ab".into())])]);
}

#[test]
fn a_stream_that_ends_or_breaks_early_is_transient_and_keeps_its_text() {
    let text = sse(json!([delta(json!({ "content": "a" }))]));
    let broken =
        stream::iter([Ok(text.clone().into_bytes()), Err(Error::new(ErrorCode::Unavailable, "reset"))]);
    let broken = chat().receive(Ok(Response { body: broken.boxed_local(), ..pieces([""]) }));
    assert!(broken.error().message.contains("reset"));
    for outcome in [broken, chat().read(&text), chat().read(format!("{text}data: {{\"choi"))] {
        assert_eq!((outcome.error().fault, outcome.shown().1.as_str()), (Fault::Transient, "a"));
    }
}

#[test]
fn a_damaged_event_fails_the_response_instead_of_leaving_a_gap() {
    let body = sse(json!([delta(json!({ "content": "a" })), "{\"choices\":[{", finish("stop")]));
    assert_eq!(chat().read(body).error().fault, Fault::Transient);
}

#[test]
fn a_body_that_is_no_response_is_transient() {
    for spec in ["chat:m", "responses:m", "messages:m", "workers-ai:m"] {
        for body in ["", "<html>Wait</html>", "{}", "{\"choices\":", "data: [DONE]\n\n"] {
            assert_eq!(Rig::new(spec).read(body).error().fault, Fault::Transient, "{spec} {body}");
        }
    }
}

#[test]
fn the_last_event_closes_the_connection() {
    let connection = Rc::new(());
    let held = connection.clone();
    let body =
        stream::iter([Ok(raw_deltas(&[b"a"]))]).chain(stream::poll_fn(move |_| panic!("read on: {held:?}")));
    let outcome = chat().receive(Ok(Response { body: body.boxed_local(), ..pieces([""]) }));
    assert_eq!((outcome.reply().content.len(), Rc::strong_count(&connection)), (1, 1));
}

#[test]
fn endless_responses_are_cut_off() {
    let filler = "x".repeat(1 << 16);
    let new_call = sse(json!([delta(json!({ "tool_calls": [{ "name": "look", "arguments": "{}" }] }))]));
    let new_detail = sse(json!([delta(json!({ "reasoning_details": [{ "type": "reasoning.encrypted" }] }))]));
    let cases = [
        (200, "data: ", filler.clone()),
        (200, "", format!("data: {filler}\n")),
        (200, "{", filler.clone()),
        (200, "", sse(json!([delta(json!({ "content": filler }))]))),
        (200, "", new_call),
        (200, "", new_detail),
        (401, "", filler),
    ];
    for (status, start, repeated) in cases {
        let body = stream::iter([start.into()]).chain(stream::repeat(repeated.into_bytes())).map(Ok);
        let error = chat().receive(Ok(Response { status, body: body.boxed_local(), ..pieces([""]) })).error();
        assert_eq!(error.fault, Fault::Denied);
        assert!(error.message.len() < 1100);
    }
}

#[test]
fn deep_nesting_is_an_error_or_is_skipped() {
    let deep =
        |field: &str| format!("data: {{\"{field}\":{}{}}}\n\n", "[".repeat(49_000), "]".repeat(49_000));
    let end = sse(json!([delta(json!({ "content": "a" })), "[DONE]"]));
    assert_eq!(chat().receive(Ok(pieces([&deep("usage"), &end]))).error().fault, Fault::Transient);
    assert_eq!(chat().receive(Ok(pieces([&deep("other"), &end]))).reply().content, [Block::text("a")]);
}
