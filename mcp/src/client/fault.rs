//! How an exchange with a server fails.

use std::fmt;

use everturn::http::Response;
use everturn::{Error, Secrets, clip};
use everturn_providers::error_page::without_page;

use crate::protocol::{HEADER_MISMATCH, RpcError, at};

const MOST_ERROR_BYTES: usize = 16 * 1024;
const QUOTED_BYTES: usize = 500;

#[derive(Debug)]
pub enum Fault {
    /// The server answered with a JSON-RPC error.
    Rpc(RpcError),
    /// It refused the HTTP request.
    Http { status: u16, error: Option<Box<RpcError>>, said: String },
    /// No answer came, so it may or may not have acted.
    Lost(String),
    /// It does not follow the protocol.
    Odd(String),
}

impl Fault {
    /// Passes a success through.
    pub async fn unless_refused(mut response: Response) -> Result<Response, Self> {
        if response.is_success() {
            return Ok(response);
        }
        let (status, challenge) = (response.status, response.header("www-authenticate").unwrap_or_default());
        let mut body = response.read(MOST_ERROR_BYTES).await.unwrap_or_default();
        body.truncate(MOST_ERROR_BYTES);
        let error = serde_json::from_slice(&body)
            .ok()
            .and_then(|body| serde_json::from_value::<Box<RpcError>>(at(&body, "/error").clone()).ok());
        let said = match status {
            401 | 403 if challenge.contains("resource_metadata") => {
                "it demands OAuth, which Everturn does not support yet; if it also takes a token, put that in `headers`".into()
            }
            401 => "it wants a valid token in `headers`, or else OAuth, which Everturn does not support yet".into(),
            300..=399 => "redirects are not followed, so configure the final URL".into(),
            _ => error.as_ref().map_or_else(|| plain(&body), |error| error.message.clone()),
        };
        Err(Self::Http { status, error, said })
    }

    pub fn rpc(&self) -> Option<&RpcError> {
        match self {
            Self::Rpc(error) => Some(error),
            Self::Http { error, .. } => error.as_deref(),
            Self::Lost(_) | Self::Odd(_) => None,
        }
    }

    /// A server of another era refuses like this, and one that is down or wants a token does not.
    pub fn suggests_another_era(&self) -> bool {
        match self {
            Self::Http { status, .. } => {
                (400..500).contains(status) && ![401, 403, 408, 429].contains(status)
            }
            Self::Rpc(_) | Self::Odd(_) => true,
            Self::Lost(_) => false,
        }
    }

    pub fn is_header_mismatch(&self) -> bool {
        self.rpc().is_some_and(|error| error.code == HEADER_MISMATCH)
    }

    /// The specification says 404, but the reference server and its many copies say 400.
    pub fn is_unknown_session(&self) -> bool {
        match self {
            Self::Http { status: 400, said, .. } => said.to_ascii_lowercase().contains("session"),
            fault => matches!(fault, Self::Http { status: 404, .. }),
        }
    }

    /// Masked before it is cut, so that no part of a secret is left.
    pub fn describe(&self, secrets: &Secrets) -> String {
        clip(&secrets.mask(&self.to_string()), QUOTED_BYTES).into()
    }
}

fn plain(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    without_page(&text).unwrap_or_else(|| text.into())
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rpc(error) => write!(f, "{} (error {})", error.message, error.code),
            Self::Http { status, said, .. } => write!(f, "HTTP {status}: {said}"),
            Self::Lost(problem) | Self::Odd(problem) => f.write_str(problem),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Lost(error.message)
    }
}
