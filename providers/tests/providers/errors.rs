use std::time::Duration;

use everturn::http::Response;
use everturn::model::Fault::{Denied, Overflow, Reasoning, Rejected, Transient};
use everturn::model::ModelError;
use everturn::{Error, ErrorCode};
use serde_json::{Value, json};

use crate::support::*;

fn error(status: u16, headers: &'static [(&str, &str)], body: &Value) -> ModelError {
    let headers =
        Box::new(|name: &str| headers.iter().find(|header| header.0 == name).map(|header| header.1.into()));
    let body = body.as_str().map_or_else(|| body.to_string(), str::to_owned);
    Rig::new("chat:m").receive(Ok(Response { status, headers, ..pieces([body]) })).error()
}

fn said(message: &str) -> Value {
    json!({ "error": { "message": message } })
}

fn detailed(code: &str) -> Value {
    json!({ "error": { "details": { "error_code": code } } })
}

fn gemini_quota(quota: &str) -> Value {
    json!([{ "error": { "code": 429, "status": "RESOURCE_EXHAUSTED",
        "message": "You exceeded your current quota, please check your plan and billing details.",
        "details": [{ "violations": [{ "quotaId": quota }] }, { "retryDelay": "34s" }] } }])
}

#[test]
fn responses_are_classified() {
    let cases = [
        (Transient, 429, said("Rate limit reached: too many tokens for this maximum context length")),
        (Transient, 429, gemini_quota("GenerateRequestsPerMinutePerProjectPerModel")),
        (Transient, 429, json!({ "errors": [{ "code": 3040, "message": "Capacity" }] })),
        (Transient, 408, json!("")),
        (Transient, 409, json!("")),
        (Transient, 502, json!("<html>Bad gateway</html>")),
        (Transient, 529, json!({ "type": "error", "error": { "type": "overloaded_error" } })),
        (Denied, 429, json!({ "error": { "code": "insufficient_quota" } })),
        (Denied, 429, detailed("enforced_spend_limit_reached")),
        (Denied, 429, gemini_quota("GenerateRequestsPerDayPerProjectPerModel")),
        (Denied, 429, json!({ "internalCode": 3036, "description": "Limited" })),
        (Denied, 400, said("Your credit balance is too low to access the Anthropic API.")),
        (Denied, 400, json!([said("API key not valid.")])),
        (Denied, 429, json!([said("You exceeded your current quota.")])),
        (Transient, 503, json!({ "errors": [{ "code": 5006, "message": "Overloaded" }] })),
        (Denied, 401, json!("")),
        (Denied, 402, said("Add credit")),
        (Denied, 404, json!({ "error": "model 'm' not found" })),
        (Denied, 307, json!("")),
        (Overflow, 400, said("prompt is too long: 210000 tokens > 200000 maximum")),
        (Overflow, 400, json!({ "error": { "code": "context_length_exceeded" } })),
        (
            Overflow,
            400,
            json!([said("The input token count (9) exceeds the maximum number of tokens allowed (8).")]),
        ),
        (
            Overflow,
            400,
            json!({ "error": { "message": "Provider returned error", "metadata": { "raw": "prompt is too long" } } }),
        ),
        (Overflow, 500, said("the request exceeds the available context size")),
        (Overflow, 413, json!("")),
        (Overflow, 400, detailed("request_json_values_limit_exceeded")),
        (Transient, 429, detailed("ramp_limit_exceeded")),
        (Transient, 503, detailed("cmek_key_unreachable")),
        (Denied, 400, detailed("cmek_key_disabled")),
        (Denied, 400, detailed("inference_geo_required")),
        (Reasoning, 400, said("messages.1: The block is bound to a different conversation.")),
        (Reasoning, 400, said("messages.1.content.0: Invalid `signature` in `thinking` block")),
        (Reasoning, 400, json!({ "error": { "code": "invalid_encrypted_content" } })),
        (Reasoning, 400, json!([said("Corrupted thought signature.")])),
        (Rejected, 400, json!("")),
        (Rejected, 400, said("max_tokens is too large")),
        (Rejected, 404, said("No endpoints found that support image input")),
        (Rejected, 422, json!({ "detail": [{ "msg": "Bad field", "input": "My prompt is too long" }] })),
    ];
    for (fault, status, body) in cases {
        assert_eq!(error(status, &[], &body).fault, fault, "{status} {body}");
    }
}

#[test]
fn the_message_has_the_status_and_the_providers_words() {
    assert_eq!(error(401, &[], &said("Bad key")).message, "HTTP 401: Bad key");
    assert_eq!(error(400, &[], &json!("")).message, "HTTP 400");
}

#[test]
fn headers_can_change_the_verdict() {
    assert_eq!(error(400, &[("x-should-retry", "true")], &said("Odd")).fault, Transient);
    assert_eq!(error(500, &[("x-should-retry", "false")], &said("Odd")).fault, Denied);
    assert_eq!(error(429, &[("x-should-retry", "true")], &said("insufficient_quota")).fault, Denied);
    assert_eq!(error(402, &[("retry-after", "1")], &said("Insufficient credits")).fault, Transient);
}

#[test]
fn delays_are_read_in_every_form() {
    let delay = |headers| error(429, headers, &json!("")).retry_after.map(|delay| delay.as_millis());
    const NOON: &str = "Sat, 02 Jan 2027 12:00:00 GMT";
    const LATER: &str = "Sat, 02 Jan 2027 12:01:30 GMT";
    assert_eq!(delay(&[("retry-after-ms", "250"), ("retry-after", "1")]), Some(250));
    assert_eq!(delay(&[("retry-after-ms", "soon"), ("retry-after", "1.5")]), Some(1500));
    assert_eq!(delay(&[("retry-after", LATER), ("date", NOON)]), Some(90_000));
    assert_eq!(delay(&[("retry-after", NOON), ("date", LATER)]), Some(0));
    assert_eq!(delay(&[("retry-after", "1e300")]), Some(365 * 86_400_000));
    assert_eq!(
        [delay(&[("retry-after", "-1")]), delay(&[("retry-after", "NaN")]), delay(&[("retry-after", LATER)])],
        [None; 3]
    );
    assert_eq!(error(429, &[], &gemini_quota("")).retry_after, Some(Duration::from_secs(34)));
}

#[test]
fn errors_after_a_200_are_classified() {
    let cases = [
        (
            "messages:m",
            Transient,
            sse(json!([{ "type": "error", "error": { "type": "overloaded_error", "message": "Why" } }])),
        ),
        (
            "messages:m",
            Rejected,
            json!({ "error": { "type": "invalid_request_error", "message": "Why" } }).to_string(),
        ),
        (
            "responses:m",
            Transient,
            sse(json!([{ "type": "error", "code": "rate_limit_exceeded", "message": "Why" }])),
        ),
        (
            "chat:m",
            Denied,
            sse(
                json!([{ "error": { "code": 402, "message": "Why" }, "choices": [{ "finish_reason": "error" }] }]),
            ),
        ),
        ("chat:m", Rejected, sse(json!([{ "choices": [{ "error": { "code": "400", "message": "Why" } }] }]))),
        ("chat:m", Transient, sse(json!([{ "error": "Why" }, "[DONE]"]))),
        ("chat:m", Transient, "event: error\ndata: Why\n\n".into()),
        ("chat:m", Rejected, "error: {\"code\":400,\"message\":\"Why\"}\n\n".into()),
        ("workers-ai:m", Overflow, sse(json!([{ "errors": [{ "code": 5021, "message": "Why" }] }]))),
    ];
    for (spec, fault, body) in cases {
        assert_eq!(Rig::new(spec).read(&body).error(), ModelError::new(fault, "Why"), "{body}");
    }
}

#[test]
fn requests_that_get_no_response_are_classified() {
    let fault = |spec, code, message| Rig::new(spec).receive(Err(Error::new(code, message))).error().fault;
    assert_eq!(fault("chat:m", ErrorCode::Unavailable, "127.0.0.1:3036: refused"), Transient);
    assert_eq!(fault("chat:m", ErrorCode::Invalid, "bad URL"), Denied);
    assert_eq!(fault("workers-ai:m", ErrorCode::Unavailable, "AiError: 5007: No such model"), Denied);
    assert_eq!(fault("workers-ai:m", ErrorCode::Unavailable, "3040: Capacity"), Transient);
}
