//! Responses, and the one shape of an error.

use everturn::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::json;
use worker::{Response, ResponseBuilder};

pub type Reply<T = Response> = Result<T, Refusal>;

const LONGEST_MESSAGE: usize = 8192;
const OVERLOADED: &str = "overloaded";

/// An error, as clients get it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refusal {
    #[serde(skip)]
    pub status: u16,
    code: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u32>,
    /// The methods that a route takes.
    #[serde(skip)]
    allow: Option<String>,
}

impl Refusal {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        // A message may quote what was sent.
        let message = everturn::clip(&message.into(), LONGEST_MESSAGE).into_owned();
        Self {
            status,
            code: code.into(),
            message,
            retry_after_seconds: (status == 503).then_some(1),
            allow: None,
        }
    }

    pub fn unavailable(cause: impl std::fmt::Display) -> Self {
        everturn::Error::new(ErrorCode::Unavailable, format!("try again: {cause}")).into()
    }

    /// Whether asking again at once may help. It would only add to an overload.
    pub fn is_transient(&self) -> bool {
        self.status == 503 && self.code != OVERLOADED
    }

    pub fn invalid(message: impl std::fmt::Display) -> Self {
        everturn::Error::invalid(message).into()
    }

    pub fn bad_config(error: everturn::Error) -> Self {
        Self::new(500, "bad_config", format!("the configuration is wrong: {error}"))
    }

    pub fn is_bad_config(&self) -> bool {
        self.code == "bad_config"
    }

    pub fn token_expired() -> Self {
        Self::new(401, "token_expired", "the token has expired")
    }

    pub fn wrong_method(allowed: String) -> Self {
        let message = format!("this route takes {allowed}");
        Self { allow: Some(allowed), ..Self::new(405, "method_not_allowed", message) }
    }

    pub fn retry_after(self, seconds: u32) -> Self {
        Self { retry_after_seconds: Some(seconds), ..self }
    }

    /// Reads back what an object refused with.
    pub fn from_response(status: u16, body: &[u8]) -> Self {
        let error = serde_json::from_slice::<Body>(body).map(|body| body.error);
        Self {
            status,
            ..error
                .unwrap_or_else(|_| Self::new(status, "failed", format!("an object answered HTTP {status}")))
        }
    }

    /// A code that the core does not have becomes `failed`.
    pub fn into_error(self) -> everturn::Error {
        everturn::Error::new(
            serde_json::from_value(self.code.into()).unwrap_or(ErrorCode::Failed),
            self.message,
        )
    }

    pub fn into_response(self) -> worker::Result<Response> {
        let mut response = ResponseBuilder::new().with_status(self.status);
        if self.status == 401 {
            response = response.with_header("www-authenticate", "Bearer")?;
        }
        if let Some(seconds) = self.retry_after_seconds {
            response = response.with_header("retry-after", &seconds.to_string())?;
        }
        if let Some(methods) = &self.allow {
            response = response.with_header("allow", methods)?;
        }
        response.from_json(&Body { error: self })
    }
}

#[derive(Serialize, Deserialize)]
struct Body {
    error: Refusal,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<everturn::Error> for Refusal {
    fn from(error: everturn::Error) -> Self {
        let status = match error.code {
            ErrorCode::Invalid | ErrorCode::UnknownModel | ErrorCode::UnpricedModel => 400,
            ErrorCode::NotFound => 404,
            ErrorCode::Conflict | ErrorCode::Busy => 409,
            ErrorCode::Gone => 410,
            ErrorCode::TooLarge => 413,
            ErrorCode::QueueFull => 429,
            ErrorCode::Storage | ErrorCode::Unavailable => 503,
            ErrorCode::StorageFull => 507,
            _ => 500,
        };
        Self {
            code: json!(error.code).as_str().unwrap_or_default().to_owned(),
            ..Self::new(status, "", error.message)
        }
    }
}

/// The runtime fails like this when an object restarts or is overloaded.
impl From<worker::Error> for Refusal {
    fn from(error: worker::Error) -> Self {
        if crate::platform::is_overloaded(&error) {
            return Self::new(503, OVERLOADED, format!("try again later: {error}")).retry_after(10);
        }
        Self::unavailable(error)
    }
}

pub fn json(status: u16, body: &impl Serialize) -> Reply {
    let body = everturn::encode_json(body)?;
    Ok(ResponseBuilder::new()
        .with_status(status)
        .with_header("content-type", "application/json")?
        .fixed(body))
}

pub fn empty(status: u16) -> Reply {
    Ok(ResponseBuilder::new().with_status(status).empty())
}
