//! The `bash` tool.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use everturn::{Error, Result, ToolOutput};

use super::job::Running;
use super::lock;
use super::process::{Group, Launcher};

const LONGEST_LINE: u64 = 8 * 1024 * 1024;
const POLL: Duration = Duration::from_millis(20);
/// A process that has left the group can hold the pipe open for ever.
const DRAIN: Duration = Duration::from_secs(2);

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
