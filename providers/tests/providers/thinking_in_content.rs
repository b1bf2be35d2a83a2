use everturn::Block;
use everturn::model::Prompt;
use serde_json::{Value, json};

use crate::support::*;

fn read(contents: impl IntoIterator<Item = Value>, reason: &str) -> Outcome {
    let chunks = contents.into_iter().map(|content| delta(json!({ "content": content })));
    Rig::new("chat:m").receive(Ok(pieces([sse(chunks.chain([finish(reason)]).collect())])))
}

fn kinds(outcome: &Outcome) -> Value {
    let blocks = json!(outcome.reply().content);
    json!([each(&blocks, "type"), each(&blocks, "text")])
}

/// The content in two chunks, cut at each character, and then in one chunk for each character.
fn every_cut(content: &str) -> impl Iterator<Item = Outcome> {
    let halves =
        content.char_indices().map(|(at, _)| <[&str; 2]>::from(content.split_at(at)).map(Value::from).into());
    let cuts = halves.chain([content.chars().map(|c| json!(c)).collect::<Vec<_>>()]);
    cuts.map(|chunks| read(chunks, "stop"))
}

#[test]
fn tags_that_open_the_content_hold_thinking_wherever_they_are_cut() {
    for content in [
        "<think>plan</think>Answer",
        "\n<think>\nplan</think>\n\nAnswer",
        "<thought>plan</thought>Answer",
        "[THINK]plan[/THINK]Answer",
        "◁think▷plan◁/think▷Answer",
    ] {
        for outcome in every_cut(content) {
            assert_eq!(outcome.shown(), ("plan".into(), "Answer".into()), "{content}");
            assert_eq!(kinds(&outcome), json!([["thinking", "text"], ["plan", "Answer"]]));
        }
    }
}

#[test]
fn other_tags_stay_text() {
    for content in ["Use <think>x</think> for that", "<thin", "<th>Name</th>", " [TODO] it", "a</think>b"] {
        for outcome in every_cut(content) {
            assert_eq!((outcome.reply().content, &*outcome.shown().1), (vec![Block::text(content)], content));
        }
    }
    for outcome in every_cut("<think>a </b> <</think>Write <think>b</think>.") {
        assert_eq!(outcome.shown(), ("a </b> <".into(), "Write <think>b</think>.".into()));
    }
}

#[test]
fn empty_tags_leave_no_block() {
    for outcome in every_cut("<think>\n\n</think>\n\nAnswer") {
        assert_eq!(outcome.reply().content, [Block::text("Answer")]);
    }
}

#[test]
fn a_tag_that_is_never_closed_is_thinking_only_if_the_response_was_cut_off() {
    assert_eq!(kinds(&read([json!("<think>plan</th")], "length")), json!([["thinking"], ["plan</th"]]));
    assert_eq!(read([json!("<think>, a tag")], "stop").reply().content, [Block::text("<think>, a tag")]);
}

#[test]
fn workers_ai_and_a_whole_completion_are_read_the_same_way() {
    let native = sse(json!([{ "response": "<thi" }, { "response": "nk>plan</think>Answer" }, "[DONE]"]));
    let whole = json!({ "choices": [{ "message": { "content": "<think>plan</think>Answer" } }] });
    for outcome in [Rig::new("workers-ai:m").read(native), Rig::new("chat:m").read(whole.to_string())] {
        assert_eq!(outcome.shown(), ("plan".into(), "Answer".into()));
    }
}

#[test]
fn tagged_thinking_goes_back_only_with_calls() {
    let mut content = read([json!("<think>plan</think>Wait")], "stop").reply().content;
    let sent = |messages| Rig::new("chat:m").body(&ask(&Prompt::default(), messages))["messages"][1].take();
    let answered = sent(vec![user("Hi"), assistant(content.clone()), user("Go")]);
    assert_eq!(answered, json!({ "role": "assistant", "content": "Wait" }));
    content.push(call("a"));
    assert_eq!(sent(tool_loop(content))["content"], "<think>plan</think>\n\nWait");
}

#[test]
fn a_list_of_parts_keeps_its_thinking_and_its_text() {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let nested = |words| json!({ "type": "thinking", "thinking": [text(words)] });
    for contents in [
        vec![json!([nested("pl")]), json!([nested("an"), text("An")]), json!("swer")],
        vec![
            json!([{ "type": "thinking", "thinking": "plan" }, { "type": "reference", "reference_ids": [1] }, text("Answer")]),
        ],
        vec![json!([{ "type": "reasoning", "text": "plan" }]), json!([text("Answer")])],
    ] {
        assert_eq!(kinds(&read(contents, "stop")), json!([["thinking", "text"], ["plan", "Answer"]]));
    }
}
