//! What an attached machine says to a conversation.

use everturn_attach::Link;
use everturn_attach::protocol::{FromMachine, ToMachine};
use worker::WebSocket;

use super::ConversationObject;
use super::sockets::Sockets;
use crate::access::Caller;
use crate::input::{Received, hold_frame};
use crate::json::parse;
use crate::reply::{Refusal, Reply};

impl ConversationObject {
    pub(super) async fn hear_machine(&self, socket: &WebSocket, process: &str, frame: Reply<Vec<u8>>) {
        let heard: Reply<bool> = async {
            let Received { bytes, permit: _permit } = hold_frame(frame?)?;
            let message: FromMachine = parse(&bytes)?;
            drop(bytes);
            let stays = !matches!(message, FromMachine::Goodbye);
            let receive = async |conversation: &_| {
                everturn_attach::receive(conversation, &*self.host.sockets, process, message).await
            };
            self.write(&Caller::Owner, receive).await.map(|()| stays)
        }
        .await;
        match heard {
            Ok(true) => return,
            // After a fault of ours it is only hung up on, and so tries again.
            Ok(false) | Err(Refusal { status: 500.., .. }) => {}
            Err(refusal) => {
                _ = self.host.sockets.send(socket, &ToMachine::Refused { message: refusal.to_string() })
            }
        }
        self.host.sockets.close(socket);
    }
}

impl Link for Sockets {
    fn is_open(&self, process: &str) -> bool {
        self.of_machine(process).is_some()
    }

    fn send(&self, process: &str, message: &ToMachine) {
        self.of_machine(process).map(|socket| Sockets::send(self, &socket, message));
    }
}
