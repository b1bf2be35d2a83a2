//! A WebSocket that notices when its other end has gone.

use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::Result;
use tungstenite::client::IntoClientRequest;
use tungstenite::stream::MaybeTlsStream;
use tungstenite::{Error, HandshakeError, Message, WebSocket};

use super::{ANSWER_WITHIN, CONNECT_WITHIN, Server, locate};

const PING_AFTER: Duration = Duration::from_secs(15);
const PONG_WITHIN: Duration = Duration::from_secs(15);

pub struct Socket {
    server: Server,
    frames: WebSocket<MaybeTlsStream<TcpStream>>,
    /// The same connection, for its timeouts.
    stream: TcpStream,
    heard_at: Instant,
    pinged_at: Option<Instant>,
}

impl Server {
    pub fn socket(&self, path: &str) -> Result<Socket> {
        let mut request = (self.url().replacen("http", "ws", 1) + path).into_client_request()?;
        request.headers_mut().insert("authorization", format!("Bearer {}", self.token).parse()?);
        let stream = self.dial().map_err(|error| self.unreachable(error))?;
        match tungstenite::client_tls(request, stream.try_clone()?) {
            Ok((frames, _)) => {
                Ok(Socket { server: self.clone(), frames, stream, heard_at: Instant::now(), pinged_at: None })
            }
            Err(HandshakeError::Failure(Error::Http(response))) => {
                // The handshake keeps only as much of a body as came with the head, so the cause is asked for again.
                let refusal =
                    self.refusal(response.status().as_u16(), response.body().as_deref().unwrap_or_default());
                Err(if refusal.is::<crate::refusal::Refusal>() {
                    refusal
                } else {
                    self.why_refused(path).unwrap_or(refusal)
                })
            }
            Err(error) => Err(self.unreachable(error)),
        }
    }

    fn why_refused(&self, path: &str) -> Option<anyhow::Error> {
        self.send(ureq::http::Method::GET, path, &[]).err()
    }

    fn dial(&self) -> io::Result<TcpStream> {
        let port =
            self.url.port_u16().unwrap_or(if self.url.scheme_str() == Some("https") { 443 } else { 80 });
        let mut stream = Err(ErrorKind::NotFound.into());
        for address in (locate::host_of(&self.url), port).to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_WITHIN));
        }
        let stream = stream?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(ANSWER_WITHIN))?;
        stream.set_write_timeout(Some(ANSWER_WITHIN))?;
        Ok(stream)
    }
}

impl Socket {
    pub fn send(&mut self, text: &str) -> Result<()> {
        self.frames.send(Message::text(text)).map_err(|error| self.server.unreachable(error))
    }

    /// The next text frame, or `None` if none came within `patience`. An error means that the connection is
    /// over. The other end must answer the text `ping` with `pong`.
    pub fn receive(&mut self, patience: Duration) -> Result<Option<String>> {
        self.stream.set_read_timeout(Some(patience.max(Duration::from_millis(1))))?;
        match self.frames.read() {
            Ok(Message::Close(_)) => Err(self.server.unreachable("it closed the connection")),
            Ok(message) => {
                (self.heard_at, self.pinged_at) = (Instant::now(), None);
                Ok(match message {
                    Message::Text(text) if text != "pong" => Some(text.to_string()),
                    _ => None,
                })
            }
            Err(Error::Io(error))
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) =>
            {
                self.check_pulse().map(|()| None)
            }
            Err(error) => Err(self.server.unreachable(error)),
        }
    }

    fn check_pulse(&mut self) -> Result<()> {
        match self.pinged_at {
            Some(at) if at.elapsed() > PONG_WITHIN => Err(self.server.unreachable("it stopped answering")),
            None if self.heard_at.elapsed() > PING_AFTER => {
                self.pinged_at = Some(Instant::now());
                self.send("ping")
            }
            _ => Ok(()),
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Saying goodbye must not wait for a peer that has gone.
        let _ = self.stream.set_nonblocking(true);
        let _ = self.frames.close(None);
    }
}
