//! What a chat's requests do to its conversation.

use everturn::{
    Answer, Block, Conversation, ConversationId, Entry, EntryKind, Error, ErrorCode, Id, Input, Progress,
    Result, Status, Submission, View,
};
use everturn_extensions::client_tool::{self, Calls};
use serde::{Deserialize, Serialize};

use super::history::Walk;
use super::ids;
use super::parts::{Ask, Question};
use super::upload::{Intent, Message, Request};
use crate::access::{Caller, Right};

/// Where to find a submission's answer.
#[derive(Serialize, Deserialize)]
pub struct Turn {
    pub submission: String,
    /// The answer comes after this entry.
    pub after: u64,
    /// That entry opened the turn. Otherwise the one that does is yet to come.
    pub has_begun: bool,
}

/// A submission as it stands, and what its run needs from the client.
#[derive(Serialize, Deserialize)]
pub struct Standing {
    pub submission: Submission,
    pub asks: Vec<Ask>,
    pub last_seq: u64,
}

/// Applies an upload. Calls must not overlap, or a repeated one could run twice.
pub async fn send(
    conversation: &Conversation,
    caller: &Caller,
    request: Request,
    nonce: u64,
) -> Result<Turn> {
    let Request { intent, approvals, results } = request;
    // Whatever has been answered or has lapsed since is passed over. The stream says how it went.
    for Ask { question, .. } in
        found(conversation.overview())?.map_or(Ok(Vec::new()), |view| open(conversation, &view))?
    {
        let given = match question {
            Question::Approval(id) => {
                let Some((_, approved, reason)) = approvals.iter().find(|given| given.0 == id) else {
                    continue;
                };
                let answer = Answer { approved: *approved, reason: reason.clone(), by: Some(caller.name()) };
                conversation.decide(id, &answer).await
            }
            Question::Result(task) => {
                let Some((_, outcome)) = results.iter().find(|given| given.0 == task) else { continue };
                let value = serde_json::value::to_raw_value(outcome)?;
                conversation.signal(task, client_tool::RESULT.name(), &value, None).await
            }
        };
        found(given)?;
    }
    let sender = Sender { conversation, caller, nonce };
    let submission = match intent {
        Intent::Say(message) => sender.submit(message.id, message.content).await?,
        Intent::Edit(message) => sender.redo(message, true).await?,
        Intent::Regenerate(message) => sender.redo(message, false).await?,
        Intent::Continue(submission) => submission,
    };
    let submission = standing(conversation, caller, &submission).await?.submission;
    locate(conversation, submission).await
}

/// The turn that is being answered, or is next to be.
pub async fn current(conversation: &Conversation) -> Result<Option<Turn>> {
    let open = view(conversation)?.map(|view| view.submissions).unwrap_or_default();
    // Of the messages that steer one run, the answer follows the last.
    match open.iter().rfind(|submission| submission.status != Progress::Queued).or(open.first()) {
        Some(submission) => locate(conversation, submission.clone()).await.map(Some),
        None => Ok(None),
    }
}

/// If the submission is queued behind a run that waits for the client, stops that run: whoever sends a new
/// message is not going to answer it.
pub async fn standing(conversation: &Conversation, caller: &Caller, id: &str) -> Result<Standing> {
    let mut submission = conversation.submission(id)?;
    // Only whether it has content matters from here on, and that may be large.
    submission.content = Vec::from_iter(submission.content.first().map(|_| Block::text("")));
    let view = conversation.overview()?;
    let mut asks = asks(conversation, &view)?;
    if submission.status == Progress::Queued && !asks.is_empty() {
        asks.clear();
        if caller.has(Right::Write) {
            for task in foreground(conversation)? {
                found(conversation.abort_task(task).await)?;
            }
        }
    }
    Ok(Standing { submission, asks, last_seq: view.last_seq })
}

/// `None` for a chat that has not begun.
pub fn view(conversation: &Conversation) -> Result<Option<View>> {
    found(conversation.view(ConversationId::ROOT))
}

/// What the run needs from the client, once it has nothing else to do.
pub fn asks(conversation: &Conversation, view: &View) -> Result<Vec<Ask>> {
    if view.status == Status::Waiting { open(conversation, view) } else { Ok(Vec::new()) }
}

fn open(conversation: &Conversation, view: &View) -> Result<Vec<Ask>> {
    let holds_up_run = view.submissions.iter().any(|submission| submission.status == Progress::Waiting);
    let approvals = view.approvals.iter().filter(|_| holds_up_run).cloned().map(|approval| Ask {
        question: Question::Approval(approval.id),
        call_id: approval.call_id,
        tool: approval.tool,
        arguments: approval.arguments,
    });
    let calls = conversation.document::<Calls>()?.0.into_iter().map(|(task, call)| Ask {
        question: Question::Result(task),
        call_id: call.call_id,
        tool: call.tool,
        arguments: call.arguments,
    });
    Ok(approvals.chain(calls).collect())
}

async fn locate(conversation: &Conversation, submission: Submission) -> Result<Turn> {
    let Submission { id, status, content, .. } = submission;
    // Stop leaves a submission its content if it kept that from the history.
    if status == Progress::Queued || !content.is_empty() {
        let after = conversation.overview()?.last_seq;
        return Ok(Turn { submission: id, after, has_begun: false });
    }
    let opening = Walk::new(conversation, None).opening(|submission, _| submission == id).await?;
    let replaced =
        || Error::new(ErrorCode::Conflict, "that message has been replaced: load the history again");
    Ok(Turn { after: opening.ok_or_else(replaced)?.seq, submission: id, has_begun: true })
}

struct Sender<'a> {
    conversation: &'a Conversation,
    caller: &'a Caller,
    nonce: u64,
}

impl Sender<'_> {
    async fn submit(&self, id: String, content: Vec<Block>) -> Result<String> {
        let input = Input { request_id: Some(id), content, ..Input::default() };
        Ok(self.conversation.submit(self.caller.sign(input)).await?.id)
    }

    /// Returns the submission that answers the message, which is an earlier one if this repeats a request.
    async fn redo(&self, message: Message, is_edit: bool) -> Result<String> {
        let Self { conversation, caller, nonce } = *self;
        let Message { id, content } = message;
        let Some(view) = view(conversation)? else { return self.submit(id, content).await };
        let is_known = found(conversation.submission(&id))?.is_some();
        let is_its = |submission: &str| ids::message_of(submission) == id;

        let is_under_way = |open: &&Submission| match (is_edit, open.status) {
            (true, _) => is_same(&open.content, &content),
            (false, Progress::Queued) => true,
            (false, _) => open.id != id && view.status != Status::Waiting,
        };
        if let Some(open) = view.submissions.iter().filter(|open| is_its(&open.id)).rfind(is_under_way) {
            return Ok(open.id.clone());
        }
        let is_message =
            |submission: &str, entry: &Entry| entry.kind == EntryKind::User && is_its(submission);
        // A fork does not know the submissions of the entries that it inherited.
        let stored = match is_known || view.parent.is_some() {
            true => Walk::new(conversation, None).opening(is_message).await?,
            false => None,
        };
        let again = ids::redo(&id, nonce);
        let Some(stored) = stored else {
            return self.submit(if is_known { again } else { id }, content).await;
        };
        if is_edit && is_known && is_same(&stored.content, &content) {
            let newest = Walk::new(conversation, None).opening(|_, _| true).await?;
            if let Some(submission) =
                newest.and_then(|entry| entry.submission).filter(|newest| is_its(newest))
            {
                return Ok(submission);
            }
        }

        let (rewind_to, content) =
            if is_edit { (stored.seq.saturating_sub(1), content) } else { (stored.seq, Vec::new()) };
        if is_edit && content.is_empty() {
            return Err(Error::invalid("content is empty"));
        }
        let input =
            Input { request_id: Some(again), content, rewind_to: Some(rewind_to), ..Input::default() };
        // The rewind would hide the running answer. In one commit, input that is refused stops nothing.
        let running = foreground(conversation)?;
        let replace = |tx: &mut everturn::Tx<'_>| {
            running.into_iter().for_each(|task| tx.abort(task));
            tx.submit(caller.sign(input))
        };
        Ok(conversation.commit(replace).await?.id)
    }
}

/// Aborting these ends the run, and unlike Stop leaves the queue alone.
fn foreground(conversation: &Conversation) -> Result<Vec<Id>> {
    let tasks = conversation.tasks()?.into_iter();
    Ok(tasks.filter(|task| !task.background && task.owner.is_none()).map(|task| task.id).collect())
}

/// An image's media type is corrected when it is stored.
fn is_same(stored: &[Block], sent: &[Block]) -> bool {
    let same = |pair: (&Block, &Block)| match pair {
        (Block::Image(stored), Block::Image(sent)) => stored.data == sent.data,
        (stored, sent) => stored == sent,
    };
    !sent.is_empty() && stored.len() == sent.len() && stored.iter().zip(sent).all(same)
}

fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code == ErrorCode::NotFound => Ok(None),
        result => result.map(Some),
    }
}
