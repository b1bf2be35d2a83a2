//! The versions of documents and files that a fork has in its ancestors, merged with its own.

use std::collections::BTreeMap;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::core::Core;
use crate::fork::Request;
use crate::state::{Segment, document, keys};
use crate::storage::Scan;
use crate::{ConversationId, Document, Peer, Result, Settings};

const STEP: Scan = Scan { backward: false, rows: 200, bytes: 128 * 1024 };

/// Records by key, and the key from which the rest is to be read.
type Versions<T> = (BTreeMap<String, T>, Option<String>);

impl Core {
    /// Reads one step from each object, and keeps as much as all of them have got through.
    pub(super) async fn merged_versions(
        &self,
        ancestry: &[Segment],
        keys: Range<String>,
    ) -> Result<Versions<Vec<u8>>> {
        let (mut merged, mut ends) = (BTreeMap::new(), Vec::new());
        for Segment { conversation, incarnation, last } in ancestry {
            let request = Request::Versions { incarnation: *incarnation, keys: keys.clone(), at: *last };
            let (versions, next): Versions<String> =
                self.call(Peer::Conversation(conversation), &request).await?;
            for (key, value) in versions {
                merged.insert(key, STANDARD.decode(value)?);
            }
            ends.extend(next);
            cut(&mut merged, ends.iter().min());
        }
        let (own, next) = self.versions(&keys)?;
        merged.extend(own);
        let next = ends.into_iter().chain(next).min();
        cut(&mut merged, next.as_ref());
        Ok((merged, next))
    }

    /// What a fork at the entry `at` inherits of them, in base64.
    pub fn versions_for_fork(&self, keys: &Range<String>, at: u64) -> Result<Versions<String>> {
        let (versions, next) = self.versions(keys)?;
        let mut state = self.state()?;
        let documents = &state.head(self.storage(), ConversationId::ROOT)?.documents;
        let is_inherited = |key: &str| match (keys::file_in(key), keys::document_in(key)) {
            (Some((_, seq)), _) => seq <= at,
            // The fork has its own copy of the version at its entry, which may have been replaced here since.
            (_, Some((_, name, seq))) => {
                seq < at && name != Settings::NAME && documents.get(name) == Some(&true)
            }
            _ => false,
        };
        let inherited = versions.into_iter().filter(|(key, _)| is_inherited(key));
        Ok((inherited.map(|(key, value)| (key, STANDARD.encode(value))).collect(), next))
    }

    fn versions(&self, keys: &Range<String>) -> Result<Versions<Vec<u8>>> {
        let rows = self.storage().records(&keys.start..&keys.end, STEP)?;
        let read = rows.len();
        let rows = document::expanded(self.storage(), rows, STEP.bytes)?;
        let is_full =
            read == STEP.rows || rows.iter().map(|(_, value)| value.len()).sum::<usize>() >= STEP.bytes;
        let next = rows.last().filter(|_| is_full).map(|(last, _)| keys::after(last));
        Ok((rows.into_iter().collect(), next))
    }
}

fn cut(versions: &mut BTreeMap<String, Vec<u8>>, from: Option<&String>) {
    from.into_iter().for_each(|key| drop(versions.split_off(key)));
}
