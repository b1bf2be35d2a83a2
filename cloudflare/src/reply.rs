//! Responses, and the one shape of an error.

use everturn::ErrorCode;
use serde::Serialize;
use serde_json::{Value, json};
use worker::{Response, ResponseBuilder};

pub type Reply<T = Response> = Result<T, Refusal>;

/// An error, as clients get it.
#[derive(Debug, Clone, Serialize)]
pub struct Refusal {
    #[serde(skip)]
    pub status: u16,
    code: Value,
    message: String,
}

impl Refusal {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.into(), message: message.into() }
    }

    pub fn invalid(message: impl std::fmt::Display) -> Self {
        everturn::Error::invalid(message).into()
    }

    pub fn into_response(self) -> worker::Result<Response> {
        let response = ResponseBuilder::new().with_status(self.status);
        let response =
            if self.status == 401 { response.with_header("www-authenticate", "Bearer")? } else { response };
        response.from_json(&json!({ "error": self }))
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
        Self { status, code: json!(error.code), message: error.message }
    }
}

/// The runtime fails like this when an object restarts or is overloaded.
impl From<worker::Error> for Refusal {
    fn from(error: worker::Error) -> Self {
        everturn::Error::new(ErrorCode::Unavailable, format!("try again: {error}")).into()
    }
}

pub fn json(status: u16, body: &impl Serialize) -> Reply {
    let body = serde_json::to_vec(body).map_err(everturn::Error::from)?;
    Ok(ResponseBuilder::new()
        .with_status(status)
        .with_header("content-type", "application/json")?
        .fixed(body))
}

pub fn empty(status: u16) -> Reply {
    Ok(ResponseBuilder::new().with_status(status).empty())
}
