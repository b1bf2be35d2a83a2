use everturn::http::Request;
use everturn::model::{ModelRequest, Prompt, Provider, Thinking};
use everturn_providers::{Api, Endpoint};
use serde_json::json;

use crate::support::*;

fn sent(rig: &Rig) -> Request {
    rig.sent(&ModelRequest { thinking: Some(Thinking::Low), ..ask(&Prompt::default(), vec![user("Hi")]) })
}

#[test]
fn paths_are_added_to_the_base_url() {
    let cases = [
        ("openai-chat", "/v1/", "/v1/chat/completions"),
        ("openai-responses", "/v1?version=1", "/v1/responses?version=1"),
        ("anthropic", "/v1/", "/v1/messages"),
        ("anthropic", "", "/v1/messages"),
    ];
    for (api, base, path) in cases {
        let endpoint =
            Endpoint::new(serde_json::from_value(json!(api)).unwrap(), format!("http://127.0.0.1:1{base}"));
        assert_eq!(sent(&Rig::at("local", endpoint, "m")).url, format!("http://127.0.0.1:1{path}"));
    }
}

#[test]
fn configured_headers_replace_built_in_ones_except_betas() {
    let mut endpoint = Endpoint::new(Api::Anthropic, "http://127.0.0.1:1");
    endpoint.api_key = Some("secret\n".into());
    endpoint.headers =
        vec![("Anthropic-Version".into(), "2023-06-01".into()), ("Anthropic-Beta".into(), "mine".into())];
    let request = sent(&Rig::at("local", endpoint, "claude-haiku-4-5"));
    let headers =
        ["authorization", "anthropic-version", "anthropic-beta"].map(|name| header(&request, name).unwrap());
    assert_eq!(headers, ["Bearer secret", "2023-06-01", "interleaved-thinking-2025-05-14,mine"]);
    assert_eq!(header(&sent(&Rig::new("chat:m")), "authorization"), None);
}

#[test]
fn a_host_is_known_by_its_address_or_its_name() {
    let is_openrouter =
        |name, url| Rig::at(name, Endpoint::new(Api::OpenaiChat, url), "m").client.model("m").reports_cost;
    assert!(is_openrouter("openrouter", "http://127.0.0.1:1/v1"));
    assert!(is_openrouter("openai", "https://eu.openrouter.ai/api/v1"));
    assert!(!is_openrouter("mine", "https://notopenrouter.ai/openrouter.ai/v1"));
    assert_eq!(header(&sent(&Rig::new("openrouter:m")), "x-session-id"), Some("key"));
}

#[test]
fn the_binding_gets_the_model_as_its_url_and_only_inputs_as_its_body() {
    let request = sent(&Rig::new("workers-ai:@cf/new/model"));
    assert_eq!(
        (request.url.as_str(), request.headers),
        ("@cf/new/model", vec![("x-session-affinity".into(), "key".into())])
    );
    let inputs =
        json!({ "messages": [{ "role": "user", "content": "Hi" }], "stream": true, "max_tokens": 4096 });
    assert_eq!(request.body, inputs.to_string().into_bytes());
}
