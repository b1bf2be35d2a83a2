use everturn::Block;
use everturn::model::{Fault, Message, ModelEvent, ModelRequest, Prompt, Stop, Thinking, ToolResult};
use serde_json::{Value, json};

use crate::support::*;

const ADAPTIVE: &str = "anthropic:claude-sonnet-5-6";
const BUDGETED: &str = "anthropic:claude-haiku-4-5";

fn block(index: u8, start: Value, deltas: Value) -> String {
    let start = json!({ "type": "content_block_start", "index": index, "content_block": start });
    let delta = |delta: &Value| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let stop = json!({ "type": "content_block_stop", "index": index });
    sse([start].into_iter().chain(deltas.as_array().unwrap().iter().map(delta)).chain([stop]).collect())
}

fn message(blocks: &str, reason: &str) -> String {
    let usage = json!({ "input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 1 });
    let start = sse(
        json!([{ "type": "message_start", "message": { "content": [], "usage": usage } }, { "type": "ping" }]),
    );
    let end = sse(json!([
        { "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "input_tokens": null, "output_tokens": 7 } },
        { "type": "message_stop" }
    ]));
    format!("{start}{blocks}{end}")
}

fn thinking_then_call() -> String {
    let thinking = json!([{ "type": "thinking_delta", "thinking": "Hm" },
        { "type": "signature_delta", "signature": "SI" }, { "type": "signature_delta", "signature": "G" }]);
    let input = json!([{ "type": "input_json_delta", "partial_json": "{\"at\":" }, { "type": "input_json_delta", "partial_json": "\"sky\"}" }]);
    let blocks = [
        block(0, json!({ "type": "thinking", "thinking": "", "signature": "" }), thinking),
        block(1, json!({ "type": "redacted_thinking", "data": "DATA" }), json!([])),
        block(2, json!({ "type": "text", "text": "" }), json!([{ "type": "text_delta", "text": "Wait" }])),
        block(3, json!({ "type": "tool_use", "id": "a", "name": "look", "input": {} }), input),
    ];
    message(&blocks.concat(), "tool_use")
}

/// The tool loop that follows "Hi" under a prompt, with its thinking, as it is after being stored.
fn signed_loop(rig: &Rig, prompt: &Prompt) -> Vec<Message<'static>> {
    let reply = rig.run(&ask(prompt, vec![user("Hi")]), Ok(pieces([thinking_then_call()]))).reply();
    tool_loop(serde_json::from_value(json!(reply.content)).unwrap())
}

#[test]
fn a_stream_gives_blocks_and_usage_that_includes_the_cache() {
    let outcome = Rig::new(ADAPTIVE).read(thinking_then_call());
    assert_eq!(outcome.shown(), ("Hm".into(), "Wait".into()));
    assert_eq!(outcome.reply().content[2..], [Block::text("Wait"), call("a")]);
    assert_eq!(outcome.usage(), Some([100, 60, 30, 7]));
    assert!(matches!(outcome.events().next(), Some(ModelEvent::Usage(usage)) if usage.input_tokens == 100));
    assert!(outcome.events().any(|event| *event == ModelEvent::Arguments(12)));
}

#[test]
fn thinking_goes_back_unchanged_under_the_prefix_that_produced_it() {
    let (rig, first) = (Rig::new(ADAPTIVE), prompt("Be brief.", &["look"]));
    let history = signed_loop(&rig, &first);
    let replayed = |request: &ModelRequest<'_>| rig.body(request)["messages"][1]["content"].take();
    let expected = json!([
        { "type": "thinking", "thinking": "Hm", "signature": "SIG" },
        { "type": "redacted_thinking", "data": "DATA" },
        { "type": "text", "text": "Wait" },
        { "type": "tool_use", "id": "a", "name": "look", "input": { "at": "sky" } },
    ]);
    let same = ask(&first, history.clone());
    assert_eq!(
        replayed(&ModelRequest { thinking: Some(Thinking::Max), max_output_tokens: Some(9), ..same }),
        expected
    );

    let (other_text, other_tools) = (prompt("Be long.", &["look"]), prompt("Be brief.", &["look", "go"]));
    let compacted = [&[user("A summary")], &history[1..]].concat();
    for request in
        [ask(&other_text, history.clone()), ask(&other_tools, history.clone()), ask(&first, compacted)]
    {
        assert_eq!(each(&replayed(&request), "type"), json!(["text", "tool_use"]));
    }
}

#[test]
fn a_signature_whose_block_never_ended_is_dropped() {
    let (rig, prompt) = (Rig::new(ADAPTIVE), Prompt::default());
    let body = thinking_then_call().replace(r#"{"type":"content_block_stop","index":0}"#, "{}");
    let reply = rig.read(body).reply();
    assert_eq!(reply.content[0], Block::Thinking { text: "Hm".into(), replay: None });
    let body = rig.body(&ask(&prompt, tool_loop(reply.content)));
    assert_eq!(each(&body["messages"][1]["content"], "type"), json!(["text", "tool_use"]));
}

#[test]
fn a_budget_fits_the_output_limit_and_is_left_out_of_a_loop_that_lost_its_thinking() {
    let (rig, prompt) = (Rig::new(BUDGETED), prompt("Be brief.", &["look"]));
    let limits = |messages, max_output_tokens| {
        let body = rig.body(&ModelRequest {
            thinking: Some(Thinking::High),
            max_output_tokens,
            ..ask(&prompt, messages)
        });
        json!([body["thinking"]["budget_tokens"], body["max_tokens"]])
    };
    assert_eq!(limits(vec![user("Hi")], None), json!([16_384, 64_000]));
    assert_eq!(limits(vec![user("Hi")], Some(1 << 30)), json!([16_384, 64_000]));
    assert_eq!(limits(vec![user("Hi")], Some(3000)), json!([1500, 3000]));
    assert_eq!(limits(vec![user("Hi")], Some(1024)), json!([null, 1024]));
    assert_eq!(limits(signed_loop(&rig, &prompt), None), json!([16_384, 64_000]));
    let unsigned = tool_loop(vec![call("a")]);
    assert_eq!(limits(unsigned.clone(), None), json!([null, 64_000]));
    let ended = [unsigned, vec![assistant(vec![Block::text("Blue")]), user("Why?")]].concat();
    assert_eq!(limits(ended, None), json!([16_384, 64_000]));
}

#[test]
fn adaptive_models_get_the_nearest_effort() {
    let prompt = Prompt::default();
    let setting = |spec, thinking| {
        let body = Rig::new(spec).body(&ModelRequest { thinking, ..ask(&prompt, vec![user("Hi")]) });
        json!([body["thinking"]["type"], body["output_config"]["effort"]])
    };
    assert_eq!(setting(ADAPTIVE, None), json!([null, null]));
    assert_eq!(setting(ADAPTIVE, Some(Thinking::Off)), json!(["adaptive", "low"]));
    assert_eq!(setting("anthropic:claude-opus-4-6", Some(Thinking::Off)), json!(["disabled", null]));
    assert_eq!(setting("anthropic:claude-opus-4-6", Some(Thinking::Minimal)), json!(["adaptive", "low"]));
    assert_eq!(setting("anthropic:claude-opus-9", Some(Thinking::High)), json!(["adaptive", "high"]));
}

#[test]
fn warming_asks_for_as_little_as_keeps_the_cache_key() {
    let prompt = prompt("Be brief.", &[]);
    let request =
        ModelRequest { warm_only: true, thinking: Some(Thinking::Low), ..ask(&prompt, vec![user("Hi")]) };
    let body = Rig::new(ADAPTIVE).body(&request);
    assert_eq!(
        json!([body["max_tokens"], body["cache_control"]["type"], body["output_config"]["effort"]]),
        json!([1, "ephemeral", "low"])
    );
    let body = Rig::new(BUDGETED).body(&request);
    assert_eq!(json!([body["thinking"]["budget_tokens"], body["max_tokens"]]), json!([2048, 2049]));
    let outcome = Rig::new(BUDGETED).run(&request, Ok(pieces([thinking_then_call()])));
    assert_eq!((outcome.reply().content, outcome.usage()), (vec![], Some([100, 60, 30, 1])));
}

#[test]
fn results_open_the_user_message_and_a_failed_one_holds_no_image() {
    let results =
        vec![ToolResult { is_error: true, ..result("a", vec![image()]) }, result("b", vec![image()])];
    let messages =
        vec![user("Hi"), assistant(vec![call("a"), call("b")]), Message::ToolResults(results), user("Go")];
    let body = Rig::new(ADAPTIVE).body(&ask(&Prompt::default(), messages));
    assert_eq!(each(&body["messages"], "role"), json!(["user", "assistant", "user"]));
    let content = &body["messages"][2]["content"];
    assert_eq!(each(content, "type"), json!(["tool_result", "tool_result", "image", "text"]));
    assert_eq!(json!([content[0]["is_error"], content[0]["content"][0]["type"]]), json!([true, "text"]));
    assert_eq!(
        content[1]["content"][0]["source"],
        json!({ "type": "base64", "media_type": "image/png", "data": "AAAA" })
    );
    assert_eq!(json!([each(&body["tools"], "name"), body["tool_choice"]["type"]]), json!([["look"], "none"]));
}

#[test]
fn unknown_events_and_blocks_are_skipped() {
    let server_tool = block(
        0,
        json!({ "type": "server_tool_use", "id": "s" }),
        json!([{ "type": "input_json_delta", "partial_json": "{}" }]),
    );
    let odd = sse(json!([{ "type": "news", "delta": 5, "message": "text" }]));
    let whole_call = block(
        1,
        json!({ "type": "tool_use", "id": "a", "name": "look", "input": { "at": "sky" } }),
        json!([]),
    );
    let reply =
        Rig::new(ADAPTIVE).read(message(&[server_tool, odd, whole_call].concat(), "new_reason")).reply();
    assert_eq!((reply.content, reply.stop), (vec![call("a")], Stop::End));
}

#[test]
fn stop_reasons_count_only_with_the_last_event() {
    let rig = Rig::new(ADAPTIVE);
    for (reason, stop) in [
        ("max_tokens", Stop::Length),
        ("model_context_window_exceeded", Stop::Length),
        ("pause_turn", Stop::Length),
        ("refusal", Stop::Refusal),
    ] {
        assert_eq!(rig.read(message("", reason)).reply().stop, stop);
    }
    assert_eq!(
        rig.read(message("", "end_turn").replace("message_stop", "ping")).error().fault,
        Fault::Transient
    );
}

#[test]
fn a_message_that_was_not_streamed_is_read() {
    let body = json!({ "type": "message", "stop_reason": "tool_use", "usage": { "input_tokens": 3, "output_tokens": 2 }, "content": [
        { "type": "thinking", "thinking": "Hm", "signature": "SIG" }, { "type": "text", "text": "Wait" },
        { "type": "tool_use", "id": "a", "name": "look", "input": { "at": "sky" } },
        { "type": "tool_use", "id": "b", "name": "look", "input": { "at": "sky" } },
    ] });
    let outcome = Rig::new(ADAPTIVE).read(body.to_string());
    let content = outcome.reply().content;
    assert_eq!(json!(content[0])["replay"]["signature"], "SIG");
    assert_eq!(
        (&content[1..], outcome.usage()),
        (&[Block::text("Wait"), call("a"), call("b")][..], Some([3, 0, 0, 2]))
    );
}
