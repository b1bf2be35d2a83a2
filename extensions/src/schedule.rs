//! `schedule`: sends the conversation a prompt later, once or by a cron pattern.

use std::collections::BTreeMap;

use croner::parser::{CronParser, Seconds, Year};
use everturn::prelude::*;
use everturn::{ErrorCode, Id, Submission, Tx, limits};
use jiff::Timestamp;
use jiff::civil::DateTime;

use crate::time::{describe, zoned};

/// The daily budget that scheduled runs draw on, unless the user who made them has one.
pub const BUDGET: &str = "schedules";
pub(crate) const TOOLS: [&str; 3] = ["schedule", "cancel_schedule", "list_schedules"];
const MOST_SCHEDULES: usize = 50;
const MOST_PROMPT_BYTES: usize = 16 * 1024;
const MOST_NAME_BYTES: usize = 100;

/// Have a prompt sent to you later. Give exactly one of in_seconds, at and cron.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// A short name. It replaces any schedule of the same name.
    pub name: String,
    /// The message that you will get.
    pub prompt: String,
    /// Once, after this many seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_seconds: Option<u32>,
    /// Once, at a time such as "2030-05-01T09:00".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    /// Again and again, by five fields such as "0 9 * * MON-FRI".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    /// The IANA time zone of at or cron. The default is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
}

/// The document that lists a conversation's schedules by name. A fork starts with none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedules(pub BTreeMap<String, Listing>);

impl Document for Schedules {
    const NAME: &str = "schedules";
    const INHERITED: bool = false;
}

/// A schedule in force.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// As it was given.
    pub schedule: Schedule,
    /// When it first fires, in milliseconds since 1970.
    pub first_at: u64,
    /// The task that fires it.
    pub task: Id,
}

/// Cancel a schedule.
#[derive(Deserialize, JsonSchema)]
struct Cancel {
    name: String,
}

/// List your schedules.
#[derive(Deserialize, JsonSchema)]
struct List {}

/// The `schedule` extension, with the tools `schedule`, `cancel_schedule` and `list_schedules`.
pub fn extension() -> Extension {
    let schedule = async |cx: Cx, schedule: Schedule| {
        let first = zoned(schedule.first_time(cx.now())?, schedule.time_zone.as_deref())?;
        cx.on_commit(|tx| set(tx, schedule));
        Ok(format!("Scheduled. It first fires at {}.", describe(&first)))
    };
    let cancel_schedule = async |cx: Cx, args: Cancel| {
        cx.document::<Schedules>()?.0.get(&args.name).ok_or_else(|| unknown(&args.name))?;
        cx.on_commit(move |tx| cancel(tx, &args.name));
        Ok("Cancelled.")
    };
    let list = async |cx: Cx, _: List| {
        Ok(cx.document::<Schedules>()?.0.into_values().map(|listing| listing.schedule).collect::<Vec<_>>())
    };
    let [schedule_name, cancel_name, list_name] = TOOLS;
    Extension::new("schedule")
        .tool(Tool::new(schedule_name, schedule).replay_safe())
        .tool(Tool::new(cancel_name, cancel_schedule).replay_safe())
        .tool(Tool::new(list_name, list).read_only())
        .task::<Timer>()
}

/// Starts a schedule, replacing any of the same name. The extension must be installed.
pub fn set(tx: &mut Tx<'_>, schedule: Schedule) -> Result<()> {
    let first_at = schedule.first_time(tx.now())?;
    let existing = tx.document::<Schedules>()?.0;
    if existing.len() >= MOST_SCHEDULES && !existing.contains_key(&schedule.name) {
        return Err(Error::new(
            ErrorCode::TooLarge,
            format!("a conversation may have at most {MOST_SCHEDULES} schedules"),
        ));
    }
    let timer = Timer { schedule: schedule.clone(), phase: Phase::Sleep(first_at), answer: None };
    let task = tx.spawn_background(&format!("schedule:{}", schedule.name), timer)?.id();
    tx.update(|schedules: &mut Schedules| {
        drop(schedules.0.insert(schedule.name.clone(), Listing { schedule, first_at, task }))
    })
}

/// Ends a schedule. A run that it has started carries on.
pub fn cancel(tx: &mut Tx<'_>, name: &str) -> Result<()> {
    let listing =
        tx.update(|schedules: &mut Schedules| schedules.0.remove(name))?.ok_or_else(|| unknown(name))?;
    tx.abort(listing.task);
    Ok(())
}

fn unknown(name: &str) -> Error {
    Error::new(ErrorCode::NotFound, format!("there is no schedule {name:?}"))
}

impl Schedule {
    fn first_time(&self, now: u64) -> Result<u64> {
        if self.name.trim().is_empty()
            || self.name.len() > MOST_NAME_BYTES
            || self.name.contains(char::is_control)
        {
            return Err(Error::invalid(format!("name must be one line of 1 to {MOST_NAME_BYTES} bytes")));
        }
        if self.prompt.trim().is_empty() {
            return Err(Error::invalid("prompt is empty"));
        }
        limits::check("the size of a schedule's prompt", self.prompt.len(), MOST_PROMPT_BYTES)?;
        let zone = zoned(now, self.time_zone.as_deref())?.time_zone().clone();
        match (self.in_seconds, &self.at, &self.cron) {
            (Some(seconds), None, None) => Ok(now + u64::from(seconds) * 1000),
            (None, Some(at), None) => {
                let time = at
                    .parse::<Timestamp>()
                    .or_else(|_| Ok(at.parse::<DateTime>()?.to_zoned_datetime(zone)?.timestamp()));
                let time = time
                    .map_err(|error: Error| Error::invalid(format!("at is not a date and time: {error}")))?;
                let future = u64::try_from(time.as_millisecond()).ok().filter(|at| *at >= now);
                future.ok_or_else(|| Error::invalid(format!("{at} is in the past")))
            }
            (None, None, Some(cron)) => self.next_match(cron, now),
            _ => Err(Error::invalid("give exactly one of in_seconds, at and cron")),
        }
    }

    fn next_match(&self, cron: &str, after: u64) -> Result<u64> {
        let bad = |error| Error::invalid(format!("the cron pattern {cron:?} cannot be used: {error}"));
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let after = zoned(after - after % 1000, self.time_zone.as_deref())?;
        let next = parser.parse(cron).map_err(bad)?.find_next_occurrence(&after, false).map_err(bad)?;
        Ok(u64::try_from(next.timestamp().as_millisecond())?)
    }
}

#[derive(Serialize, Deserialize)]
struct Timer {
    schedule: Schedule,
    phase: Phase,
    /// What it last waited for.
    #[serde(default)]
    answer: Option<Signal<Submission>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    Sleep(u64),
    Fire,
    /// The run has ended. Times that passed meanwhile are skipped, so runs never pile up.
    Answered,
}

impl Task for Timer {
    const NAME: &str = "schedule.timer";
    const RESTART_LIMIT: u32 = 100;
    type Output = ();

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        let budget = (!cx.has_users_budget()).then_some(BUDGET);
        let at = match (&self.phase, &self.schedule.cron) {
            (Phase::Sleep(at), _) => *at,
            (Phase::Answered, Some(_)) if self.ran_out_of_money(&cx)? => self.after_renewal(&cx)?,
            (Phase::Answered, Some(cron)) => self.schedule.next_match(cron, cx.now())?,
            // It has only one chance. One that repeats fires and fails, which shows why it then sleeps.
            (_, None) if cx.is_budget_spent(budget).await? => self.after_renewal(&cx)?,
            _ => return Ok(self.fire(&cx, budget)),
        };
        Ok(Next::sleep_until(at, Self { phase: Phase::Fire, ..self }))
    }

    async fn clean_up(self, cx: Cx, _: Error) -> Result<()> {
        self.unlist(&cx);
        Ok(())
    }
}

impl Timer {
    fn ran_out_of_money(&self, cx: &Cx) -> Result<bool> {
        let last = self.answer.as_ref().map(|answer| cx.signal(answer)).transpose()?.flatten();
        Ok(last.is_some_and(|last| matches!(last.reason, Some(ErrorCode::Budget | ErrorCode::CostCap))))
    }

    /// Firing sooner would write rows and get no answer.
    fn after_renewal(&self, cx: &Cx) -> Result<u64> {
        let midnight = cx.budgets_renew_at();
        self.schedule.cron.as_ref().map_or(Ok(midnight), |cron| self.schedule.next_match(cron, midnight - 1))
    }

    fn fire(self, cx: &Cx, budget: Option<&str>) -> Next<Self> {
        let author = Some(format!("schedule {}", self.schedule.name));
        let input = Input { author, budget: budget.map(str::to_owned), ..Input::text(&self.schedule.prompt) };
        if self.schedule.cron.is_none() {
            self.unlist(cx);
            cx.on_commit(|tx| tx.submit(input).map(drop));
            return Next::done(());
        }
        Next::commit(|tx| {
            let answer = tx.ask(tx.conversation(), input)?;
            Ok(Next::wait(&answer.clone(), Self { phase: Phase::Answered, answer: Some(answer), ..self }))
        })
    }

    /// By task, since a replacement may have taken the name.
    fn unlist(&self, cx: &Cx) {
        let task = cx.task_id();
        cx.on_commit(move |tx| {
            tx.update(|schedules: &mut Schedules| schedules.0.retain(|_, listing| listing.task != task))
        });
    }
}
