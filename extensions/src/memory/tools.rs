use everturn::limits;
use everturn::prelude::*;

use super::member::{Member, Standing};
use super::store::LONGEST_TEXT;
use super::{Item, Request};

const ID_LENGTH: usize = 10;

/// Save a note for later conversations of this project: a decision, a preference or a lasting fact.
#[derive(Deserialize, JsonSchema)]
struct Remember {
    /// A few sentences that make sense on their own.
    text: String,
}

/// Remove a note from the project's memory, such as one that no longer holds.
#[derive(Deserialize, JsonSchema)]
struct Forget {
    id: String,
}

/// Read the project's memory as it is now: notes, and summaries of its other conversations.
#[derive(Deserialize, JsonSchema)]
struct Recall {
    /// Only what has one of these words.
    #[serde(default)]
    query: String,
}

pub fn all() -> [Tool; 3] {
    [
        Tool::new("remember", remember).replay_safe(),
        Tool::new("forget", forget).replay_safe(),
        Tool::new("recall", recall).read_only(),
    ]
}

async fn standing(cx: &Cx) -> Result<Standing> {
    Standing::of(cx)
        .await?
        .ok_or_else(|| Error::invalid("the project's memory is not open to this conversation"))
}

fn writer(standing: &Standing) -> Result<&Member> {
    standing.writer().ok_or_else(|| Error::invalid("this conversation may not change the project's memory"))
}

async fn remember(cx: Cx, Remember { text }: Remember) -> Result<String> {
    let standing = standing(&cx).await?;
    let (author, text) = (writer(&standing)?.author.clone(), cx.secrets().mask(text.trim()).into_owned());
    if text.is_empty() || text.len() > LONGEST_TEXT {
        return Err(Error::invalid(format!("a note must have 1 to {LONGEST_TEXT} bytes")));
    }
    // The end of a task's id is random, and is the same when the call is replayed.
    let id: String = cx.task_id().to_string().chars().rev().take(ID_LENGTH).collect();
    let (conversation, from_end_user) = (author.conversation, standing.is_end_users);
    let item = Item { id: id.clone(), conversation, from_end_user, at: cx.now(), text };
    standing.memory.ask::<()>(&standing.project, Request::AddNote { key: author.key, item }).await?;
    Ok(format!("Saved as note {id}."))
}

async fn forget(cx: Cx, Forget { id }: Forget) -> Result<String> {
    let standing = standing(&cx).await?;
    let conversation = writer(&standing)?.author.conversation.clone();
    if id.len() != ID_LENGTH || !id.chars().all(|c| c.is_ascii_hexdigit()) {
        return Err(Error::invalid(format!("a note's id is {ID_LENGTH} hexadecimal digits")));
    }
    let done = format!("The memory has no note {id} now.");
    let request = if standing.is_end_users {
        Request::RemoveOwnNote { id, conversation }
    } else {
        Request::RemoveNote(id)
    };
    standing.memory.ask::<()>(&standing.project, request).await.map(|()| done)
}

async fn recall(cx: Cx, Recall { query }: Recall) -> Result<String> {
    let standing = standing(&cx).await?;
    let query = query.chars().take(limits::NAME).collect();
    standing.recall(&cx, query, standing.memory.options.max_bytes.min(limits::TOOL_OUTPUT)).await
}
