//! A chat with no terminal. Each line of input waits until the one before it has been answered.

use std::io::{self, Write};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::actions::Chat;
use super::follow::Happening;
use crate::exit::{Exit, Interruption};
use crate::output::harmless_json;
use crate::server::persistently;
use crate::wire::Status;
use crate::words::shell_word;

/// Nobody may be there to give up.
const RECONNECT_WITHIN: Duration = Duration::from_secs(60);

pub fn run(mut chat: Chat, happenings: &Receiver<Happening>, json: bool) -> Result<()> {
    let (interruption, mut lines) = (Interruption::watch()?, io::stdin().lines());
    loop {
        wait(&mut chat, happenings, &interruption, json)?;
        if chat.wants_to_quit {
            break;
        }
        let Some(line) = interruption.at_once(|| lines.next()) else { break };
        let line = line.context("cannot read standard input")?;
        persistently(|| chat.enter(line.trim_start_matches('\u{feff}'), "follow_up"))?;
    }
    let resume = format!("everturn resume {}", shell_word(&chat.id));
    match chat.failure {
        _ if chat.transcript.has_approvals() => {
            Err(Exit::Waiting.because(format!("it waits for an approval: {resume}")))
        }
        _ if chat.transcript.status == Status::Paused && chat.is_busy() => {
            Err(Exit::Waiting.because("it is paused"))
        }
        Some(failure) => Err(Exit::Unanswered.because(failure)),
        None => Ok(()),
    }
}

fn wait(
    chat: &mut Chat,
    happenings: &Receiver<Happening>,
    interruption: &Interruption,
    json: bool,
) -> Result<()> {
    let (mut out, mut connected_at) = (io::stdout().lock(), Instant::now());
    loop {
        for (_, text) in chat.transcript.take().into_iter().filter(|_| !json) {
            out.write_all(text.as_bytes())?;
        }
        out.flush()?;
        if interruption.has_come() {
            chat.stop()?;
            return Err(Exit::Interrupted.because("the run was stopped"));
        }
        if !chat.is_reconnecting() {
            connected_at = Instant::now();
        } else if connected_at.elapsed() > RECONNECT_WITHIN {
            return Err(Exit::Unreachable.because("the connection was lost"));
        }
        let patience = if chat.is_at_rest() { Duration::ZERO } else { Interruption::CHECK_EVERY };
        match happenings.recv_timeout(patience) {
            Ok(happening) => {
                if let (Happening::Event(_, frame), true) = (&happening, json) {
                    writeln!(out, "{}", harmless_json(frame))?;
                }
                chat.observe(happening)?;
            }
            Err(_) if chat.is_at_rest() => return Ok(()),
            Err(_) => {}
        }
    }
}
