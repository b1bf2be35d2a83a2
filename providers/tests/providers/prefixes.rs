//! Each request starts with the bytes of the one before, so that the provider's cache holds.

use everturn::Block;
use everturn::model::{Message, ModelRequest};
use serde_json::json;

use crate::support::*;

#[test]
fn a_growing_conversation_keeps_its_bytes_across_a_prompt_change() {
    let (from, to) = (prompt("Be brief.", &["look"]), prompt("Be long.", &["look"]));
    let mut history = tool_loop(vec![Block::text("Wait"), call("a")]);
    history.extend([
        Message::PromptChange { from: &from, to: &to },
        assistant(vec![Block::text("Blue")]),
        user("Why?"),
    ]);
    let specs = ["anthropic:claude-sonnet-5-6", "openai:gpt-6.2-sol", "deepseek:deepseek-flash", "chat:m"];
    for spec in specs {
        let rig = Rig::new(spec).with(json!({ "system_messages": true }));
        let bodies = [(1, &from), (3, &from), (4, &to), (6, &to)].map(|(length, prompt)| {
            let request = ModelRequest { first_prompt: &from, ..ask(prompt, history[..length].to_vec()) };
            String::from_utf8(rig.sent(&request).body).unwrap()
        });
        for pair in bodies.windows(2) {
            let (through_messages, _settings) = pair[0].rsplit_once("}],\"").unwrap();
            assert!(
                through_messages.contains("\"Hi\"") && pair[1].starts_with(through_messages),
                "{pair:#?}"
            );
        }
        assert!(bodies[3].contains("This applies from now on:\\n\\nBe long."));
    }
}

#[test]
fn a_model_without_system_messages_gets_the_current_prompt_at_the_head() {
    let (from, to) = (prompt("Be brief.", &["look"]), prompt("Be long.", &["go"]));
    for spec in ["anthropic:claude-sonnet-5", "responses:m", "chat:m", "gemini:gemini-3.8-flash"] {
        let rig = Rig::new(spec);
        assert_eq!(rig.body(&changing(&from, &to)), rig.body(&ask(&to, vec![user("Hi")])), "{spec}");
    }
}

#[test]
fn anthropic_gets_tool_changes_in_place() {
    let rig = Rig::new("anthropic:claude-sonnet-5-6");
    let (from, to) = (prompt("Be brief.", &["look", "stay"]), prompt("Be brief.", &["stay", "go"]));
    let body = rig.body(&changing(&from, &to));
    assert_eq!(each(&body["tools"], "name"), json!(["look", "stay"]));
    let definition = json!({ "name": "go", "input_schema": { "type": "object", "properties": {} } });
    let change = json!({ "role": "system", "content": [
        { "type": "tool_removal", "tool": { "type": "tool_reference", "name": "look" } },
        { "type": "tool_addition", "tool": { "type": "tool_definition", "definition": definition } },
    ] });
    assert_eq!(body["messages"][1], change);
    assert!(header(&rig.sent(&changing(&from, &to)), "anthropic-beta").unwrap().contains("inline-tools"));
    assert_eq!(header(&rig.sent(&ask(&from, vec![user("Hi")])), "anthropic-beta"), None);
    assert_eq!(rig.body(&changing(&prompt("Be brief.", &[]), &to)), rig.body(&ask(&to, vec![user("Hi")])));
}

#[test]
fn responses_gets_additions_in_place_but_a_removal_at_the_head() {
    let rig = Rig::new("openai:gpt-6.2-sol");
    let (fewer, more) = (prompt("Be brief.", &["look"]), prompt("Be brief.", &["look", "go"]));
    let body = rig.body(&changing(&fewer, &more));
    assert_eq!(each(&body["tools"], "name"), json!(["look"]));
    assert_eq!(
        json!([body["input"][1]["type"], each(&body["input"][1]["tools"], "name")]),
        json!(["additional_tools", ["go"]])
    );
    assert_eq!(rig.body(&changing(&more, &fewer)), rig.body(&ask(&fewer, vec![user("Hi")])));
}
