//! `everturn ask`.

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::Session;
use crate::exit::{Exit, Interruption};
use crate::output::{Progress, remark, say, say_json};
use crate::server::{Server, conversation, escaped, persistently};
use crate::settings::{Settings, new_id, random_name};
use crate::wire::{Status, Submission, View};
use crate::words::shell_word;

/// The Worker's limit on a message.
const MOST_INPUT: usize = 2 * 1024 * 1024;

#[derive(clap::Args)]
pub struct Options {
    /// The question. What is piped in follows it
    question: Vec<String>,
    /// The conversation, which is created if need be [default: a new one]
    #[arg(short, long, value_name = "ID")]
    conversation: Option<String>,
    /// Asking again with the same one gives the same answer, and runs nothing
    #[arg(long, value_name = "ID", requires = "conversation")]
    request_id: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(Session { server, json }: &Session, options: Options) -> Result<()> {
    let parts = [options.question.join(" "), piped_text()?];
    let content = parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n\n");
    if content.is_empty() {
        return Err(Exit::Usage.because("give a question, or pipe one in"));
    }
    // Asked even if it is not needed, so that a Worker which is not there is reported at once.
    let id = options.conversation.unwrap_or(new_id(server)?);
    options.settings.apply(server, &id)?;
    let interruption = Interruption::watch()?;
    let message =
        json!({ "content": content, "request_id": options.request_id.unwrap_or_else(|| random_name(20)) });
    let accepted = persistently(|| server.post(&conversation(&id, "/messages"), &message))?;
    let mut answer = outcome(server, &id, accepted, &interruption)?;

    let submission: Submission = serde_json::from_value(answer.clone())?;
    if *json {
        answer.as_object_mut().map(|fields| fields.insert("conversation".to_owned(), id.clone().into()));
        say_json(&answer)?;
    } else if let Some(text) = &submission.text {
        say(text.trim_end_matches('\n'))?;
    }
    if submission.stop.as_deref() == Some("length") {
        remark("warning: the model ran out of output, so the answer is cut short");
    }
    let resume = format!("everturn resume {}", shell_word(&id));
    match &*submission.status {
        "done" => Ok(()),
        "unanswered" => {
            Err(Exit::Unanswered.because(submission.message.or(submission.reason).unwrap_or_default()))
        }
        "waiting" => Err(Exit::Waiting.because(format!("it waits for an approval: {resume}"))),
        _ => {
            Err(Exit::Waiting
                .because(format!("the question is queued behind a pause or an approval: {resume}")))
        }
    }
}

fn piped_text() -> Result<String> {
    let mut bytes = Vec::new();
    if !io::stdin().is_terminal() {
        io::stdin()
            .take(MOST_INPUT as u64 + 1)
            .read_to_end(&mut bytes)
            .context("cannot read standard input")?;
    }
    if bytes.len() > MOST_INPUT {
        bail!("standard input is over the limit of {MOST_INPUT} bytes");
    }
    let text = String::from_utf8(bytes).context("standard input is not UTF-8 text")?;
    Ok(text.trim_start_matches('\u{feff}').trim_end().to_owned())
}

/// The submission, once it has settled or cannot go on without a person.
fn outcome(server: &Server, id: &str, accepted: Value, interruption: &Interruption) -> Result<Value> {
    let submission: Submission = serde_json::from_value(accepted.clone())?;
    if submission.status == "queued" {
        let view: View = persistently(|| server.get(&conversation(id, "")))?;
        if view.status == Status::Paused || !view.approvals.is_empty() {
            return Ok(accepted);
        }
    }
    let path = conversation(id, &format!("/submissions/{}?wait=true", escaped(&submission.id)));
    let ((sender, answers), waiter) = (mpsc::channel(), server.clone());
    thread::spawn(move || sender.send(waiter.wait_for(&path)));
    let (started, mut progress) = (Instant::now(), Progress::new());
    while !interruption.has_come() {
        match answers.recv_timeout(Interruption::CHECK_EVERY) {
            Ok(answer) => {
                return answer.with_context(|| format!("the question was sent to {}", shell_word(id)));
            }
            Err(_) => progress.show(|| format!("Waiting for the answer, {}s", started.elapsed().as_secs())),
        }
    }
    server.post::<Value>(&conversation(id, "/abort"), &json!({}))?;
    Err(Exit::Interrupted.because("the run was stopped"))
}
