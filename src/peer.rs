//! Messages between objects. There is no transaction across them, so each is safe to deliver twice.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::core::Core;
use crate::{Error, ErrorCode, Peer, Result, json};

pub fn reply<T: Serialize>(result: &Result<T>) -> Vec<u8> {
    json::encode(result).unwrap_or_default()
}

impl Core {
    pub async fn call<T: DeserializeOwned>(&self, peer: Peer<'_>, message: &impl Serialize) -> Result<T> {
        let unavailable =
            |error: Error| Error::new(ErrorCode::Unavailable, format!("{peer:?} did not answer: {error}"));
        let reply = self.host.call(peer, json::encode(message)?).await.map_err(unavailable)?;
        self.config.memory.make_room(2 * reply.len());
        json::decode::<Result<T>>("its reply", reply).map_err(unavailable)?
    }
}
