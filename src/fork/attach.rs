//! Creating a fork: both sides of it.

use super::{Bequest, Documents, Release, Request};
use crate::core::Core;
use crate::state::{Life, Segment, document, keys};
use crate::{ConversationId, Document, Error, ErrorCode, Id, Peer, Result, Settings, Task, Tx, limits};

/// A fork that has not attached by then is taken to have been cut off, and undoes itself.
const ATTACH_WITHIN_MS: u64 = 60_000;

impl Core {
    /// Makes this conversation a fork. Asking for the same fork again changes nothing.
    pub async fn attach(
        self: &std::rc::Rc<Self>,
        parent: &str,
        at: Option<u64>,
        own: Settings,
        current_settings: bool,
        also: &dyn Fn(&mut Tx<'_>) -> Result<()>,
    ) -> Result<()> {
        self.check_settings(&Settings::default(), &Settings { max_cost_usd: None, ..own.clone() })?;
        let Some(fork) = self.commit(|tx| tx.begin_attaching(parent, at))? else {
            return self.storage().flush().await;
        };
        // The pin must not exist before the record that will take it back.
        self.storage().flush().await?;
        let attached = async {
            let mut bequest: Bequest =
                self.call(Peer::Conversation(parent), &Request::Pin { fork, at, current_settings }).await?;
            let at = bequest.ancestry.last().map_or(0, |segment| segment.last);
            if let (None, Some(owner)) = (&bequest.documents, bequest.ancestry.last()) {
                let request = Request::Documents { incarnation: owner.incarnation, at };
                bequest.documents = Some(self.call(Peer::Conversation(&owner.conversation), &request).await?);
            }
            self.commit(|tx| {
                tx.finish_attaching(fork, bequest, own)
                    .and_then(|()| if tx.is_new { also(tx) } else { Ok(()) })
            })
        };
        let attached = attached.await;
        let is_stuck = self
            .state()?
            .root
            .as_ref()
            .is_some_and(|root| root.incarnation == fork && root.life == Life::Attaching);
        // After a passing fault the caller may ask again, so the half-made fork is left for that or for its timer.
        if is_stuck && attached.as_ref().is_err_and(|error| !error.is_transient()) {
            self.delete().await?;
        }
        attached?;
        self.storage().flush().await
    }
}

impl Tx<'_> {
    /// Returns the fork's incarnation, or `None` if it is complete already.
    fn begin_attaching(&mut self, parent: &str, at: Option<u64>) -> Result<Option<Id>> {
        if parent == self.core.id {
            return Err(Error::invalid("a fork needs an id of its own"));
        }
        let is_same = |root: &crate::state::Root| root.parent.as_deref() == Some(parent);
        match &self.state.root {
            None => self.ensure_root()?,
            Some(root) if root.life == Life::Attaching && is_same(root) => {}
            Some(root)
                if root.life == Life::Live && is_same(root) && at.is_none_or(|at| at == root.forked_at()) =>
            {
                return Ok(None);
            }
            Some(_) => {
                return Err(Error::new(ErrorCode::Conflict, format!("the id {:?} is in use", self.core.id)));
            }
        }
        self.spawn_housekeeping(&Release::default(), self.now + ATTACH_WITHIN_MS)?;
        let root = self.root_mut()?;
        (root.life, root.parent) = (Life::Attaching, Some(parent.to_owned()));
        Ok(Some(root.incarnation))
    }

    fn finish_attaching(&mut self, fork: Id, bequest: Bequest, own: Settings) -> Result<()> {
        match self.state.root.as_ref().filter(|root| root.incarnation == fork).map(|root| root.life) {
            Some(Life::Attaching) => {}
            Some(Life::Live) => return Ok(()),
            _ => return Err(was_deleted()),
        }
        self.task_named(Release::NAME).into_iter().for_each(|undo| self.discard(undo));
        self.is_new = true;
        let root = self.root_mut()?;
        (root.life, root.ancestry, root.is_end_users) = (Life::Live, bequest.ancestry, bequest.is_end_users);
        let (at, now) = (root.forked_at(), self.now);
        let head = self.head_mut()?;
        (head.last_seq, head.updated_at) = (at, now);
        for (name, value) in bequest.documents.unwrap_or_default() {
            self.set_document(&name, true, value)?;
        }
        // What is inherited is taken as it is, even if it names something that is no longer installed.
        self.set_settings(bequest.settings)?;
        self.configure(|settings| {
            *settings = own.or(settings);
            Ok(())
        })
    }

    pub(super) fn pin(&mut self, fork: Id, at: Option<u64>, current_settings: bool) -> Result<Bequest> {
        if self.storage().record(&keys::of(keys::UNPINNED, fork))?.is_some() {
            return Err(was_deleted());
        }
        let key = keys::of(keys::PINS, fork);
        let (last_seq, pinned) = (self.head()?.last_seq, self.get::<u64>(&key)?);
        let root = self.state.live_root()?;
        // Asked again, "the newest entry" is the one it was the first time.
        let (at, forked_at) = (at.or(pinned).unwrap_or(last_seq), root.forked_at());
        if at > last_seq {
            return Err(Error::invalid(format!("there is no entry {at} to fork at: the last is {last_seq}")));
        }
        let own =
            Segment { conversation: self.core.id.clone(), incarnation: root.incarnation, last: last_seq };
        let (mut ancestry, mut first) = (Vec::new(), 1);
        for segment in root.ancestry.iter().chain([&own]) {
            let last = segment.last.min(at);
            if first <= last {
                ancestry.push(Segment { last, ..segment.clone() });
            }
            first = segment.last + 1;
        }
        limits::check("the depth of forks", ancestry.len(), limits::FORK_DEPTH)?;

        self.put(key, &pinned.unwrap_or(at).max(at))?;
        // Settings come from this conversation even for an inherited entry, so a fork cannot undo its narrowing.
        let settings_at = if current_settings { last_seq } else { at.max(forked_at) };
        let settings = document::stored(self.storage(), ConversationId::ROOT, Settings::NAME, settings_at)?;
        let documents = (at >= forked_at).then(|| self.inheritable_documents(at)).transpose()?;
        Ok(Bequest {
            ancestry,
            settings: document::typed(settings)?,
            documents,
            is_end_users: self.is_end_users()?,
        })
    }

    pub(super) fn inheritable_documents(&mut self, at: u64) -> Result<Documents> {
        let storage = self.storage();
        let names =
            self.head()?.documents.iter().filter(|(name, inherited)| **inherited && *name != Settings::NAME);
        names
            .map(|(name, _)| Ok((name.clone(), document::stored(storage, ConversationId::ROOT, name, at)?)))
            .collect()
    }
}

fn was_deleted() -> Error {
    Error::new(ErrorCode::Conflict, "the fork was deleted while it was being created")
}
