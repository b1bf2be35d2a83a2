use std::rc::Rc;

use everturn::model::{Prompt, ToolSpec};
use serde_json::{Value, json};

use crate::support::*;

const CHOOSE: &str = "Use one of these sets of arguments. A ? marks an optional one.";

fn sent(parameters: Value) -> Value {
    let tool = ToolSpec { name: "look".into(), description: "Looks.".into(), parameters };
    let prompt = Prompt { sections: Vec::new(), tools: vec![Rc::new(tool)] };
    Rig::new("chat:m").body(&ask(&prompt, vec![user("Hi")]))["tools"][0]["function"]["parameters"].take()
}

#[test]
fn an_ordinary_schema_is_unchanged_whatever_its_properties_are_called() {
    let schema = json!({ "type": "object", "required": ["anyOf"], "additionalProperties": false,
        "properties": { "anyOf": { "$ref": "#/$defs/A" }, "items": { "default": { "type": "array" } } },
        "$defs": { "A": { "anyOf": [{ "type": "null" }, { "enum": [true] }] } } });
    assert_eq!(sent(schema.clone()).to_string(), schema.to_string());
}

#[test]
fn alternatives_at_the_root_become_optional_properties() {
    let variant = |kind: &str, field: &str| json!({ "properties": { "kind": { "const": kind }, "id": {}, field: true }, "required": [field] });
    let schema = json!({ "$schema": "x", "type": "object", "properties": { "id": { "type": "string" } },
        "oneOf": [variant("a", "x"), variant("b", "y")] });
    let properties = json!({ "id": { "type": "string" }, "kind": { "anyOf": [{ "const": "a" }, { "const": "b" }] }, "x": {}, "y": {} });
    let description = format!("{CHOOSE}\n- kind? = \"a\", id?, x\n- kind? = \"b\", id?, y");
    assert_eq!(
        sent(schema),
        json!({ "type": "object", "properties": properties, "description": description })
    );
}

#[test]
fn references_at_the_root_are_followed() {
    let by = |name: &str| json!({ "properties": { "repo": {}, name: {} }, "required": ["repo", name] });
    let [id, name, either] =
        ["Id", "Name", "Either"].map(|name| json!({ "$ref": format!("#/$defs/{name}") }));
    let definitions = json!({ "Id": by("id"), "Name": by("name"), "Either": { "oneOf": [id, name] } });
    for mut schema in [json!({ "anyOf": [id, name] }), json!({ "allOf": [either] }), either.clone()] {
        schema["$defs"] = definitions.clone();
        let expected = json!({ "$defs": definitions, "properties": { "repo": {}, "id": {}, "name": {} },
            "required": ["repo"], "description": format!("{CHOOSE}\n- repo, id\n- repo, name") });
        assert_eq!(sent(schema), expected);
    }
}

#[test]
fn a_root_that_refers_to_itself_is_written() {
    let schema =
        json!({ "properties": { "a": {} }, "anyOf": [{ "$ref": "#" }, { "$ref": "#" }], "required": ["a"] });
    assert_eq!(sent(schema)["required"], json!(["a"]));
}

#[test]
fn every_array_has_items() {
    let schema = json!({ "type": "object", "properties": { "rows": { "type": "array", "items": { "type": ["array", "null"] } } } });
    assert_eq!(
        sent(schema)["properties"]["rows"]["items"],
        json!({ "type": ["array", "null"], "items": {} })
    );
}
