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

#[test]
fn an_overflow_is_known_however_it_is_worded() {
    for words in [
        "prompt token count of 131000 exceeds the limit of 128000",
        "Input tokens exceed the configured limit of 272000 tokens.",
        "Range of input length should be [1, 129024]",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096",
        "Invalid 'messages': array too long. Expected an array with maximum length 2048",
        "Too many tokens: the conversation is over the limit",
        "context window exceeds limit (2013)",
        "输入长度超过模型限制",
    ] {
        assert_eq!(error(400, &[], &said(words)).fault, Overflow, "{words}");
    }
}

#[test]
fn other_things_that_are_too_long_are_no_overflow() {
    for (fault, status, words) in [
        (Rejected, 400, "Input validation error: max_tokens must be <= 4096"),
        (Rejected, 400, "Invalid 'input[3].call_id': string too long. Expected a maximum length of 64"),
        (Rejected, 400, "messages.0.content.1.image: the length exceeds 5 MB"),
        (Rejected, 400, "Invalid 'tools[0].function.description': the input is over the maximum length"),
        (Transient, 500, "context deadline exceeded"),
        (Transient, 500, "Too many tokens, please wait before trying again."),
        (
            Transient,
            429,
            "This request would exceed your limit of input tokens per minute. Shorten the prompt.",
        ),
    ] {
        assert_eq!(error(status, &[], &said(words)).fault, fault, "{words}");
    }
}

#[test]
fn a_request_that_no_wait_would_let_through_is_an_overflow() {
    for (fault, words) in [
        (Overflow, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45012."),
        (
            Overflow,
            "Rate limit reached on tokens per minute: Limit 6000, Used 0, Requested ~7000. Try again in 10s.",
        ),
        (Transient, "Rate limit reached on tokens per min (TPM): Limit 30000, Used 25000, Requested 9000."),
        (Transient, "Rate limit reached on requests per min (RPM): Limit 3, Used 3, Requested 1."),
    ] {
        assert_eq!(error(429, &[], &said(words)).fault, fault, "{words}");
        let event = sse(json!([{ "type": "error", "code": "rate_limit_exceeded", "message": words }]));
        assert_eq!(Rig::new("responses:m").receive(Ok(pieces([event]))).error().fault, fault, "{words}");
    }
}

#[test]
fn a_delay_is_read_from_an_error_inside_a_stream() {
    for (event, millis) in [
        (said("Rate limit reached. Please try again in 20s. Visit the site."), Some(20_000)),
        (said("Please try again in 1m30.5s."), Some(90_500)),
        (said("Try again in 250ms"), Some(250)),
        (said("Please retry after 6 seconds."), Some(6000)),
        (said("Please wait 2 minutes before retrying."), Some(120_000)),
        (json!({ "error": { "message": "Slow down", "retry_after": 7 } }), Some(7000)),
        (said("Please try again in a moment, or in 3 other regions."), None),
    ] {
        let error = Rig::new("chat:m").read(sse(json!([event]))).error();
        assert_eq!(
            (error.fault, error.retry_after),
            (Transient, millis.map(Duration::from_millis)),
            "{event}"
        );
    }
    assert_eq!(
        error(429, &[("retry-after", "3")], &said("Try again in 9s")).retry_after,
        Some(Duration::from_secs(3))
    );
}

#[test]
fn a_web_page_is_reported_by_its_title() {
    let page = |inside: &str| {
        format!("<!DOCTYPE html>\n<html>{inside}<p>invalid_api_key, prompt is too long</html>")
    };
    let titled = page("<head><style>p {}</style><TITLE lang=en>\n Bad  gateway </TITLE></head>");
    let wrapped = json!({ "error": { "message": "Provider returned error", "metadata": { "raw": titled } } });
    for (status, body, fault, message) in [
        (502, json!(titled), Transient, "HTTP 502: Bad gateway"),
        (403, json!(page("<h1>Blocked</h1>")), Denied, "HTTP 403: Blocked"),
        (503, json!(page("")), Transient, "HTTP 503: a web page came back in place of an answer"),
        (502, wrapped, Transient, "HTTP 502: Provider returned error: Bad gateway"),
        (400, said("Expected <user> or <assistant>"), Rejected, "HTTP 400: Expected <user> or <assistant>"),
    ] {
        assert_eq!(error(status, &[], &body), ModelError::new(fault, message));
    }
}
