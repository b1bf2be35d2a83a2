//! Forks. A fork stores a pointer to its ancestors' entries, and its parent stores a pin that keeps them.

mod attach;
mod deletion;
mod files;
mod history;

use std::collections::BTreeMap;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
pub use deletion::Release;
pub use files::{FileInfo, resolve_path};
pub use history::{Page, PageRequest};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::core::Core;
use crate::state::{Root, Segment, no_conversation};
use crate::storage::Scan;
use crate::{ConversationId, Id, Result, Settings, json, peer};

/// What one conversation asks of another.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Answered with a [`Bequest`].
    Pin {
        fork: Id,
        at: Option<u64>,
        current_settings: bool,
    },
    Unpin {
        fork: Id,
    },
    Entries {
        incarnation: Id,
        range: Range<u64>,
        backward: bool,
        rows: u32,
        bytes: u32,
    },
    Documents {
        incarnation: Id,
        at: u64,
    },
    FileVersions {
        incarnation: Id,
        keys: Range<String>,
        at: u64,
    },
    /// The stored versions of documents or files, for an export.
    Versions {
        incarnation: Id,
        keys: Range<String>,
        at: u64,
    },
    /// Answered in base64.
    FileContent {
        incarnation: Id,
        seq: u64,
    },
}

/// What a fork starts with.
#[derive(Serialize, Deserialize)]
struct Bequest {
    ancestry: Vec<Segment>,
    settings: Settings,
    /// `None` if the entry is one that the parent inherited: then an earlier ancestor has them.
    documents: Option<Documents>,
    #[serde(default)]
    is_end_users: bool,
}

type Documents = BTreeMap<String, Value>;

impl Core {
    pub async fn serve_peer(&self, message: &[u8]) -> Vec<u8> {
        let reply = async {
            let request = json::decode("the request", message)?;
            // What a fork inherits was flushed with its pin. It may be large, so it is not kept across an await.
            let is_durable = matches!(request, Request::Entries { .. } | Request::FileContent { .. });
            let reply = self.answer(request);
            if !is_durable {
                self.storage().flush().await?;
            }
            reply
        };
        reply.await.unwrap_or_else(|error| peer::reply::<()>(&Err(error)))
    }

    fn answer(&self, request: Request) -> Result<Vec<u8>> {
        fn ok(value: &impl Serialize) -> Result<Vec<u8>> {
            Ok(peer::reply(&Ok(value)))
        }
        match request {
            Request::Pin { fork, at, current_settings } => {
                ok(&self.commit(|tx| tx.pin(fork, at, current_settings))?)
            }
            Request::Unpin { fork } => ok(&self.commit(|tx| tx.unpin(fork))?),
            Request::Entries { incarnation, range, backward, rows, bytes } => {
                self.check_incarnation(incarnation)?;
                let scan = Scan { backward, rows: rows as usize, bytes: bytes as usize };
                ok(&self.own_entries(ConversationId::ROOT, range, scan)?)
            }
            Request::FileVersions { incarnation, keys, at } => {
                self.check_incarnation(incarnation)?;
                ok(&self.own_versions(keys, at)?)
            }
            Request::Versions { incarnation, keys, at } => {
                self.check_incarnation(incarnation)?;
                ok(&self.versions_for_fork(&keys, at)?)
            }
            Request::FileContent { incarnation, seq } => {
                self.check_incarnation(incarnation)?;
                ok(&STANDARD.encode(self.own_content(seq)?))
            }
            Request::Documents { incarnation, at } => {
                self.check_incarnation(incarnation)?;
                ok(&self.commit(|tx| tx.inheritable_documents(at))?)
            }
        }
    }

    fn check_incarnation(&self, incarnation: Id) -> Result<()> {
        let is_same = |root: &Root| root.incarnation == incarnation;
        self.state()?.root.as_ref().filter(|root| is_same(root)).map(drop).ok_or_else(no_conversation)
    }

    /// Forks share their first ancestor's key, since they share its prefix.
    pub fn cache_key(&self, of: ConversationId) -> String {
        let first =
            |root: &Root| root.ancestry.first().map_or(root.incarnation, |segment| segment.incarnation);
        let incarnation = self.state().ok().and_then(|state| state.root.as_ref().map(first));
        format!("{}-{}", incarnation.unwrap_or_default(), of.0)
    }
}
