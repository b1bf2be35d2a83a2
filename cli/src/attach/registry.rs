//! The connection that belongs to no conversation: it hears of MCP sessions, and reports on MCP servers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use everturn_attach::protocol::{FromRegistry, ToRegistry};
use serde_json::json;

use super::line::{self, Line, TICK};
use super::{Attached, Options, Stop, conversation};

/// Each report costs the Worker a row, so those of a server that never stops logging grow rarer.
const REPORT_PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(30));

struct Member<'a> {
    attached: &'a Arc<Attached>,
    directories: Vec<String>,
    take_over: bool,
    sessions: BTreeMap<String, (Stop, JoinHandle<()>)>,
}

pub fn serve(attached: &Arc<Attached>, options: &Options, stop: &Stop) -> Result<()> {
    let directories = if options.mcp_sessions { attached.hands.root.spellings() } else { Vec::new() };
    let mut member =
        Member { attached, directories, take_over: options.take_over, sessions: BTreeMap::new() };
    let ended = line::keep(attached, "/v1/attach", stop, |line| member.talk(line, stop));
    member.sessions.values().for_each(|(stop, _)| stop.ask());
    member.sessions.into_values().for_each(|(_, thread)| drop(thread.join()));
    ended
}

impl Member<'_> {
    fn talk(&mut self, mut line: Line, stop: &Stop) -> Result<()> {
        let hands = &self.attached.hands;
        let (process, host, directories) =
            (hands.process.clone(), hands.host.clone(), self.directories.clone());
        line.send(&ToRegistry::Hello { process, host, directories, take_over: self.take_over })?;
        let (mut reported, mut reported_at, mut pause) = (BTreeMap::new(), Instant::now(), Duration::ZERO);
        while !stop.is_asked() {
            match line.receive(TICK)? {
                Some(FromRegistry::Welcome { sessions }) => self.welcomed(sessions),
                Some(FromRegistry::Refused { message }) => bail!(message),
                Some(FromRegistry::Opened { session, cwd }) => self.open(session, cwd),
                Some(FromRegistry::Closed { session }) => self.close(|other| *other == session),
                None => {}
            }
            if reported_at.elapsed() < pause {
                continue;
            }
            let statuses = hands.servers.iter().map(|(name, server)| (name.clone(), server.status()));
            let servers: BTreeMap<_, _> = statuses.collect();
            if servers != reported {
                let (shortest, longest) = REPORT_PAUSES;
                pause = if reported_at.elapsed() > pause * 2 { shortest } else { longest.min(pause * 5 / 4) };
                line.send(&ToRegistry::Report { servers: servers.clone() })?;
                (reported, reported_at) = (servers, Instant::now());
            }
        }
        Ok(())
    }

    fn welcomed(&mut self, sessions: BTreeMap<String, String>) {
        if let Some(directory) = self.directories.first() {
            let text = format!("Serving the MCP sessions under {directory}.");
            self.attached.tell("serving", json!({ "directory": directory }), &text);
        }
        self.close(|session| !sessions.contains_key(session));
        sessions.into_iter().for_each(|(session, cwd)| self.open(session, cwd));
        self.take_over = false;
    }

    fn open(&mut self, session: String, cwd: String) {
        let (attached, take_over) = (Arc::clone(self.attached), self.take_over);
        self.sessions.entry(session.clone()).or_insert_with(|| {
            let stop = Stop::default();
            let own = stop.clone();
            let serve = move || {
                if let Err(error) = conversation::serve(&attached, &session, &cwd, take_over, &own) {
                    let message = format!("{error:#}");
                    attached.tell(
                        "detached",
                        json!({ "conversation": session, "message": message }),
                        &message,
                    );
                }
            };
            (stop, thread::spawn(serve))
        });
    }

    fn close(&mut self, is_closed: impl Fn(&String) -> bool) {
        self.sessions.extract_if(.., |session, _| is_closed(session)).for_each(|(_, (stop, _))| stop.ask());
    }
}
