//! A call's arguments are checked against the whole schema, after the corrections that it makes plain.

use serde_json::Value;

use crate::support::*;

fn echo(schema: Value) -> Tool {
    Tool::from_schema("echo", "Echoes", schema, async |_, arguments| Ok(arguments))
}

/// What the tool was run with, or else what the model was told.
fn run(schema: &Value, arguments: &Value) -> Result<Value, String> {
    let result = std::cell::RefCell::new(None);
    sim::run(async |world: World| {
        world.install(Extension::new("echo").tool(echo(schema.clone())));
        let chat = world.client("chat");
        chat.ask(&format!("call echo {arguments}")).await;
        result.replace(of_kind(&chat, EntryKind::ToolResult).pop());
    });
    let result = result.take().unwrap();
    if result.is_error { Err(result.text()) } else { Ok(serde_json::from_str(&result.text()).unwrap()) }
}

/// The same, for a tool with the one argument `a`.
fn run_a(schema: &Value, a: &Value) -> Result<Value, String> {
    run(&json!({ "properties": { "a": schema } }), &json!({ "a": a })).map(|mut given| given["a"].take())
}

#[test]
fn each_kind_of_rule_is_kept_and_the_model_is_told_which_was_broken() {
    let pair = json!([{ "type": "integer" }, { "type": "boolean" }]);
    let cases = json!([
        [{ "type": "number", "maximum": 100 }, 100, 5000, "arguments.a: must be <=100, but got 5000"],
        [{ "exclusiveMinimum": 0 }, 1, 0, "must be > 0"],
        [{ "minimum": 0, "exclusiveMinimum": true }, 1, 0, "must be > 0"],
        [{ "multipleOf": 0.01 }, 19.99, 19.995, "multipleOf 0.01"],
        [{ "maxLength": 2 }, "日本", "abc", "length must be <=2"],
        [{ "pattern": "^\\w{2,64}-\\d+$" }, "ab-1", "ab-١", "does not match pattern"],
        [{ "pattern": "^\\p{L}+$" }, "Zoë", "Zo3", "does not match pattern"],
        [{ "uniqueItems": true }, [1, 2], [1, 1], "items at 0 and 1 are equal"],
        [{ "contains": { "const": 1 } }, [2, 1], [2], "contains"],
        [{ "prefixItems": pair, "items": false }, [1, true], [1, true, 3], "arguments.a[2] is not allowed"],
        [{ "items": pair, "additionalItems": false }, [1, true], [1, 2], "arguments.a[1] must be of type boolean"],
        [{ "anyOf": [{ "required": ["x"] }, { "required": ["y"] }] }, { "y": 1 }, {},
            "either (arguments.a.x is required) or (arguments.a.y is required)"],
        [{ "oneOf": [{ "minimum": 1 }, { "maximum": 2 }] }, 3, 2, "more than one"],
        [{ "not": { "const": "root" } }, "me", "root", "rules out"],
        [{ "if": { "required": ["x"] }, "then": { "required": ["y"] } }, {}, { "x": 1 }, "a.y is required"],
        [{ "dependencies": { "x": ["y"] } }, { "y": 1 }, { "x": 1 }, "'y' required"],
        [{ "patternProperties": { "^x": {} }, "additionalProperties": false }, { "x1": 1 }, { "y": 1 }, "a.y is not allowed"],
        [{ "allOf": [{ "properties": { "x": {} } }], "unevaluatedProperties": false }, { "x": 1 }, { "y": 1 }, "a.y is not allowed"],
        [{ "propertyNames": { "maxLength": 1 } }, { "x": 1 }, { "xy": 1 }, "'xy'"],
        [{ "type": "string", "nullable": true, "minLength": 1 }, null, "", "length must be >=1"],
        [{ "items": { "$ref": "#/properties/a" }, "maxItems": 1 }, [[[]]], [[[], []]], "arguments.a[0]: maximum 1 items"],
        [{ "$anchor": "list", "items": { "$ref": "#list" }, "maxItems": 1 }, [[]], [[1, 2]], "maximum 1 items"],
    ]);
    for case in cases.as_array().unwrap() {
        assert_eq!(run_a(&case[0], &case[1]).as_ref(), Ok(&case[1]), "{case}");
        let told = run_a(&case[0], &case[2]).unwrap_err();
        assert!(told.contains(case[3].as_str().unwrap()), "{case}: {told}");
    }
}

#[test]
fn a_rule_that_cannot_be_used_is_dropped_alone_and_refuses_nothing() {
    for rule in [
        json!({ "pattern": "^(?!x)" }),
        json!({ "pattern": "[\\w-.]\\a(" }),
        json!({ "pattern": "((a{999}){999}){999}" }),
        json!({ "pattern": "[ab]*a[ab]{30}c" }),
        json!({ "not": { "pattern": "(?=x)" } }),
        json!({ "oneOf": [{ "pattern": "^(?=a)" }, { "pattern": "^(?=b)" }] }),
        json!({ "required": true, "type": "text", "$id": 3, "$schema": "other" }),
        json!({ "$ref": "file:///schema.json" }),
        json!({ "not": { "$ref": "#/$defs/gone" } }),
    ] {
        let schema = json!({ "allOf": [rule], "maxLength": 3 });
        assert_eq!(run_a(&schema, &json!("abc")), Ok(json!("abc")), "{rule}");
        assert!(run_a(&schema, &json!("abcd")).unwrap_err().contains("length must be <=3"), "{rule}");
    }
}

#[test]
fn no_schema_makes_a_check_run_or_recurse_without_bound() {
    let chain = |length: usize, link: fn(Value) -> Value| {
        let next = |n: usize| json!({ "$ref": format!("#/$defs/{}", n + 1) });
        let links = (0..length).map(|n| (n.to_string(), link(next(n))));
        let definitions: Value = links.chain([(length.to_string(), json!({ "type": "null" }))]).collect();
        json!({ "properties": { "a": { "$ref": "#/$defs/0" } }, "$defs": definitions })
    };
    let twice = json!({ "items": { "$ref": "#/properties/a" } });
    let nested = (0..50).fold(json!([]), |inner, _| json!([inner]));
    for (schema, a) in [
        (chain(60, |next| json!({ "anyOf": [next, next] })), json!(1)),
        (chain(2000, |next| next), json!(1)),
        (json!({ "properties": { "a": { "$ref": "#/properties/a" } } }), json!(1)),
        (json!({ "properties": { "a": { "allOf": [twice, twice] } } }), nested),
    ] {
        assert!(run(&schema, &json!({ "a": a })).unwrap_err().contains("too deeply nested"));
        assert_eq!(run(&schema, &json!({ "b": 1 })), Ok(json!({ "b": 1 })));
    }
}

#[test]
fn a_value_whose_meaning_is_plain_is_taken() {
    let numbers = json!({ "type": "array", "items": { "type": "integer" } });
    let order = json!({ "type": "object", "properties": { "ids": numbers, "note": { "type": "string" } } });
    let cases = json!([
        [numbers, "[1,2]", [1, 2]],
        [numbers, ["1", 2.0], [1, 2]],
        [order, r#"{"ids": "[\"7\"]", "note": null}"#, { "ids": [7] }],
        [{ "anyOf": [numbers, { "type": "null" }] }, "[1]", [1]],
        [{ "anyOf": [numbers, { "type": "null" }] }, "null", null],
        [{ "type": "number" }, " 1.5", 1.5],
        [{ "type": "boolean" }, "False", false],
        [{ "type": "string" }, 12345, "12345"],
        [{ "enum": ["open", "closed"] }, "Open", "open"],
        [{ "type": ["string", "array"] }, "[1,2]", "[1,2]"],
        [{}, "5", "5"],
    ]);
    for case in cases.as_array().unwrap() {
        assert_eq!(run_a(&case[0], &case[1]).as_ref(), Ok(&case[2]), "{case}");
    }
}

#[test]
fn a_value_whose_meaning_is_not_plain_is_refused() {
    let cases = json!([
        [{ "type": "array" }, "1, 2"],
        [{ "type": "array" }, "[1,"],
        [{ "type": "integer" }, "007"],
        [{ "type": "integer" }, "1.5"],
        [{ "type": "integer" }, "123456789012345678901234567890"],
        [{ "type": "number" }, ""],
        [{ "type": "number", "maximum": 100 }, "5000"],
        [{ "type": "boolean" }, 1],
        [{ "type": "string" }, 1.1],
        [{ "enum": ["mb", "MB"] }, "Mb"],
        [{ "properties": { "x": { "type": "string" } }, "required": ["x"] }, { "x": null }],
        [{ "type": "array" }, format!("{}{}", "[".repeat(100), "]".repeat(100))],
    ]);
    for case in cases.as_array().unwrap() {
        assert!(run_a(&case[0], &case[1]).unwrap_err().contains("arguments.a"), "{case}");
    }
}

#[test]
fn what_hooks_see_and_what_is_approved_is_what_runs() {
    sim::check(async |world: World| {
        let tool = echo(json!({ "properties": { "items": { "type": "array", "maxItems": 2 } } }));
        let guard = async |_, call: Call| {
            Ok(if call.arguments["items"].is_array() {
                Verdict::Ask
            } else {
                Verdict::Deny("no list".into())
            })
        };
        world.install(Extension::new("echo").tool(tool.replay_safe()).before_tool(guard));
        let chat = world.client("chat");
        assert!(text(&chat.ask(r#"call echo {"items": "[1,2,3]"}"#).await).contains("maximum 2 items"));
        let id = chat.send(r#"call echo {"items": "[1,2]"}"#).await;
        let asked = approval(&world, &chat).await;
        assert_eq!(json!(asked.arguments), json!({ "items": [1, 2] }));
        decide(&chat, &asked, true).await.unwrap();
        assert_eq!(text(&chat.settled(&id).await), r#"{"items":[1,2]}"#);
    });
}

/// Pay.
#[derive(Deserialize, JsonSchema)]
struct Pay {
    #[schemars(range(max = 100))]
    amount: u32,
}

#[test]
fn a_typed_tool_has_the_same_rules() {
    sim::run(async |world: World| {
        world.install(Extension::new("bank").tool(Tool::new("pay", async |_, pay: Pay| Ok(pay.amount))));
        let chat = world.client("chat");
        assert!(text(&chat.ask(r#"call pay {"amount": 5000}"#).await).contains("must be <=100"));
        assert_eq!(text(&chat.ask(r#"call pay {"amount": "7"}"#).await), "7");
        assert_eq!(text(&chat.ask(r#"call pay {"amount": 8.0}"#).await), "8");
    });
}
