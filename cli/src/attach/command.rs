//! The `bash` tool.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use everturn::{Error, Result, ToolOutput, limits};
use everturn_attach::protocol::News;

use super::job::Running;
use super::lock;
use super::process::{Group, Launcher};

/// Under the harness's own limit, which would cut the text a second time.
const KEPT: usize = limits::TOOL_OUTPUT - 1024;
/// A failure's cause is usually at the end, so most of what is kept is from there.
const HEAD: usize = KEPT / 4;
const MOST_NEWS: usize = 4 * 1024;
const LONGEST_LINE: u64 = 8 * 1024 * 1024;
const POLL: Duration = Duration::from_millis(20);
/// A process that has left the group can hold the pipe open for ever.
const DRAIN: Duration = Duration::from_secs(2);

/// The start and the end of a command's output.
#[derive(Default)]
pub struct Transcript {
    head: String,
    tail: String,
    total: u64,
}

fn last(text: &str, bytes: usize) -> &str {
    text.get(text.ceil_char_boundary(text.len().saturating_sub(bytes))..).unwrap_or_default()
}

impl Transcript {
    fn push(&mut self, text: &str) {
        let room = if self.tail.is_empty() { HEAD - self.head.len() } else { 0 };
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.head += head;
        self.tail += tail;
        self.total += text.len() as u64;
        if self.tail.len() > 2 * KEPT {
            self.tail = last(&self.tail, KEPT).to_owned();
        }
    }

    pub fn text(&self) -> String {
        let (head, tail) = (&self.head, last(&self.tail, KEPT - self.head.len()));
        match self.total - (head.len() + tail.len()) as u64 {
            0 => format!("{head}{tail}"),
            missing => format!("{head}\n[{missing} bytes left out: the output was too long]\n{tail}"),
        }
    }

    pub fn since(&self, seen: u64) -> Option<News> {
        let unseen = usize::try_from(self.total.saturating_sub(seen)).unwrap_or(usize::MAX);
        let gap = if unseen > MOST_NEWS { "[…]\n" } else { "" };
        let text = || format!("{gap}{}", last(&self.text(), unseen.min(MOST_NEWS)));
        (unseen > 0).then(|| News::Output { text: text(), seen: self.total })
    }
}

/// Whole lines are passed on, so that neither a character nor a secret is cut in two.
pub fn each_line(source: impl Read, mut take: impl FnMut(&[u8])) {
    let (mut source, mut line) = (BufReader::new(source), Vec::new());
    while source.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        take(&line);
        line.clear();
    }
}

pub fn run(
    launcher: &Launcher,
    directory: &Path,
    script: &str,
    timeout: Duration,
    running: &Running,
) -> Result<ToolOutput> {
    let start = || {
        let (output, input) = io::pipe()?;
        let mut command = launcher.command("bash");
        command.arg("-c").arg(script).current_dir(directory).env("GIT_TERMINAL_PROMPT", "0");
        command.stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input);
        let (is_reading, drained) = mpsc::channel::<()>();
        let (launcher, transcript) = (launcher.clone(), Arc::clone(&running.transcript));
        thread::Builder::new().spawn(move || {
            each_line(output, |line| {
                let mut text = String::from_utf8_lossy(line).into_owned();
                launcher.mask(&mut text);
                lock(&transcript).push(&text);
            });
            drop(is_reading);
        })?;
        io::Result::Ok((Group::start(command)?, drained))
    };
    let (mut group, drained) = start().map_err(|error| {
        Error::failed(format!("bash could not be started in {}: {error}", directory.display()))
    })?;
    let started = Instant::now();
    let failure = loop {
        match group.child.try_wait().map_err(Error::failed)? {
            Some(status) if status.success() => break None,
            Some(status) => {
                break Some(
                    status
                        .code()
                        .map_or_else(|| format!("Ended by {status}"), |code| format!("Exit code {code}")),
                );
            }
            None if running.stop.is_asked() => break Some("Stopped".to_owned()),
            None if started.elapsed() > timeout => {
                break Some(format!("Killed after {} s", timeout.as_secs()));
            }
            None => thread::sleep(POLL.min(started.elapsed() / 4)),
        }
    };
    drop(group);
    let _ = drained.recv_timeout(DRAIN);
    let text = lock(&running.transcript).text();
    Ok(match failure {
        Some(failure) => {
            ToolOutput::error(format!("{}\n[{failure}.]", text.trim_end()).trim_start_matches('\n'))
        }
        None if text.trim().is_empty() => ToolOutput::text("[It succeeded, with no output.]"),
        None => ToolOutput::text(text),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_both_ends_and_counts_the_rest() {
        for (piece, count) in [("三\n", 10), ("三\n", 100_000), (&*"三".repeat(50_000), 3)] {
            let mut transcript = Transcript::default();
            (0..count).for_each(|_| transcript.push(piece));
            let (text, whole) = (transcript.text(), piece.repeat(count));
            let Some((head, rest)) = text.split_once("\n[") else {
                assert_eq!(text, whole);
                continue;
            };
            let (missing, tail) = rest.split_once(" bytes left out: the output was too long]\n").unwrap();
            assert!(whole.starts_with(head) && whole.ends_with(tail) && text.len() < limits::TOOL_OUTPUT);
            assert_eq!(head.len() + missing.parse::<usize>().unwrap() + tail.len(), whole.len());
        }
    }
}
