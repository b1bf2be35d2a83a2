//! Which machine has the conversation. Only that one is listened to.

use everturn::prelude::*;
use everturn::{ErrorCode, Id, Tx};
use everturn_extensions::workspace;

use crate::job::{Job, NEWS};
use crate::protocol::{Attachment, Claim, FromMachine, Machine, ToMachine};
use crate::{Link, NAME};

/// Applies a message from a process that the host has authenticated. An error that is not
/// [transient](Error::is_transient) is for the host to send as [`ToMachine::Refused`].
pub async fn receive(
    conversation: &Conversation,
    link: &dyn Link,
    process: &str,
    message: FromMachine,
) -> Result<()> {
    let attachment: Attachment = conversation.document()?;
    let is_holder = attachment.machine.as_ref().is_some_and(|holder| holder.process == process);
    match message {
        FromMachine::Hello { machine, .. } if machine.process != process => {
            Err(Error::invalid("the hello names another process"))
        }
        FromMachine::Hello { machine, claim } if is_holder || claim != Claim::Resume => {
            let other = attachment.machine.filter(|_| !is_holder && !attachment.has_left);
            if let (Some(other), Claim::Vacant) = (&other, claim) {
                check_is_restart(other, &machine, link)?;
            }
            let (fence, jobs) = (taken_over(&machine), live_jobs(conversation)?);
            conversation
                .commit(|tx| {
                    if !is_holder {
                        move_to(tx, &machine.directory)?;
                    }
                    tx.update(|stored| *stored = Attachment { machine: Some(machine), has_left: false })?;
                    jobs.iter().try_for_each(|job| tx.signal(*job, &NEWS, &None))
                })
                .await?;
            other.inspect(|other| link.send(&other.process, &ToMachine::Refused { message: fence.message }));
            // Listed again, since the machine stops whatever is left out.
            link.send(process, &ToMachine::Welcome { jobs: live_jobs(conversation)? });
            Ok(())
        }
        FromMachine::News { job, news } if is_holder => {
            conversation.commit(|tx| tx.signal(job, &NEWS, &Some(news))).await
        }
        FromMachine::Goodbye if is_holder => {
            conversation.commit(|tx| tx.update(|stored: &mut Attachment| stored.has_left = true)).await
        }
        _ => Err(attachment
            .machine
            .as_ref()
            .map_or_else(|| Error::new(ErrorCode::Gone, "the conversation has been deleted"), taken_over)),
    }
}

/// A machine that is not connected may be asleep, so only the same directory of the same host replaces it unasked.
fn check_is_restart(holder: &Machine, new: &Machine, link: &dyn Link) -> Result<()> {
    let Machine { process, host, directory, .. } = holder;
    if link.is_open(process) || (host, directory) != (&new.host, &new.directory) {
        let message = format!("{directory} on {host} is attached already; --take-over replaces it");
        return Err(Error::new(ErrorCode::Conflict, message));
    }
    Ok(())
}

fn taken_over(Machine { host, directory, .. }: &Machine) -> Error {
    Error::new(ErrorCode::Conflict, format!("{directory} on {host} has taken over"))
}

fn live_jobs(conversation: &Conversation) -> Result<Vec<Id>> {
    if !conversation.exists()? {
        return Ok(Vec::new());
    }
    Ok(conversation.tasks()?.into_iter().filter(|task| task.kind == Job::NAME).map(|task| task.id).collect())
}

fn move_to(tx: &mut Tx<'_>, directory: &str) -> Result<()> {
    let extensions = tx.settings()?.extensions.clone().map(|mut names| {
        for needed in [workspace::NAME, NAME] {
            if !names.iter().any(|name| name == needed) {
                names.push(needed.to_owned());
            }
        }
        names
    });
    tx.configure(|settings| {
        (settings.environment, settings.extensions) = (Some(format!("{NAME}:{directory}")), extensions);
        Ok(())
    })
}
