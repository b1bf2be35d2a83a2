//! Any reply, streamed in any format and cut anywhere, is read as it was meant. Seeded.

use everturn::model::{Fault, Stop};
use everturn::{Block, Call};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

const ATOMS: [&str; 12] =
    ["a", " ", "é", "語", "😀", "\n\n", "\r", "\"", "\\", "}", "data: [DONE]", "\u{feff}\u{2028}\0"];

struct Meant {
    thinking: String,
    text: String,
    /// Each call's arguments, as JSON.
    calls: Vec<String>,
}

fn words(rng: &mut Rng) -> String {
    (0..rng.u8(1..12)).map(|_| rng.choice(ATOMS).unwrap()).collect()
}

/// The text as JSON strings that are cut at any UTF-16 unit, and so inside characters too.
fn deltas(rng: &mut Rng, text: &str) -> Vec<String> {
    let units: Vec<u16> = text.encode_utf16().collect();
    let pieces: Vec<_> = units.chunk_by(|_, _| rng.u8(..3) > 0).collect();
    let write = |piece: &[u16]| match String::from_utf16(piece) {
        Ok(whole) if rng.bool() => json!(whole).to_string(),
        _ => format!("\"{}\"", piece.iter().map(|unit| format!("\\u{unit:04x}")).collect::<String>()),
    };
    pieces.into_iter().map(write).collect()
}

/// One event for each delta, with the delta in the place of `"…"`.
fn each_delta(rng: &mut Rng, text: &str, event: Value) -> Vec<String> {
    deltas(rng, text).iter().map(|delta| event.to_string().replace("\"…\"", delta)).collect()
}

fn chat(rng: &mut Rng, meant: &Meant) -> Vec<String> {
    let mut events = each_delta(rng, &meant.thinking, delta(json!({ "reasoning_content": "…" })));
    events.extend(each_delta(rng, &meant.text, delta(json!({ "content": "…" }))));
    let mut calls = Vec::new();
    for (index, arguments) in meant.calls.iter().enumerate() {
        let fragment = |fragment: Value| delta(json!({ "tool_calls": [fragment] }));
        let head = json!({ "index": index, "id": format!("c{index}"), "function": { "name": "look" } });
        events.push(fragment(head).to_string());
        let rest = fragment(json!({ "index": index, "function": { "arguments": "…" } }));
        calls.push(each_delta(rng, arguments, rest).into_iter());
    }
    // The fragments of parallel calls interleave.
    while !calls.is_empty() {
        let index = rng.usize(..calls.len());
        match calls[index].next() {
            Some(event) => events.push(event),
            None => drop(calls.remove(index)),
        }
    }
    events.push(finish("stop").to_string());
    events
}

fn messages(rng: &mut Rng, meant: &Meant) -> Vec<String> {
    let mut blocks = vec![
        (
            json!({ "type": "thinking" }),
            json!({ "type": "thinking_delta", "thinking": "…" }),
            &meant.thinking,
        ),
        (json!({ "type": "text" }), json!({ "type": "text_delta", "text": "…" }), &meant.text),
    ];
    blocks.extend(meant.calls.iter().enumerate().map(|(index, arguments)| {
        let start = json!({ "type": "tool_use", "id": format!("c{index}"), "name": "look", "input": {} });
        (start, json!({ "type": "input_json_delta", "partial_json": "…" }), arguments)
    }));
    let mut events = Vec::new();
    for (index, (start, delta, text)) in blocks.into_iter().enumerate() {
        events.push(
            json!({ "type": "content_block_start", "index": index, "content_block": start }).to_string(),
        );
        events.extend(each_delta(
            rng,
            text,
            json!({ "type": "content_block_delta", "index": index, "delta": delta }),
        ));
        events.push(json!({ "type": "content_block_stop", "index": index }).to_string());
    }
    events.push(json!({ "type": "message_stop" }).to_string());
    events
}

fn responses(rng: &mut Rng, meant: &Meant) -> Vec<String> {
    let mut items = vec![
        (json!({ "type": "reasoning" }), "reasoning_summary_text", &meant.thinking),
        (json!({ "type": "message" }), "output_text", &meant.text),
    ];
    items.extend(meant.calls.iter().enumerate().map(|(index, arguments)| {
        let item = json!({ "type": "function_call", "call_id": format!("c{index}"), "name": "look" });
        (item, "function_call_arguments", arguments)
    }));
    let mut events = Vec::new();
    for (index, (item, kind, text)) in items.into_iter().enumerate() {
        let whole = |kind: &str| json!({ "type": kind, "output_index": index, "item": item }).to_string();
        events.push(whole("response.output_item.added"));
        let delta = json!({ "type": format!("response.{kind}.delta"), "output_index": index, "delta": "…" });
        events.extend(each_delta(rng, text, delta));
        events.push(whole("response.output_item.done"));
    }
    events.push(json!({ "type": "response.completed" }).to_string());
    events
}

/// The body, and where in it the last event's data ends.
fn framed(rng: &mut Rng, events: &[String]) -> (Vec<u8>, usize) {
    let (ending, mut body, mut last_end) = (rng.choice(["\n", "\r\n", "\r"]).unwrap(), String::new(), 0);
    for event in events {
        body += &rng
            .choice(["data: ", "data:", ": wait\n\ndata: ", "event: e\nid: 1\ndata: "])
            .unwrap()
            .replace('\n', ending);
        body += event;
        last_end = body.len();
        body += &ending.repeat(2);
    }
    (body.into_bytes(), last_end)
}

#[test]
fn a_reply_survives_any_cutting_and_none_that_is_cut_short_passes_for_whole() {
    type Format = fn(&mut Rng, &Meant) -> Vec<String>;
    let formats: [(_, Format); 3] = [("chat:m", chat), ("messages:m", messages), ("responses:m", responses)];
    for seed in 0..std::env::var("EVERTURN_SEEDS").map_or(100, |count| count.parse().unwrap()) {
        let rng = &mut Rng::with_seed(seed);
        let calls = (0..rng.u8(..4)).map(|_| json!({ "at": words(rng) }).to_string()).collect();
        let meant = Meant { thinking: words(rng), text: words(rng), calls };
        let calls = meant
            .calls
            .iter()
            .enumerate()
            .map(|(index, json)| Call::parse(format!("c{index}"), "look", json));
        let calls: Vec<_> = calls.collect();
        for (spec, format) in formats {
            let events = format(rng, &meant);
            let (body, last_end) = framed(rng, &events);
            let mut read = |length: usize| {
                let (longest, body) = (rng.u32(1..200), &body[..length]);
                Rig::new(spec).receive(Ok(pieces(body.chunk_by(|_, _| rng.u32(..longest) > 0))))
            };
            let (whole, context) = (read(body.len()), format!("{spec}, seed {seed}"));
            assert_eq!(whole.shown(), (meant.thinking.clone(), meant.text.clone()), "{context}");
            assert_eq!((whole.calls(), whole.reply().stop), (calls.clone(), Stop::End), "{context}");
            let stored = whole.reply().content;
            assert!(
                matches!(&stored[0], Block::Thinking { text, .. } if *text == meant.thinking),
                "{context}"
            );
            assert_eq!(stored[1].as_text(), Some(&*meant.text), "{context}");

            let short = read(Rng::with_seed(seed).usize(..last_end));
            assert_eq!(short.error().fault, Fault::Transient, "{context}");
            assert!(meant.text.starts_with(&short.shown().1), "{context}");
        }
    }
}
