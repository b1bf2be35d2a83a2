//! Decides what the harness should do about an error.

use std::time::Duration;

use everturn::http::Response;
use everturn::model::{Fault, ModelError};
use everturn::{Error, ErrorCode, limits};
use serde_json::Value;

use crate::endpoint::Host;
use crate::error_page::without_page;
use crate::overflow;

const MAX_MESSAGE_CHARS: usize = 1000;
/// Of a message, this much is searched for what it means.
const MAX_READ_BYTES: usize = 16 << 10;
const MAX_DELAY: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// No credit, a bad key or account, or no such model, under a status that would suggest otherwise.
const DENIED: &[&str] = &[
    "insufficient_quota",
    "spend_limit_reached",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "billing_required",
    "billing_unavailable",
    "organization_on_hold",
    "cmek_key_disabled",
    "cmek_key_network_blocked",
    "cmek_not_approved",
    "inference_geo_required",
    "credit balance is too low",
    "credits are depleted",
    "insufficient balance",
    "insufficient credits",
    "reached your specified api usage limits",
    "daily free allocation",
    "free-models-per-day",
    "perdayperproject",
    "api key not valid",
    "pass a valid api key",
    "invalid_api_key",
    "model_not_found",
    "not a valid model",
    "model not exist",
];

const REASONING: &[&str] = &[
    "bound to a different conversation",
    "`signature` in `thinking`",
    "signature in thinking",
    "thinking.signature",
    "thinking block",
    "`thinking` block",
    "redacted_thinking",
    "thought signature",
    "thought_signature",
    "encrypted_content",
    "encrypted content",
    "of type 'reasoning'",
    "required 'reasoning' item",
    "item with id 'rs_",
    "reasoning_details",
    "reasoning_content",
];

/// A model that takes no images, which OpenRouter reports as 404 and llama.cpp as 500.
const NO_IMAGES: &[&str] = &["support image input", "image input is not supported"];

/// The statuses that error types and codes stand for in a stream, where there is no status.
const STATUS_OF_CODE: &[(&str, u16)] = &[
    ("rate_limit", 429),
    ("invalid_request", 400),
    ("invalid_prompt", 400),
    ("policy", 400),
    ("image", 400),
    ("authentication", 401),
    ("permission", 403),
    ("data_residency", 403),
    ("not_found", 404),
];

/// The error in a response whose status is not 2xx.
pub fn of_response(response: &Response, body: &[u8]) -> ModelError {
    let report = Report::read(body);
    let retry_after = retry_after(response).or(report.retry_delay);
    let should_retry = response.header("x-should-retry").and_then(|value| value.trim().parse().ok());
    let fault = match (report.fault(Some(response.status), retry_after.is_some()), should_retry) {
        (Fault::Transient, Some(false)) => Fault::Denied,
        (Fault::Rejected | Fault::Denied, Some(true)) if !report.is_final() => Fault::Transient,
        (fault, _) => fault,
    };
    let separator = if report.message.is_empty() { "" } else { ": " };
    ModelError {
        fault,
        message: format!("HTTP {}{separator}{}", response.status, report.message),
        retry_after,
    }
}

/// The error in an event or a body that followed a 2xx status.
pub fn of_event(data: &[u8]) -> ModelError {
    let report = Report::read(data);
    let fault = report.fault(report.implied_status(), report.retry_delay.is_some());
    let message =
        if report.message.is_empty() { "the provider reported an error".into() } else { report.message };
    ModelError { fault, message, retry_after: report.retry_delay }
}

/// The error for a request that got no response.
pub fn of_transport(error: &Error, host: Host) -> ModelError {
    let thrown = thrown_by_binding(error, host);
    let unsendable = error.code == ErrorCode::Invalid;
    ModelError::new(
        thrown.unwrap_or(if unsendable { Fault::Denied } else { Fault::Transient }),
        &error.message,
    )
}

/// Whether a request that got no response may be billed all the same.
pub fn may_have_been_taken(error: &Error, host: Host) -> bool {
    error.code != ErrorCode::Invalid && thrown_by_binding(error, host).is_none()
}

/// The Workers AI binding throws errors such as "AiError: 3040: Capacity temporarily exceeded".
fn thrown_by_binding(error: &Error, host: Host) -> Option<Fault> {
    let mut codes = error.message.split(':').filter_map(|word| word.trim().parse().ok());
    codes.find_map(workers_ai_fault).filter(|_| host == Host::Cloudflare)
}

fn workers_ai_fault(code: u64) -> Option<Fault> {
    match code {
        3007 | 3008 | 3040 => Some(Fault::Transient),
        3006 | 5021 => Some(Fault::Overflow),
        3003 | 5004 | 5006 => Some(Fault::Rejected),
        3023 | 3036 | 3039 | 3041 | 3042 | 5005 | 5007 | 5016 | 5018 | 5019 => Some(Fault::Denied),
        _ => None,
    }
}

/// What an error body says, in any of the shapes that hosts use.
struct Report {
    message: String,
    /// The error's type and codes, in lower case.
    codes: String,
    /// The message and the codes in lower case, without other fields, which may echo the request.
    words: String,
    number: Option<u64>,
    retry_delay: Option<Duration>,
}

impl Report {
    fn read(body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body.trim_ascii());
        let root = limits::check_json("an error", body).ok().and_then(|()| serde_json::from_str(&text).ok());
        let root = root.unwrap_or(Value::Null);
        let wrappers = ["/error", "/0/error", "/response/error", "/choices/0/error", "/errors/0"];
        let error = wrappers
            .iter()
            .find_map(|path| root.pointer(path).filter(|error| !error.is_null()))
            .unwrap_or(&root);
        let at = |path: &&str| error.pointer(path).and_then(Value::as_str);
        let said = ["", "/message", "/description", "/detail", "/detail/0/msg"].iter().find_map(at);
        let mut message = said.unwrap_or(&text).to_owned();
        // OpenRouter's own message only says that the vendor behind it failed.
        if let Some(upstream) = at(&"/metadata/raw") {
            message = format!("{message}: {upstream}");
        }
        // A host built on FastAPI names the field apart from what is wrong with it.
        if let Some(field) = error.pointer("/detail/0/loc") {
            message = format!("{message} at {field}");
        }
        message.truncate(message.floor_char_boundary(MAX_READ_BYTES));
        let message = without_page(&message).unwrap_or(message);
        let details = || error.get("details").and_then(Value::as_array).into_iter().flatten();
        let quotas = details().filter_map(|detail| detail.pointer("/violations/0/quotaId")?.as_str());
        let codes = ["/type", "/code", "/status", "/details/error_code"].iter().filter_map(at).chain(quotas);
        let codes = codes.collect::<Vec<_>>().join(" ").to_ascii_lowercase();
        let number = error.get("code").or(error.get("internalCode"));
        let words = format!("{codes} {}", message.to_ascii_lowercase());
        let stated = details().find_map(|it| delay(it.get("retryDelay")?.as_str()?.strip_suffix('s')?, 1.0));
        let in_field = ["/retry_after", "/metadata/retry_after_seconds", "/headers/retry-after"]
            .iter()
            .find_map(|path| delay(error.pointer(path)?.to_string().trim_matches('"'), 1.0));
        Self {
            retry_delay: stated.or(in_field).or_else(|| delay_in_words(&words)),
            words,
            message: message.chars().take(MAX_MESSAGE_CHARS).collect(),
            codes,
            number: number.and_then(|code| code.as_u64().or_else(|| code.as_str()?.parse().ok())),
        }
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }

    fn is_final(&self) -> bool {
        // Gemini words its per-minute limit as OpenAI words an empty account, but says when to retry.
        self.says(DENIED) || (self.says(&["exceeded your current quota"]) && self.retry_delay.is_none())
    }

    fn implied_status(&self) -> Option<u16> {
        let stated =
            self.number.and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code));
        stated.or_else(|| {
            STATUS_OF_CODE.iter().find(|(code, _)| self.codes.contains(code)).map(|(_, status)| *status)
        })
    }

    fn fault(&self, status: Option<u16>, has_delay: bool) -> Fault {
        // Workers AI's codes for bad input say less than a status does.
        let coded = self.number.and_then(workers_ai_fault);
        if let Some(fault) = coded.filter(|fault| *fault != Fault::Rejected || status.is_none()) {
            return fault;
        }
        match status {
            // OpenRouter holds credit for requests in flight, and says when it will be free.
            Some(402) if has_delay => Fault::Transient,
            _ if self.is_final() => Fault::Denied,
            None | Some(429) if overflow::is_over_rate_limit(&self.words) => Fault::Overflow,
            Some(408 | 409 | 425 | 429) => Fault::Transient,
            Some(401..=403) => Fault::Denied,
            Some(413) => Fault::Overflow,
            _ if overflow::is_stated(&self.words) => Fault::Overflow,
            None | Some(400 | 404 | 422) if self.says(REASONING) => Fault::Reasoning,
            _ if self.says(NO_IMAGES) => Fault::Rejected,
            None | Some(400 | 422 | 500) if !has_delay && overflow::is_described(&self.words) => {
                Fault::Overflow
            }
            None | Some(500..) => Fault::Transient,
            Some(..400 | 404..=407 | 410) => Fault::Denied,
            Some(_) => Fault::Rejected,
        }
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    response.header("retry-after-ms").and_then(|milliseconds| delay(&milliseconds, 1000.0)).or_else(|| {
        let after = response.header("retry-after")?;
        delay(&after, 1.0).or_else(|| {
            // Both dates come from the server's clock, so ours does not matter.
            let now = httpdate::parse_http_date(&response.header("date")?).ok()?;
            Some(
                httpdate::parse_http_date(&after)
                    .ok()?
                    .duration_since(now)
                    .unwrap_or_default()
                    .min(MAX_DELAY),
            )
        })
    })
}

/// Reads "try again in 1m30s", "retry after 20 seconds" and the like.
fn delay_in_words(words: &str) -> Option<Duration> {
    let leads = ["again in ", "again after ", "retry in ", "retry after ", "wait "];
    leads.iter().find_map(|lead| {
        let (mut rest, mut total) =
            (words.split_once(lead)?.1.trim_start_matches("about "), None::<Duration>);
        loop {
            let after_amount = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
            let amount = rest.strip_suffix(after_amount)?;
            let unit_onward = after_amount.trim_start();
            let after_unit = unit_onward.trim_start_matches(|c: char| c.is_ascii_alphabetic());
            let per_second = match unit_onward.strip_suffix(after_unit)? {
                "ms" | "millisecond" | "milliseconds" => 1000.0,
                "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
                "m" | "min" | "mins" | "minute" | "minutes" => 1.0 / 60.0,
                "h" | "hour" | "hours" => 1.0 / 3600.0,
                _ => return total,
            };
            let Some(part) = delay(amount, per_second) else { return total };
            (rest, total) =
                (after_unit.trim_start(), Some((total.unwrap_or_default() + part).min(MAX_DELAY)));
        }
    })
}

fn delay(amount: &str, per_second: f64) -> Option<Duration> {
    let amount: f64 = serde_json::from_str(amount).ok()?;
    Duration::try_from_secs_f64((amount / per_second).min(MAX_DELAY.as_secs_f64())).ok()
}
