//! All that the core needs from the outside.

use std::io::Write;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use everturn::http::{Http, Request, Response};
use everturn::{EntryKind, Error, ErrorCode, Event, Host, Peer, Result, Wake};
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt};

#[derive(Clone)]
pub struct Terminal(reqwest::Client);

impl Terminal {
    pub fn new() -> Result<Self> {
        Ok(Self(reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?))
    }
}

pub fn sleep(duration: Duration) -> LocalBoxFuture<'static, ()> {
    tokio::time::sleep(duration).boxed_local()
}

impl Host for Terminal {
    fn now(&self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        sleep(duration)
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }

    fn http(&self) -> Rc<dyn Http> {
        Rc::new(self.clone())
    }

    fn call(&self, _: Peer<'_>, _: Vec<u8>) -> LocalBoxFuture<'static, Result<Vec<u8>>> {
        async { Err(Error::failed("this host has one conversation, so no forks and no shared budgets")) }
            .boxed_local()
    }

    // The loop in `main` asks instead.
    fn wake(&self, _: Wake) {}

    fn emit(&self, event: &Event<'_>) {
        match event {
            Event::Delta { text } => print!("{text}"),
            Event::Entry { entry } if entry.aborted => println!("[cut off: {}]", entry.text().trim()),
            Event::Entry { entry } if entry.kind == EntryKind::Assistant => println!(),
            Event::Entry { entry } => entry.error.iter().for_each(|error| eprintln!("{error}")),
            _ => {}
        }
        let _ = std::io::stdout().flush();
    }
}

impl Http for Terminal {
    fn send(&self, request: Request) -> LocalBoxFuture<'static, Result<Response>> {
        let client = self.0.clone();
        let unavailable = |error: reqwest::Error| Error::new(ErrorCode::Unavailable, error.without_url());
        async move {
            let outgoing = client.request(request.method.parse()?, request.url).body(request.body);
            let outgoing = request
                .headers
                .into_iter()
                .fold(outgoing, |outgoing, (name, value)| outgoing.header(name, value));
            let response = outgoing.send().await.map_err(unavailable)?;
            let headers = response.headers().clone();
            Ok(Response {
                status: response.status().as_u16(),
                headers: Box::new(move |name| Some(headers.get(name)?.to_str().ok()?.to_owned())),
                body: response
                    .bytes_stream()
                    .map(move |piece| piece.map(Vec::from).map_err(unavailable))
                    .boxed_local(),
            })
        }
        .boxed_local()
    }
}
