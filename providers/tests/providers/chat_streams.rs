use everturn::model::{Fault, ModelEvent, Stop};
use everturn::{Block, Call};
use serde_json::{Value, json};

use crate::support::*;

fn read(events: Value) -> Outcome {
    Rig::new("chat:m").read(sse(events))
}

/// The calls in a stream with one chunk for each fragment.
fn calls_of(fragments: Value, reason: &str) -> Vec<Call> {
    let chunks =
        fragments.as_array().unwrap().iter().map(|fragment| delta(json!({ "tool_calls": [fragment] })));
    read(chunks.chain([finish(reason)]).collect()).calls()
}

#[test]
fn usage_after_the_finish_reason_is_read_with_or_without_done() {
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 7,
        "prompt_tokens_details": { "cached_tokens": 60, "cache_write_tokens": 30 } });
    let start = delta(json!({ "role": "assistant", "content": null, "tool_calls": null, "refusal": null }));
    let body = sse(
        json!([start, delta(json!({ "content": "Hi" })), finish("stop"), { "choices": [], "usage": usage }]),
    );
    for body in [format!("{body}data: [DONE]\n\n"), body] {
        let outcome = Rig::new("chat:m").read(body);
        assert_eq!(
            (outcome.reply().content, outcome.usage()),
            (vec![Block::text("Hi")], Some([100, 60, 30, 7]))
        );
    }
}

#[test]
fn deepseeks_cache_hits_and_geminis_hidden_reasoning_are_counted() {
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50, "prompt_cache_hit_tokens": 8 });
    assert_eq!(read(json!([finish("stop"), { "usage": usage }])).usage(), Some([10, 8, 0, 40]));
}

#[test]
fn a_stated_cost_includes_what_the_users_own_key_was_charged() {
    let cost = |usage: Value| {
        let outcome = read(json!([finish("stop"), { "usage": usage }]));
        outcome.events().find_map(|event| if let ModelEvent::Cost(cost) = event { Some(*cost) } else { None })
    };
    let details = json!({ "upstream_inference_cost": 2 });
    assert_eq!(cost(json!({ "cost": 0.5, "is_byok": false, "cost_details": details })), Some(0.5));
    assert_eq!(cost(json!({ "cost": 0.5, "is_byok": true, "cost_details": details })), Some(2.5));
    assert_eq!(cost(json!({ "cost": -1 })), None);
}

#[test]
fn finish_reasons_map_to_stops() {
    for (reason, stop) in [("eos", Stop::End), ("length", Stop::Length), ("content_filter", Stop::Refusal)] {
        assert_eq!(read(json!([finish(reason)])).reply().stop, stop);
    }
    for reason in ["", "error", "MALFORMED_FUNCTION_CALL", "insufficient_system_resource"] {
        assert_eq!(read(json!([finish(reason)])).error().fault, Fault::Transient);
    }
    let refusal = read(json!([delta(json!({ "refusal": "No." })), finish("stop")])).reply();
    assert_eq!((refusal.stop, refusal.content), (Stop::Refusal, vec![Block::text("No.")]));
}

#[test]
fn reasoning_sent_in_two_fields_is_shown_once() {
    let both = delta(json!({ "reasoning": "Hm", "reasoning_content": "Hm" }));
    let parts = delta(json!({ "content": [{ "type": "text", "text": "Hi" }] }));
    assert_eq!(read(json!([both, parts, finish("stop")])).shown(), ("Hm".into(), "Hi".into()));
}

#[test]
fn calls_are_told_apart_however_the_host_marks_them() {
    let part = |index: Value, id: Value, name: Value, arguments: Value| json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } });
    let streams = json!({
        "interleaved": [[0, "a", "f", "{\"n\""], [1, "b", "f", ""], [0, null, null, ":1}"], [1, "", "", "{\"n\":2}"]],
        "no index": [[null, "a", "f", "{\"n\""], [null, null, null, ":1}"], [null, "b", "f", "{\"n\":2}"]],
        "by id": [[null, "a", "f", "{\"n\""], [null, "b", "f", "{\"n\":2}"], [null, "a", null, ":1}"]],
        "one index": [[0, "a", "f", "{\"n\":1}"], [0, "b", "f", "{\"n\""], [0, null, null, ":2}"]],
        "no ids": [[0, "", "f", "{\"n\":1}"], [0, "", "f", "{\"n\":2}"]],
        "one id": [[0, "a", "f", "{\"n\":1}"], [1, "a", "f", "{\"n\":2}"]],
        "repeated name": [[0, "a", "f", "{\"n\""], [0, "a", "f", ":1}"], [1, "b", "f", "{\"n\":2}"]],
        "fresh ids": [[0, "a", "f", "{\"n\""], [0, "x", null, ":1}"], [1, "b", "f", "{\"n\":2}"]],
        "objects": [[null, 1, "f", { "n": 1 }], [null, 2, "f", { "n": 2 }], [5, null, null, null]],
    });
    for (case, rows) in streams.as_object().unwrap() {
        let fragment = |row: &Value| part(row[0].clone(), row[1].clone(), row[2].clone(), row[3].clone());
        let calls = calls_of(rows.as_array().unwrap().iter().map(fragment).collect(), "stop");
        let seen: Vec<_> = calls.iter().map(|call| json!([call.name, call.arguments])).collect();
        assert_eq!(seen, [json!(["f", { "n": 1 }]), json!(["f", { "n": 2 }])], "{case}");
    }
}

#[test]
fn a_call_is_malformed_if_it_was_cut_off_or_its_arguments_are_no_object() {
    let malformed = |arguments: &str, reason| {
        let fragment =
            json!([{ "index": 0, "id": "a", "function": { "name": "f", "arguments": arguments } }]);
        calls_of(fragment, reason).remove(0).malformed
    };
    assert_eq!(malformed("", "tool_calls"), None);
    assert_eq!(malformed("{}", "length"), None);
    assert!(malformed("", "length").unwrap().contains("cut off"));
    assert!(malformed("{\"a\":", "length").unwrap().contains("cut off"));
    assert!(malformed("[1]", "tool_calls").unwrap().contains("object"));
    assert!(malformed("null", "tool_calls").unwrap().contains("object"));
}

#[test]
fn a_completion_that_was_not_streamed_is_read() {
    let call = json!({ "id": "a", "function": { "name": "f", "arguments": "" } });
    let body = json!({ "choices": [{ "message": { "content": "Hi", "tool_calls": [call, call] } }],
        "usage": { "prompt_tokens": 3, "completion_tokens": 1 } });
    let outcome = Rig::new("chat:m").read(format!("\n {body:#}"));
    assert_eq!(
        (outcome.shown().1.as_str(), outcome.calls().len(), outcome.usage()),
        ("Hi", 2, Some([3, 0, 0, 1]))
    );
}

#[test]
fn workers_ai_speaks_in_either_shape_or_both() {
    let rig = Rig::new("workers-ai:@cf/meta/llama");
    let native = rig.read(sse(json!([
        { "response": "It is ", "p": "abc" }, { "response": 42 }, { "response": null },
        { "tool_calls": [{ "name": "look", "arguments": { "at": "sky" } }] },
        { "response": "", "usage": { "prompt_tokens": 5, "completion_tokens": 2 } }, "[DONE]"
    ])));
    assert_eq!(
        (native.reply().content, native.usage()),
        (vec![Block::text("It is 42"), call("")], Some([5, 0, 0, 2]))
    );
    let both = json!({ "response": "Hi", "choices": [{ "delta": { "content": "Hi" } }] });
    assert_eq!(rig.read(sse(json!([both, "[DONE]"]))).shown().1, "Hi");
    assert_eq!(rig.read(r#"{"response":"Hi","tool_calls":[]}"#).reply().content, [Block::text("Hi")]);
    assert_eq!(rig.read(sse(json!([{ "response": "Hi" }]))).error().fault, Fault::Transient);
}

#[test]
fn arguments_that_are_encoded_twice_are_read() {
    let twice = json!(r#"{"at":"sky"}"#).to_string();
    let calls =
        calls_of(json!([{ "id": "a", "function": { "name": "look", "arguments": twice } }]), "tool_calls");
    assert_eq!([Block::ToolCall(calls[0].clone())], [call("a")]);
}
