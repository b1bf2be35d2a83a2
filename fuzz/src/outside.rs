//! A server that answers with the fuzzer's bytes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use everturn::http::{Http, Request, Response};
use everturn::{Error, Result};
use everturn_mcp::client::Runtime;
use futures::future::{LocalBoxFuture, pending, ready};
use futures::{FutureExt, StreamExt, stream};

pub struct Outside {
    answers: RefCell<VecDeque<(u16, Vec<u8>)>>,
    piece_bytes: usize,
    pub requests: RefCell<Vec<Request>>,
}

impl Outside {
    pub fn new<'a>(answers: impl IntoIterator<Item = (u16, &'a [u8])>, piece_bytes: usize) -> Rc<Self> {
        let answers = answers.into_iter().map(|(status, body)| (status, body.to_vec())).collect();
        Rc::new(Self { answers: RefCell::new(answers), piece_bytes, requests: RefCell::default() })
    }
}

impl Http for Outside {
    fn send(&self, request: Request) -> LocalBoxFuture<'static, Result<Response>> {
        self.requests.borrow_mut().push(request);
        let response = self.answers.borrow_mut().pop_front().map(|(status, body)| {
            let pieces: Vec<_> = body.chunks(self.piece_bytes).map(|piece| Ok(piece.to_vec())).collect();
            // Each header that is asked for is the body's last line.
            let line = body.rsplit(|byte| *byte == b'\n').next().and_then(|line| str::from_utf8(line).ok());
            let header = line.map(str::to_owned);
            Response {
                status,
                headers: Box::new(move |_| header.clone()),
                body: stream::iter(pieces).boxed_local(),
            }
        });
        ready(response.ok_or_else(|| Error::failed("no more answers"))).boxed_local()
    }
}

/// Short pauses pass at once, deadlines never do, and every request's id is 0.
impl Runtime for Outside {
    fn now(&self) -> u64 {
        0
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        if duration.as_secs() < 2 { ready(()).boxed_local() } else { pending().boxed_local() }
    }

    fn random(&self) -> u64 {
        0
    }

    fn spawn(&self, work: LocalBoxFuture<'static, ()>) {
        work.now_or_never();
    }
}
