//! What schema generators write reaches the model with its meaning.

use everturn::sim::{self, World};
use serde_json::{Value, json};

use crate::client::connect_to;
use crate::outside::{Outside, success};

/// The schema that the model is offered, and the answer to a call, which echoes what the server got.
fn offered(schema: &Value, arguments: impl Fn(&Value) -> Value) -> (Value, String) {
    let seen = std::cell::RefCell::default();
    sim::run(async |world: World| {
        let (outside, tools) =
            (Outside::with(&[]), json!({ "tools": [{ "name": "go", "inputSchema": schema }] }));
        outside.intercept.replace(Some(Box::new(move |message| match message["method"].as_str()? {
            "tools/list" => Some((200, success(message, tools.clone()))),
            "tools/call" => {
                Some((200, success(message, json!({ "structuredContent": message["params"]["arguments"] }))))
            }
            _ => None,
        })));
        let chat = connect_to(&world, outside);
        chat.ask("hello").await;
        let parameters = world.asked()[0].prompt.tools[0].parameters.clone();
        let answer = chat.ask(&format!("call s__go {}", arguments(&parameters))).await.text.unwrap();
        seen.replace((parameters, answer));
    });
    seen.take()
}

#[test]
fn a_choice_of_definitions_can_be_called_and_its_arguments_get_their_own_names_back() {
    let by = |name: &str| json!({ "properties": { name: { "type": "string" } }, "required": [name] });
    let schema = json!({ "anyOf": [{ "$ref": "#/$defs/ById" }, { "$ref": "#/$defs/ByFilter" }],
        "$defs": { "ById": by("id"), "ByFilter": by("$filter") } });
    assert_eq!(offered(&schema, |_| json!({ "id": "a" })).1, r#"{"id":"a"}"#);
    assert!(offered(&schema, |_| json!({})).1.contains("either (arguments.id is required) or"));
    let renamed =
        |offered: &Value| json!({ offered["anyOf"][1]["allOf"][0]["required"][0].as_str().unwrap(): "b" });
    assert_eq!(offered(&schema, renamed).1, r#"{"$filter":"b"}"#);
}

#[test]
fn references_of_every_style_lead_to_their_schema() {
    let city = json!({ "type": "string", "minLength": 2 });
    let with = |keyword: &str, value: &str| json!({ keyword: value, "type": "string", "minLength": 2 });
    for (reference, rest) in [
        ("#/definitions/City", json!({ "definitions": { "City": city } })),
        ("#/$defs/Page%3CCity%3E", json!({ "$defs": { "Page<City>": city } })),
        ("#/$defs/a~1b", json!({ "$defs": { "a/b": city } })),
        (
            "#/additionalProperties/anyOf/0/items",
            json!({ "additionalProperties": { "anyOf": [{ "items": city }] } }),
        ),
        ("#/components/schemas/City", json!({ "components": { "schemas": { "City": city } } })),
        ("City", json!({ "$defs": { "c": with("$id", "City") } })),
        ("#the-city", json!({ "$defs": { "c": with("$anchor", "the-city") } })),
    ] {
        let mut schema = rest;
        schema["properties"] = json!({ "to": { "$ref": reference } });
        let (sent, answer) = offered(&schema, |_| json!({ "to": "x" }));
        let pointer = sent["properties"]["to"]["$ref"].as_str().unwrap().strip_prefix('#').unwrap();
        assert!(pointer.starts_with("/$defs/") && sent.pointer(pointer) == Some(&city), "{sent}");
        assert!(answer.contains("length must be >=2"), "{answer}");
    }
}

#[test]
fn the_keywords_of_other_drafts_are_translated() {
    let cases = json!([
        [{ "type": "string", "nullable": true }, { "type": ["string", "null"] }],
        [{ "enum": ["a"], "nullable": true }, { "anyOf": [{ "enum": ["a"] }, { "type": "null" }] }],
        [{ "minimum": 0, "exclusiveMinimum": true }, { "exclusiveMinimum": 0 }],
        [{ "items": [{ "const": 1 }], "additionalItems": { "const": 2 } }, { "prefixItems": [{ "const": 1 }], "items": { "const": 2 } }],
        [{ "dependencies": { "a": ["b"] } }, { "dependentRequired": { "a": ["b"] } }],
        [{ "description": "A name.", "pattern": "^(?!-)" }, { "description": "A name. Must match the regular expression ^(?!-)" }],
    ]);
    for case in cases.as_array().unwrap() {
        let (sent, _) = offered(&json!({ "properties": { "a": case[0] } }), |_| json!({}));
        assert_eq!(sent["properties"]["a"], case[1]);
    }
}
