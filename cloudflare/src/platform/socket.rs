//! Hibernating WebSockets.

use worker::{State, WebSocket, WebSocketPair, WebSocketRequestResponsePair};

const NORMAL_CLOSURE: u16 = 1000;

/// The client's end, and the object's.
pub fn accept_socket(state: &State) -> worker::Result<(WebSocket, WebSocket)> {
    let WebSocketPair { client, server } = WebSocketPair::new()?;
    state.as_raw().accept_websocket(server.as_ref())?;
    Ok((client, server))
}

/// Browsers cannot send protocol pings. The runtime answers these without waking the object.
pub fn answer_pings(state: &State) -> worker::Result<()> {
    state.set_websocket_auto_response(&WebSocketRequestResponsePair::new("ping", "pong")?);
    Ok(())
}

/// The runtime lists a socket until its other end has closed too, so it is stripped of what says whose it is.
pub fn close_socket(socket: &WebSocket) {
    let _ = socket.serialize_attachment("");
    let _ = socket.close(Some(NORMAL_CLOSURE), None::<&str>);
}
