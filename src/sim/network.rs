//! Calls between objects, and HTTP. The far side carries on when the caller crashes.

use std::rc::Rc;

use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt, stream};

use super::World;
use super::disk::Disk;
use super::faults::Fault;
use super::object::Object;
use crate::http::{Http, Request, Response};
use crate::{Error, ErrorCode, Result, serve_budget};

pub type Server = Rc<dyn Fn(Request) -> LocalBoxFuture<'static, Result<(u16, String)>>>;

fn lost() -> Error {
    Error::new(ErrorCode::Unavailable, "the connection was lost")
}

impl World {
    /// Waits at the output gate of the process that is running.
    pub(super) async fn leave_process(&self) {
        let gate = self.0.current.borrow().as_ref().map(|process| process.gate());
        if let Some(gate) = gate {
            gate.await;
        }
    }

    async fn elsewhere<T: 'static>(&self, work: impl Future<Output = Result<T>> + 'static) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let (clock, there) = (&self.0.clock, self.0.clock.sleep(self.vary(5..=50)));
        clock.spawn(there.then(|()| work).map(|reply| drop(sender.send(reply))));
        let reply = receiver.await.map_err(|_| lost())?;
        clock.sleep(self.vary(5..=50)).await;
        reply
    }
}

impl Object {
    pub async fn send(self: Rc<Self>, message: Vec<u8>) -> Result<Vec<u8>> {
        let world = &self.world;
        world.leave_process().await;
        if world.strikes(Fault::LostCall, &self.name) {
            return Err(lost());
        }
        if world.strikes(Fault::RepeatedCall, &self.name) {
            let again = Rc::clone(&self).receive(message.clone());
            world.0.clock.spawn(world.0.clock.sleep(world.vary(0..=90_000)).then(|()| again).map(drop));
        }
        let reply = world.elsewhere(Rc::clone(&self).receive(message)).await;
        if world.strikes(Fault::LostReply, &self.name) { Err(lost()) } else { reply }
    }

    async fn receive(self: Rc<Self>, message: Vec<u8>) -> Result<Vec<u8>> {
        let process = self.open();
        let reply = process.enter(async {
            match process.conversation() {
                Some(conversation) => conversation.serve_peer(&message).await,
                None => serve_budget(&Disk(Rc::clone(&process)), &message).await,
            }
        });
        reply.await.ok_or_else(lost)
    }
}

impl Http for World {
    fn send(&self, request: Request) -> LocalBoxFuture<'static, Result<Response>> {
        let world = self.clone();
        let exchange = async move {
            world.leave_process().await;
            world.0.requests.borrow_mut().push(request.clone());
            world.0.changed.ring();
            let server = world.0.server.borrow().clone().ok_or_else(lost)?;
            let (status, body) = world.elsewhere(server(request)).await?;
            let body = stream::iter([Ok(body.into_bytes())]).boxed_local();
            Ok(Response { status, headers: Box::new(|_| None), body })
        };
        exchange.boxed_local()
    }
}
