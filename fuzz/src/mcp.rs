use std::rc::Rc;

use everturn::storage::MemoryStorage;
use everturn_mcp::client::{Inquiry, Keeper, Server, Topic};
use futures::FutureExt;

use crate::outside::Outside;

/// A server's answers, each after a `~` and its status. What is stored of them can be read back.
pub fn client(data: &[u8]) {
    let answers = data.split(|byte| *byte == b'~').filter_map(|answer| {
        let (status, body) = answer.split_at_checked(3)?;
        Some((str::from_utf8(status).ok()?.parse().ok()?, body))
    });
    let outside = Outside::new(answers, 1 + data.len() % 251);
    let keeper = Keeper::new(Rc::new(MemoryStorage::default()), outside.clone(), outside);
    let server = Server { url: "http://127.0.0.1:1/mcp".into(), ..Server::default() };
    let inquiry = Inquiry { server, secrets: vec!["secret".into()], topic: Topic::Status };
    keeper.answer(inquiry).now_or_never().transpose().unwrap();
}

/// The headers for the version, the method and the name, each on a line, and then the body.
pub fn server(data: &[u8]) {
    let lines: Vec<_> = data.splitn(4, |byte| *byte == b'\n').collect();
    let [version, method, name, body] = lines[..] else { return };
    let header = |wanted: &str| {
        let value = match wanted {
            "mcp-protocol-version" => version,
            "mcp-method" => method,
            _ => name,
        };
        (!value.is_empty()).then(|| String::from_utf8_lossy(value).into_owned())
    };
    if let Err(rejection) = everturn_mcp::server::receive(&header, body) {
        assert!(matches!(rejection.status, 400 | 404) && rejection.body["error"]["code"].is_i64());
    }
}
