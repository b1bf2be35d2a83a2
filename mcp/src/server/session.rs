//! A session, as calls on its conversation.
//!
//! A session takes one prompt at a time. So what a prompt cost, with its sub-agents and compactions, is how
//! much the conversation's usage grew, and it can be told again to a caller who comes back.

use everturn::model::Usage;
use everturn::{
    Conversation, ConversationId, Document, Error, ErrorCode, Input, Progress, Result, Settings, Submission,
    View,
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{NewSession, Prompt};

const ENVIRONMENT: &str = "workspace:";
/// Prompts that can still be collected.
const REMEMBERED: usize = 8;
const COME_BACK: &str = "Send the same prompt again later to collect its answer.";

#[derive(Default, Serialize, Deserialize)]
struct Session {
    open: bool,
    /// Oldest first.
    prompts: Vec<Sent>,
}

impl Document for Session {
    const NAME: &str = "mcp.session";
    const INHERITED: bool = false;
}

#[derive(Serialize, Deserialize)]
struct Sent {
    submission: String,
    /// A digest of the text, until its outcome has been handed over.
    uncollected: Option<String>,
    before: Spent,
    after: Option<Spent>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Spent {
    usd: f64,
    input: u64,
    output: u64,
}

impl From<Usage> for Spent {
    fn from(usage: Usage) -> Self {
        Self { usd: usage.cost_usd, input: usage.input_tokens, output: usage.output_tokens }
    }
}

/// A session, as `pi_list_sessions` shows it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    session_id: String,
    cwd: String,
    model: String,
    cumulative_cost_usd: f64,
    max_cost_usd: Option<f64>,
    created_at: u64,
    last_active_at: u64,
}

/// What came of a prompt.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub(super) text: String,
    cost_usd: f64,
    cumulative_cost_usd: f64,
    input_tokens: u64,
    output_tokens: u64,
    finish_reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error_message: Option<String>,
}

/// Where a prompt stands. Either way, the host waits for the submission.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    /// This submission is the prompt's. [`collect`] it.
    Taken(String),
    /// This submission is in the way. [`begin`] again.
    Behind(String),
}

/// The error for an id that names no open session.
pub fn unknown(id: &str) -> Error {
    Error::new(ErrorCode::NotFound, format!("there is no open session {id:?}"))
}

/// Creates the conversation as a session, with `extensions` besides the default ones.
pub async fn open(conversation: &Conversation, new: &NewSession, extensions: &[&str]) -> Result<()> {
    let environment = Some(format!("{ENVIRONMENT}{}", new.cwd()));
    conversation
        .commit(|tx| {
            // Left unset where the defaults will do, so that it follows the configuration.
            let extensions = tx.settings()?.extensions.clone().and_then(|defaults| {
                let lacking =
                    extensions.iter().map(|name| (*name).to_owned()).filter(|name| !defaults.contains(name));
                let lacking: Vec<_> = lacking.collect();
                (!lacking.is_empty()).then(|| [defaults, lacking].concat())
            });
            tx.configure(|settings| {
                *settings = Settings { environment, extensions, ..new.settings() };
                Ok(())
            })?;
            tx.update(|session: &mut Session| session.open = true)
        })
        .await
}

fn session_of(conversation: &Conversation) -> Result<Option<(Session, View)>> {
    if !conversation.exists()? {
        return Ok(None);
    }
    Ok(Some((conversation.document()?, conversation.view(ConversationId::ROOT)?)))
}

/// The session, if the conversation is an open one.
pub fn describe(conversation: &Conversation) -> Result<Option<Listed>> {
    Ok(session_of(conversation)?.filter(|(session, _)| session.open).map(|(_, view)| {
        let environment = view.settings.environment.unwrap_or_default();
        Listed {
            session_id: view.id,
            cwd: environment.split_once(':').map_or("/", |(_, cwd)| cwd).to_owned(),
            model: view.settings.model.unwrap_or_default(),
            cumulative_cost_usd: view.usage.cost_usd,
            max_cost_usd: view.settings.max_cost_usd,
            created_at: view.created_at,
            last_active_at: view.updated_at,
        }
    }))
}

/// Submits a prompt, unless it repeats one: by its `request_id`, or else by the text of one whose outcome
/// nobody has collected. `sign` says whose input it is.
pub async fn begin(
    conversation: &Conversation,
    prompt: Prompt,
    sign: impl FnOnce(Input) -> Input,
) -> Result<Turn> {
    let Prompt { session_id, text, request_id } = prompt;
    let (session, view) =
        session_of(conversation)?.filter(|(session, _)| session.open).ok_or_else(|| unknown(&session_id))?;
    let uncollected = Some(format!("{:016x}", xxh3_64(text.as_bytes())));
    let resent = session.prompts.last().filter(|last| last.uncollected == uncollected);
    let request_id = request_id.or_else(|| resent.map(|last| last.submission.clone()));
    let is_repeat = request_id.as_ref().is_some_and(|id| conversation.submission(id).is_ok());
    let input = sign(Input { request_id, ..Input::text(text) });
    if is_repeat {
        // This only checks that the text is the same.
        return Ok(Turn::Taken(conversation.submit(input).await?.id));
    }
    match view.submissions.first() {
        Some(ahead) if ahead.status == Progress::Waiting => {
            let message =
                format!("This prompt was not taken, as an earlier one is not done. {}", awaited(&view));
            return Err(Error::new(ErrorCode::Busy, message));
        }
        Some(ahead) => return Ok(Turn::Behind(ahead.id.clone())),
        None => {}
    }
    let before = view.usage.into();
    conversation
        .commit(|tx| {
            let submission = tx.submit(input)?.id;
            tx.update(|Session { prompts, .. }| {
                prompts.drain(..prompts.len().saturating_sub(REMEMBERED - 1));
                prompts.iter_mut().for_each(|earlier| _ = earlier.after.get_or_insert(before));
                prompts.push(Sent { submission: submission.clone(), uncollected, before, after: None });
            })?;
            Ok(Turn::Taken(submission))
        })
        .await
}

/// What has come of a prompt. Once that is final, sending the same text again is a new prompt.
pub async fn collect(conversation: &Conversation, id: &str) -> Result<Report> {
    let (submission, view) = (conversation.submission(id)?, conversation.view(ConversationId::ROOT)?);
    let (now, is_settled) = (Spent::from(view.usage), submission.is_settled());
    let note = |session: &mut Session| {
        let sent = session.prompts.iter_mut().find(|sent| sent.submission == id)?;
        if is_settled {
            (sent.uncollected, sent.after) = (None, sent.after.or(Some(now)));
        }
        Some((sent.before, sent.after.unwrap_or(now)))
    };
    let (before, after) = conversation.commit(|tx| tx.update(note)).await?.ok_or_else(|| {
        Error::new(
            ErrorCode::Conflict,
            format!("{id:?} has been used, and is not of the last {REMEMBERED} prompts"),
        )
    })?;
    let Submission { status, text, reason, message, .. } = submission;
    let (finish_reason, error_message) = match (status, reason) {
        (Progress::Done, _) => ("completed", None),
        (Progress::Unanswered, Some(ErrorCode::CostCap)) => ("cost_cap", Some(message.unwrap_or_default())),
        (Progress::Unanswered, _) => ("error", Some(message.unwrap_or_default())),
        (Progress::Waiting, _) => ("error", Some(format!("{} {COME_BACK}", awaited(&view)))),
        (Progress::Queued | Progress::Running, _) => {
            ("error", Some(format!("It is still running. {COME_BACK}")))
        }
    };
    Ok(Report {
        text: text.unwrap_or_default(),
        cost_usd: (after.usd - before.usd).max(0.0),
        cumulative_cost_usd: after.usd,
        input_tokens: after.input.saturating_sub(before.input),
        output_tokens: after.output.saturating_sub(before.output),
        finish_reason: finish_reason.to_owned(),
        error_message,
    })
}

fn awaited(view: &View) -> String {
    let approvals = view.approvals.iter().map(|approval| {
        let arguments = serde_json::to_string(&approval.arguments).unwrap_or_default();
        let path = format!("/v1/conversations/{}/approvals/{}", view.id, approval.id);
        format!("{} {} (POST {path})", approval.tool, everturn::clip(&arguments, 2000))
    });
    format!("The session waits for a person's approval of {}.", approvals.collect::<Vec<_>>().join(" and "))
}

/// Ends a session and all its work. Any other conversation is left alone.
pub async fn close(conversation: &Conversation) -> Result<()> {
    if !conversation.exists()?
        || !conversation.view(ConversationId::ROOT)?.documents.contains_key(Session::NAME)
    {
        return Ok(());
    }
    conversation.commit(|tx| tx.update(|session: &mut Session| session.open = false)).await?;
    conversation.abort().await?;
    for task in conversation.tasks()?.into_iter().filter(|task| task.background) {
        match conversation.abort_task(task.id).await {
            Err(error) if error.code != ErrorCode::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
