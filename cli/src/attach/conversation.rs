//! Serves one conversation. Its jobs outlast any one connection.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use everturn::{CallResult, Id};
use everturn_attach::protocol::{Claim, FromMachine, INTERRUPTED, News, Order, ToMachine};
use serde_json::json;

use super::job::{self, Job};
use super::line::{self, Line, TICK};
use super::{Attached, Stop};
use crate::server;
use crate::words::shell_word;

const FAREWELL: Duration = Duration::from_secs(5);

struct Serving<'a> {
    attached: &'a Arc<Attached>,
    id: &'a str,
    directory: &'a str,
    claim: Claim,
    jobs: BTreeMap<Id, Job>,
    /// A conversation that is restored from a copy could ask for one of these again.
    forgotten: BTreeSet<Id>,
}

pub fn serve(
    attached: &Arc<Attached>,
    id: &str,
    directory: &str,
    take_over: bool,
    stop: &Stop,
) -> Result<()> {
    let claim = if take_over { Claim::TakeOver } else { Claim::Vacant };
    let mut serving =
        Serving { attached, id, directory, claim, jobs: BTreeMap::new(), forgotten: BTreeSet::new() };
    let path = server::conversation(id, &format!("/attach?process={}", attached.hands.process));
    line::keep(attached, &path, stop, |line| serving.talk(line, stop))
}

impl Serving<'_> {
    fn talk(&mut self, mut line: Line, stop: &Stop) -> Result<()> {
        let hands = &self.attached.hands;
        let (mut described, mut is_welcome) = (None, false);
        while !stop.is_asked() {
            let revision = Some(hands.revision());
            if described != revision {
                described = revision;
                line.send(&FromMachine::Hello {
                    machine: hands.describe(self.directory),
                    claim: self.claim,
                })?;
            }
            match line.receive(self.jobs.values().filter_map(Job::patience).min().unwrap_or(TICK))? {
                Some(ToMachine::Welcome { jobs }) => {
                    self.forget(|job| !jobs.contains(job));
                    if !is_welcome {
                        self.announce();
                    }
                    (self.claim, is_welcome) = (Claim::Resume, true);
                }
                Some(ToMachine::Refused { message }) => bail!("{}: {message}", self.id),
                Some(ToMachine::Ask { job, .. }) if self.forgotten.contains(&job) => {
                    line.send(&FromMachine::News { job, news: News::Done(CallResult::error(INTERRUPTED)) })?;
                }
                Some(ToMachine::Ask { job, order, seen }) => self.job(job, order).ask(seen),
                Some(ToMachine::Forget { job }) => self.forget(|other| *other == job),
                None => {}
            }
            for (id, job) in &mut self.jobs {
                job.answer().map_or(Ok(()), |news| line.send(&FromMachine::News { job: *id, news }))?;
            }
        }
        for (id, job) in std::mem::take(&mut self.jobs) {
            line.send(&FromMachine::News { job: id, news: News::Done(job.cut_short()) })?;
        }
        line.send(&FromMachine::Goodbye)?;
        // The Worker hangs up once that is stored, so whoever attaches next finds the place free.
        let since = Instant::now();
        while since.elapsed() < FAREWELL && line.receive::<ToMachine>(TICK).is_ok() {}
        Ok(())
    }

    fn job(&mut self, id: Id, order: Order) -> &mut Job {
        self.jobs.entry(id).or_insert_with(|| {
            let summary = job::summary(&order.work);
            self.attached.tell("job", json!({ "conversation": self.id, "summary": summary }), &summary);
            Job::start(
                self.attached,
                order,
                json!({ "everturn/conversation": self.id, "everturn/idempotencyKey": id }),
            )
        })
    }

    fn forget(&mut self, is_over: impl Fn(&Id) -> bool) {
        self.forgotten.extend(self.jobs.extract_if(.., |id, _| is_over(id)).map(|(id, _)| id));
    }

    fn announce(&self) {
        let Self { id, directory, .. } = self;
        let approval = if self.attached.hands.needs_approval {
            "Each command needs approval."
        } else {
            "Commands run WITHOUT approval."
        };
        let text = match self.claim {
            Claim::Resume => format!("Attached to {id} again."),
            _ => format!(
                "Attached {directory} to {id}. {approval}\nTalk to it with: everturn chat {}",
                shell_word(id)
            ),
        };
        self.attached.tell("attached", json!({ "conversation": id, "directory": directory }), &text);
    }
}
