//! A conversation's place in its project.

use std::rc::Rc;

use everturn::prelude::*;
use everturn::{EntryKind, PageRequest};

use super::store::Author;
use super::{Memory, Request};

/// How far back from the request that joins a project to look for the input of its run.
const RECENT_ENTRIES: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Nothing,
    Read,
    Write,
}

/// Stored before anything is sent to the project, so that deletion knows where to look. A fork has its own.
#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub project: String,
    pub author: Author,
    /// The last entry that needs no summing up. What came before joining never does.
    pub covered: u64,
    pub sent: Sent,
}

/// What the project has of the conversation.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sent {
    Nothing,
    /// Part of what follows `covered`, until there is a summary.
    Excerpt,
    Summary,
}

impl Member {
    /// An imported copy joins afresh, or deleting it would remove its original's summary.
    pub const KEY: &str = "local/memory.member";

    /// A copy that was imported under another id has the original's, and must not speak for it.
    pub fn is_of(&self, conversation: &str) -> bool {
        self.author.conversation == conversation
    }

    pub async fn leave(self, memory: &Memory) -> Result<()> {
        memory.ask(&self.project, Request::Leave(self.author)).await
    }
}

pub struct Standing {
    pub memory: Rc<Memory>,
    pub project: String,
    pub is_end_users: bool,
    access: Access,
    member: Option<Member>,
}

impl Standing {
    /// `None` if the conversation gets nothing from a project.
    pub async fn of(cx: &Cx) -> Result<Option<Self>> {
        let Some(project) = cx.settings()?.project.clone() else { return Ok(None) };
        let memory = cx.resource::<Memory>()?;
        let stored = cx.commit(|tx| {
            tx.within(ConversationId::ROOT, |tx| {
                if cx.user().is_some() && !memory.is_end_users {
                    tx.mark_as_end_users()?;
                }
                Ok((memory.is_end_users || tx.is_end_users()?, tx.note::<Member>(Member::KEY)?))
            })
        });
        let (is_end_users, member) = stored.await?;
        let member = member.filter(|member| member.is_of(cx.conversation_id()));
        let access = memory.options.access(&project, is_end_users);
        Ok((access > Access::Nothing).then_some(Self { memory, project, is_end_users, access, member }))
    }

    /// `None` unless the conversation may add to the memory.
    pub fn writer(&self) -> Option<&Member> {
        self.member.as_ref().filter(|member| self.access == Access::Write && member.project == self.project)
    }

    /// Leaves any other project first.
    pub async fn join(&self, cx: &Cx) -> Result<()> {
        if self.access != Access::Write || self.writer().is_some() {
            return Ok(());
        }
        if let Some(earlier) = self.member.clone() {
            earlier.leave(&self.memory).await?;
        }
        let recent = cx.entries(PageRequest::newest(RECENT_ENTRIES)).await?.entries;
        let input =
            recent.iter().rev().take_while(|it| matches!(it.kind, EntryKind::User | EntryKind::System));
        let member = Member {
            project: self.project.clone(),
            author: Author { conversation: cx.conversation_id().to_owned(), key: cx.idempotency_key() },
            covered: input.last().map_or_else(|| cx.last_seq(), |first| Ok(first.seq.saturating_sub(1)))?,
            sent: Sent::Nothing,
        };
        cx.commit(|tx| tx.set_note(Member::KEY, &member)).await
    }

    pub async fn recall(&self, cx: &Cx, query: String, max_bytes: usize) -> Result<String> {
        let reader = cx.conversation_id().to_owned();
        self.memory.ask(&self.project, Request::Recall { reader, query, max_bytes }).await
    }
}
