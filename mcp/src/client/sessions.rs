//! The sessions of the 2025 revisions, which a server keeps until it is told to forget them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use everturn::{Conversation, ConversationId, Cx, Error, Next, Result, Task};
use everturn_extensions::http_tool::caller_headers;
use serde::{Deserialize, Serialize};

use super::Remote;
use super::config::millis;
use super::connection::{Connection, Session, Transport};
use super::keeper::digest;

const MOST_SESSIONS: usize = 1024;
const DELETION_PATIENCE: Duration = Duration::from_secs(2);

struct Open {
    /// A conversation, and the user in it.
    owner: (String, Option<String>),
    session: Session,
    until: u64,
}

/// Open sessions, the least recently used first. A server may keep state in one, so none is shared.
#[derive(Default)]
pub struct Sessions(RefCell<VecDeque<Open>>);

impl Sessions {
    pub fn forget(&self, lost: &Session) {
        self.0.borrow_mut().retain(|open| open.session != *lost);
    }

    fn until(&self, session: &Session) -> Option<u64> {
        self.0.borrow().iter().find(|open| open.session == *session).map(|open| open.until)
    }
}

impl Remote {
    /// The caller's session, which then lasts for another call.
    pub(super) fn session_of(&self, cx: &Cx) -> Option<Session> {
        let mut sessions = self.sessions.0.borrow_mut();
        let is_own =
            |open: &Open| (&*open.owner.0, open.owner.1.as_deref()) == (cx.conversation_id(), cx.user());
        let index = sessions.iter().rposition(is_own)?;
        let used = Open { until: self.session_end(cx), ..sessions.remove(index)? };
        sessions.push_back(used);
        sessions.back().map(|open| open.session.clone())
    }

    /// Keeps a new session for the caller, and stores the duty to close it.
    pub(super) async fn keep_session(&self, cx: &Cx, session: &Session) -> Result<()> {
        let owner = (cx.conversation_id().to_owned(), cx.user().map(str::to_owned));
        let until = self.session_end(cx);
        {
            let mut sessions = self.sessions.0.borrow_mut();
            sessions.push_back(Open { owner, session: session.clone(), until });
            if sessions.len() > MOST_SESSIONS {
                sessions.pop_front();
            }
        }
        let Session { id: Some(id), version, .. } = session.clone() else { return Ok(()) };
        let name = format!("{}/{}/{}", Closing::NAME, self.name, digest(id.as_bytes()));
        let closing = Closing {
            server: self.name.clone(),
            url: digest(self.server.url.as_bytes()),
            id,
            version,
            until,
        };
        cx.commit(|tx| tx.within(ConversationId::ROOT, |tx| tx.spawn_background(&name, closing).map(drop)))
            .await
    }

    fn session_end(&self, cx: &Cx) -> u64 {
        cx.now() + millis(self.server.session_seconds.max(self.server.timeout_seconds))
    }
}

/// The configured servers, as a resource.
pub struct Remotes(pub Vec<Rc<Remote>>);

/// Closes a session once it is idle. It is a task because the process that opened the session may be gone by then.
#[derive(Serialize, Deserialize)]
pub struct Closing {
    server: String,
    /// A digest of the server's URL. Another server is not told the id.
    url: String,
    id: String,
    version: Option<String>,
    until: u64,
}

impl Task for Closing {
    const NAME: &str = "mcp.session";
    type Output = ();

    async fn run(mut self, cx: Cx) -> Result<Next<Self>> {
        let Some(remote) = self.remote(&cx) else { return Ok(Next::done(())) };
        self.until = remote.sessions.until(&self.session()).unwrap_or(self.until);
        if cx.now() < self.until {
            return Ok(Next::sleep_until(self.until, self));
        }
        self.close(&remote, &cx).await.map(Next::done)
    }

    async fn clean_up(self, cx: Cx, _: Error) -> Result<()> {
        let Some(remote) = self.remote(&cx) else { return Ok(()) };
        self.close(&remote, &cx).await
    }
}

/// Deleting a conversation erases its tasks, so these are ended first. Nothing here may stop the deletion.
pub async fn close_all(conversation: Conversation) -> Result<()> {
    let mut tasks = conversation.tasks().unwrap_or_default();
    tasks.retain(|task| task.kind == Closing::NAME);
    for task in &tasks {
        let _ = conversation.abort_task(task.id).await;
    }
    if !tasks.is_empty() {
        conversation.cleaned_up(DELETION_PATIENCE).await;
    }
    Ok(())
}

impl Closing {
    fn remote(&self, cx: &Cx) -> Option<Rc<Remote>> {
        let is_it = |it: &&Rc<Remote>| it.name == self.server && digest(it.server.url.as_bytes()) == self.url;
        cx.resource::<Remotes>().ok()?.0.iter().find(is_it).cloned()
    }

    fn session(&self) -> Session {
        Session {
            transport: Transport::StreamableHttp,
            version: self.version.clone(),
            id: Some(self.id.clone()),
        }
    }

    /// It is tried once, since a server may refuse to close sessions and is free to expire them.
    async fn close(&self, remote: &Remote, cx: &Cx) -> Result<()> {
        remote.sessions.forget(&self.session());
        let mut connection =
            Connection::new(&remote.server, self.session(), cx.http(), Rc::clone(&remote.runtime));
        connection.headers.extend(caller_headers(cx)?);
        connection.close_session().await;
        Ok(())
    }
}
