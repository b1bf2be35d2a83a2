//! Fields and content that one host refuses.

use std::borrow::Cow;

use everturn::http::Response;
use everturn::model::{Fault, Message, ModelRequest, Prompt, Thinking};
use everturn::{Block, Image};
use everturn_providers::{Api, Endpoint};
use serde_json::{Value, json};

use crate::support::*;

const UNVERIFIED: &str = "Your organization must be verified to generate reasoning summaries.";

/// The fault of a request that gets this error, and the request's body.
fn refuse(rig: &Rig, error: &Value) -> (Fault, Value) {
    let prompt = Prompt::default();
    let request = ModelRequest { thinking: Some(Thinking::High), ..ask(&prompt, vec![user("Hi")]) };
    let outcome = rig.run(&request, Ok(Response { status: 400, ..pieces([error.to_string()]) }));
    (outcome.error().fault, serde_json::from_slice(&outcome.sent.body).unwrap())
}

#[test]
fn an_optional_field_that_is_refused_is_left_out_by_later_clients_too() {
    let said = |message: &str| json!({ "error": { "message": message } });
    let extra =
        json!({ "detail": [{ "msg": "Extra inputs are not permitted", "loc": ["body", "stream_options"] }] });
    for (spec, field, error) in [
        ("openai:gpt-5.6", "/reasoning/summary", said(UNVERIFIED)),
        ("openai:gpt-5.5", "/include", said("Encrypted content is not supported with this model.")),
        ("responses:m", "/prompt_cache_key", said("Unknown parameter: 'prompt_cache_key'.")),
        ("chat:m", "/stream_options", extra),
    ] {
        let (fault, mut first) = refuse(&Rig::new(spec), &error);
        let (again, second) = refuse(&Rig::new(spec), &error);
        assert!(fault == Fault::Unsupported && again != Fault::Unsupported, "{field}");
        let (parent, name) = field.rsplit_once('/').unwrap();
        first.pointer_mut(parent).unwrap().as_object_mut().unwrap().shift_remove(name).unwrap();
        assert_eq!(second, first);
    }
}

#[test]
fn what_one_account_is_refused_another_is_still_sent() {
    let with_key = |key: &str| {
        let mut endpoint = Endpoint::new(Api::OpenaiResponses, "http://127.0.0.1:1/v1");
        endpoint.api_key = Some(key.into());
        refuse(&Rig::at("openai", endpoint, "gpt-5.6"), &json!({ "error": UNVERIFIED })).1["reasoning"].take()
    };
    assert_eq!(["a", "a", "b"].map(|key| with_key(key).get("summary").is_some()), [true, false, true]);
}

#[test]
fn gemini_is_sent_no_result_that_it_would_parse_and_find_a_reference_in() {
    let sent = |spec, text: &str| {
        let results = Message::ToolResults(vec![result("a", vec![Block::text(text)])]);
        let body = Rig::new(spec)
            .body(&ask(&Prompt::default(), vec![user("Hi"), assistant(vec![call("a")]), results]));
        body["messages"][2]["content"].as_str().unwrap().to_owned()
    };
    for text in [r##"{"$ref":"#/a"}"##, r#" [{"a":{"$ref":"b"}}]"#, r#"{"\u0024ref":"b"}"#] {
        for spec in ["gemini:gemini-3.8-flash", "openrouter:google/gemini-3.8-flash"] {
            let content = sent(spec, text);
            assert!(content.ends_with(text) && serde_json::from_str::<Value>(&content).is_err(), "{content}");
        }
        assert_eq!(sent("chat:m", text), text);
    }
    assert_eq!(sent("gemini:gemini-3.8-flash", r#"{"ref":1}"#), r#"{"ref":1}"#);
}

#[test]
fn only_images_of_a_type_that_the_model_refuses_are_left_out() {
    let images = || {
        ["png", "gif", "webp"]
            .map(|kind| Block::Image(Image { media_type: format!("image/{kind}"), data: "AAAA".into() }))
    };
    for (spec, expected) in [
        ("gemini:gemini-3.8-flash", [2, 0, 2]),
        ("openrouter:google/gemini-3.8-flash", [2, 0, 2]),
        ("ollama:llava", [2, 0, 2]),
        ("llama-cpp:m", [2, 2, 0]),
        ("openai:gpt-5.6", [2, 2, 2]),
    ] {
        let results = Message::ToolResults(vec![result("a", images().into())]);
        let messages =
            vec![Message::User(images().map(Cow::Owned).into()), assistant(vec![call("a")]), results];
        let body = Rig::new(spec).body(&ask(&Prompt::default(), messages)).to_string();
        assert_eq!(
            ["png", "gif", "webp"].map(|kind| body.matches(&format!("data:image/{kind}")).count()),
            expected
        );
        assert_eq!(
            body.matches("does not take image/").count(),
            6 - expected.iter().sum::<usize>(),
            "{spec}"
        );
    }
}
