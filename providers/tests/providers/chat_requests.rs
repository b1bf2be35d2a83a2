use everturn::Block;
use everturn::model::{Message, ModelRequest, Prompt, Thinking};
use everturn_providers::{Api, Endpoint};
use serde_json::{Value, json};

use crate::support::*;

/// The assistant message that goes back after a stream of these deltas and one call.
fn replay(spec: &'static str, deltas: Value) -> Value {
    let rig = Rig::new(spec);
    let call = json!({ "tool_calls": [{ "index": 9, "id": "a", "function": { "name": "look" } }] });
    let chunks =
        deltas.as_array().unwrap().iter().cloned().chain([call]).map(delta).chain([finish("tool_calls")]);
    let reply = rig.read(sse(chunks.collect())).reply();
    rig.body(&ask(&Prompt::default(), tool_loop(reply.content)))["messages"][1].take()
}

#[test]
fn an_unknown_host_gets_only_the_common_fields() {
    let prompt = prompt("Be brief.", &["look"]);
    let request = ask(&prompt, tool_loop(vec![call("a")]));
    let request = ModelRequest { thinking: Some(Thinking::High), max_output_tokens: Some(99), ..request };
    let expected = json!({
        "model": "m", "stream": true, "stream_options": { "include_usage": true }, "max_tokens": 99,
        "tools": [{ "type": "function", "function": { "name": "look", "parameters": { "type": "object", "properties": {} } } }],
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "Hi" },
            { "role": "assistant", "content": "", "tool_calls": [
                { "id": "a", "type": "function", "function": { "name": "look", "arguments": "{\"at\":\"sky\"}" } }] },
            { "role": "tool", "tool_call_id": "a", "content": "blue" },
        ],
    });
    assert_eq!(Rig::new("chat:m").body(&request), expected);
}

#[test]
fn openai_gets_its_own_fields_and_no_thinking_beside_tools() {
    let rig = Rig::at("openai", Endpoint::new(Api::OpenaiChat, "http://127.0.0.1:1/v1"), "gpt-5.5");
    let body = |tools: &[&str]| {
        let prompt = prompt("Be brief.", tools);
        rig.body(&ModelRequest {
            thinking: Some(Thinking::Max),
            max_output_tokens: Some(99),
            ..ask(&prompt, vec![user("Hi")])
        })
    };
    let plain = body(&[]);
    let fields = ["max_completion_tokens", "max_tokens", "prompt_cache_key", "store", "reasoning_effort"];
    assert_eq!(json!(fields.map(|field| &plain[field])), json!([99, null, "key", false, "xhigh"]));
    assert_eq!(plain["messages"][0]["role"], "developer");
    assert_eq!(body(&["look"])["reasoning_effort"], "none");
}

#[test]
fn thinking_is_asked_for_in_each_hosts_way() {
    let prompt = Prompt::default();
    let cases = [
        (Rig::new("openrouter:new/model"), Thinking::Low, "reasoning", json!({ "effort": "low" })),
        (Rig::new("deepseek:deepseek-flash"), Thinking::Off, "thinking", json!({ "type": "disabled" })),
        (Rig::new("deepseek:deepseek-flash"), Thinking::Medium, "reasoning_effort", json!("high")),
        (Rig::new("gemini:gemini-3.8-flash"), Thinking::Off, "reasoning_effort", json!("low")),
        (
            Rig::new("workers-ai:@cf/zai-org/glm-4.7-flash"),
            Thinking::Off,
            "chat_template_kwargs",
            json!({ "enable_thinking": false }),
        ),
        (
            Rig::new("ollama:m").with(json!({ "reasoning": true })),
            Thinking::Max,
            "reasoning_effort",
            json!("high"),
        ),
    ];
    for (rig, level, field, expected) in cases {
        assert_eq!(
            rig.body(&ModelRequest { thinking: Some(level), ..ask(&prompt, vec![user("Hi")]) })[field],
            expected
        );
    }
}

#[test]
fn images_from_tools_share_one_user_message_with_the_input_that_follows() {
    let results = vec![result("a", vec![image()]), result("b", vec![Block::text("blue")])];
    let messages = vec![
        user("One"),
        user("Two"),
        assistant(vec![call("a"), call("b")]),
        Message::ToolResults(results),
        user("Go"),
    ];
    let messages = &Rig::new("chat:m").body(&ask(&Prompt::default(), messages))["messages"];
    assert_eq!(each(messages, "role"), json!(["user", "assistant", "tool", "tool", "user"]));
    assert_eq!(messages[0]["content"], "One\n\nTwo");
    assert_eq!(messages[2]["content"], "(An image follows the results.)");
    assert_eq!(each(&messages[4]["content"], "text"), json!(["An image from tool call a:", null, "Go"]));
    assert_eq!(messages[4]["content"][1]["image_url"]["url"], "data:image/png;base64,AAAA");
}

#[test]
fn mistral_gets_short_ids_and_no_user_message_straight_after_a_result() {
    let messages = [tool_loop(vec![call("call_1")]), vec![user("Go")]].concat();
    let messages = &Rig::new("chat:Mistral-Small").body(&ask(&Prompt::default(), messages))["messages"];
    assert_eq!(each(messages, "role"), json!(["user", "assistant", "tool", "assistant", "user"]));
    let id = messages[2]["tool_call_id"].as_str().unwrap();
    assert!(id.len() == 9 && id.chars().all(char::is_alphanumeric));
    assert_eq!(messages[1]["tool_calls"][0]["id"], id);
}

#[test]
fn claude_through_openrouter_gets_cache_marks_and_definitions_for_past_calls() {
    let prompt = prompt("Be brief.", &[]);
    let request = ask(&prompt, tool_loop(vec![call("a")]));
    let body = Rig::new("openrouter:anthropic/claude-sonnet-5.6").body(&request);
    assert_eq!(body["cache_control"], json!({ "type": "ephemeral" }));
    assert_eq!(body["messages"][0]["content"][0]["cache_control"], body["cache_control"]);
    assert_eq!(json!([body["tools"][0]["function"]["name"], body["tool_choice"]]), json!(["look", "none"]));
    let other = Rig::new("openrouter:openai/gpt-6-sol").body(&request);
    assert_eq!(
        json!([other["cache_control"], other["tools"], other["tool_choice"]]),
        json!([null, null, null])
    );
}

#[test]
fn openrouters_details_go_back_merged_and_in_order() {
    let text = |index: u8, text: &str| json!({ "type": "reasoning.text", "index": index, "text": text, "format": "anthropic-claude-v1" });
    let encrypted = json!({ "type": "reasoning.encrypted", "data": "D", "id": "r" });
    let message = replay(
        "openrouter:m",
        json!([
            { "reasoning": "H", "reasoning_details": [text(0, "H")] },
            { "reasoning": "m", "reasoning_details": [text(0, "m")] },
            { "reasoning_details": [{ "type": "reasoning.text", "index": 0, "signature": "S" }, encrypted] },
            { "reasoning_details": [text(2, "never signed")] },
        ]),
    );
    let mut signed = text(0, "Hm");
    signed["signature"] = json!("S");
    assert_eq!(
        json!([message["reasoning_details"], message["reasoning"]]),
        json!([[signed, encrypted], null])
    );
}

#[test]
fn reasoning_goes_back_in_its_own_field_and_deepseek_always_gets_one() {
    assert_eq!(replay("ollama:m", json!([{ "reasoning": "Hm" }]))["reasoning"], "Hm");
    assert_eq!(replay("deepseek:m", json!([{ "reasoning_content": "Hm" }]))["reasoning_content"], "Hm");
    assert_eq!(replay("deepseek:m", json!([]))["reasoning_content"], "");
    assert_eq!(replay("chat:m", json!([])).get("reasoning_content"), None);
}

#[test]
fn gemini_gets_its_signature_back_or_the_marker_for_a_foreign_call() {
    let signed = json!({ "google": { "thought_signature": "S" } });
    let first =
        json!([{ "tool_calls": [{ "id": "g", "function": { "name": "look" }, "extra_content": signed }] }]);
    assert_eq!(each(&replay("gemini:m", first)["tool_calls"], "extra_content"), json!([signed, null]));
    let foreign = Rig::new("gemini:m").body(&ask(&Prompt::default(), tool_loop(vec![call("a"), call("b")])));
    let marker = json!({ "google": { "thought_signature": "skip_thought_signature_validator" } });
    assert_eq!(each(&foreign["messages"][1]["tool_calls"], "extra_content"), json!([marker, null]));
}
