//! The connection to a Worker: its HTTP API and its WebSockets.

mod locate;
mod socket;

use std::fmt;
use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

pub use self::locate::Address;
pub use self::socket::Socket;
use crate::exit::Exit;
use crate::refusal::Refusal;

const CONNECT_WITHIN: Duration = Duration::from_secs(15);
const ANSWER_WITHIN: Duration = Duration::from_secs(120);
pub const FIRST_RETRY: Duration = Duration::from_millis(100);
pub const LONGEST_RETRY: Duration = Duration::from_secs(2);
const RETRY_FOR: Duration = Duration::from_secs(30);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Clones share their connections, and can go to other threads.
#[derive(Clone)]
pub struct Server {
    url: Uri,
    token: String,
    agent: ureq::Agent,
}

impl Server {
    /// Sends nothing yet.
    pub fn at(address: &Address) -> Result<Self> {
        let (url, token) = address.resolve()?;
        let mut config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("everturn/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(CONNECT_WITHIN))
            .timeout_recv_response(Some(ANSWER_WITHIN));
        if locate::is_local(&url) {
            config = config.proxy(None);
        }
        if url.scheme_str() == Some("https") {
            // An error says only that it is installed already.
            #[expect(deprecated, reason = "ring has no post-quantum key exchange, but compiles far sooner")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let system = rustls_native_certs::load_native_certs().certs;
            let roots = system.iter().map(|root| Certificate::from_der(root).to_owned());
            config = config.tls_config(TlsConfig::builder().root_certs(RootCerts::from(roots)).build());
        }
        Ok(Self { url, token, agent: config.build().into() })
    }

    /// With no slash at its end.
    pub fn url(&self) -> String {
        self.url.to_string().trim_end_matches('/').to_owned()
    }

    /// For keeping it from child processes.
    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.exchange(Method::GET, path, &[])
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T> {
        self.exchange(Method::POST, path, body.to_string().as_bytes())
    }

    pub fn put<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T> {
        self.exchange(Method::PUT, path, body.to_string().as_bytes())
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        self.send(Method::DELETE, path, &[]).map(drop)
    }

    /// For `?wait=true`, which may take longer than any one request should.
    pub fn wait_for<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        loop {
            let answer = persistently(|| {
                let asked = Instant::now();
                match self.get(path) {
                    Err(error) if Exit::of(&error) == Exit::Unreachable && asked.elapsed() > RETRY_FOR => {
                        Ok(None)
                    }
                    answer => answer.map(Some),
                }
            });
            if let Some(answer) = answer? {
                return Ok(answer);
            }
        }
    }

    /// Sends any bytes, and reads JSON.
    pub fn exchange<T: DeserializeOwned>(&self, method: Method, path: &str, body: &[u8]) -> Result<T> {
        let mut answer = Vec::new();
        self.send(method, path, body)?.read_to_end(&mut answer).map_err(|error| self.unreachable(error))?;
        serde_json::from_slice(&answer)
            .with_context(|| format!("{} does not answer like Everturn", self.url()))
    }

    /// The body of a success, as it arrives.
    pub fn send(&self, method: Method, path: &str, body: &[u8]) -> Result<impl Read + use<>> {
        let has_body = matches!(method, Method::POST | Method::PUT);
        let request = Request::builder()
            .method(method)
            .uri(self.url() + path)
            .header("authorization", format!("Bearer {}", self.token));
        let sent =
            if has_body { self.agent.run(request.body(body)?) } else { self.agent.run(request.body(())?) };
        let (head, mut body) = sent.map_err(|error| self.unreachable(error))?.into_parts();
        if head.status.is_success() {
            return Ok(body.into_reader());
        }
        Err(self.refusal(head.status.as_u16(), &body.read_to_vec().unwrap_or_default()))
    }

    pub fn unreachable(&self, cause: impl fmt::Display) -> anyhow::Error {
        let hint = if locate::is_local(&self.url) { "; is `npm start` running?" } else { "" };
        Exit::Unreachable.because(format!("cannot reach {} ({cause}){hint}", self.url()))
    }

    fn refusal(&self, status: u16, body: &[u8]) -> anyhow::Error {
        #[derive(Deserialize)]
        struct Body {
            error: Refusal,
        }
        match serde_json::from_slice::<Body>(body) {
            Ok(Body { error }) => Refusal { status, ..error }.into(),
            Err(_) if status >= 500 => self.unreachable(format!("HTTP {status}")),
            Err(_) => anyhow::anyhow!("{} does not answer like Everturn (HTTP {status})", self.url()),
        }
    }
}

/// For one segment of a path, or a value in a query.
pub fn escaped(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

/// The path of a conversation, followed by `rest`.
pub fn conversation(id: &str, rest: &str) -> String {
    format!("/v1/conversations/{}{rest}", escaped(id))
}

/// Tries a request that is safe to repeat for long enough to outlast a deploy.
pub fn persistently<T>(mut request: impl FnMut() -> Result<T>) -> Result<T> {
    let (mut failing_since, mut pause) = (Instant::now(), FIRST_RETRY);
    loop {
        let error = match request() {
            Err(error) if Exit::of(&error) == Exit::Unreachable => error,
            result => return result,
        };
        if pause == FIRST_RETRY {
            failing_since = Instant::now();
        }
        if failing_since.elapsed() > RETRY_FOR {
            return Err(error);
        }
        std::thread::sleep(pause);
        pause = LONGEST_RETRY.min(pause * 2);
    }
}
