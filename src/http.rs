//! Streaming HTTP, as the host provides it to providers and tools.

use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::LocalBoxStream;

use crate::Result;

/// This much of a response is read with no permit.
pub(crate) const FREE_BYTES: usize = 32 * 1024;

/// Sends requests. It follows no redirect, since one could carry a secret header to another host.
pub trait Http {
    /// Resolves when the response's headers arrive. Dropping the future or the body closes the connection.
    ///
    /// A network fault is [`Unavailable`](crate::ErrorCode::Unavailable). A request that can never be
    /// sent, such as one with a bad URL, is [`Invalid`](crate::ErrorCode::Invalid).
    fn send(&self, request: Request) -> LocalBoxFuture<'static, Result<Response>>;
}

/// An outgoing request.
#[derive(Debug, Clone)]
pub struct Request {
    /// In capitals.
    pub method: &'static str,
    /// An absolute URL.
    pub url: String,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// Empty for none.
    pub body: Vec<u8>,
}

impl Request {
    /// A POST of JSON.
    pub fn post_json(url: impl Into<String>, body: Vec<u8>) -> Self {
        Self { method: "POST", url: url.into(), headers: Vec::new(), body }
            .header("content-type", "application/json")
    }

    /// Sets a header, replacing any of the same name.
    #[must_use]
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.retain(|(existing, _)| !existing.eq_ignore_ascii_case(name));
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }
}

/// Looks up a response header by its lower-case name, so that unread headers are never copied.
pub type Headers = Box<dyn Fn(&str) -> Option<String>>;

/// A response whose body may still be arriving.
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The headers.
    pub headers: Headers,
    /// The body, in pieces of any size.
    pub body: LocalBoxStream<'static, Result<Vec<u8>>>,
}

impl Response {
    /// A header's value, by its lower-case name.
    pub fn header(&self, name: &str) -> Option<String> {
        (self.headers)(name)
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Reads the body, and stops after the piece that takes it past `limit` bytes.
    pub async fn read(&mut self, limit: usize) -> Result<Vec<u8>> {
        // A buffer that doubles would take up to three times as much.
        let length = self.header("content-length").and_then(|length| length.parse::<usize>().ok());
        let mut bytes = Vec::new();
        while bytes.len() <= limit
            && let Some(piece) = self.body.next().await
        {
            let piece = piece?;
            if bytes.len() + piece.len() > bytes.capacity() {
                // By then a task's client has waited for the memory.
                let expected = length.filter(|length| bytes.len() > FREE_BYTES && *length > bytes.len());
                let size = expected.unwrap_or(2 * bytes.len() + piece.len()).min(limit);
                bytes.reserve_exact(size.saturating_sub(bytes.len()).max(piece.len()));
            }
            bytes.extend(piece);
        }
        Ok(bytes)
    }
}
