//! `everturn gc`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Session;
use crate::output::{Progress, brief, say, say_json, table};
use crate::server::Server;
use crate::words::{counted, from_now};

#[derive(clap::Args)]
pub struct Options {
    /// How long a conversation must have been idle, such as 3d or 12h
    #[arg(long, value_name = "AGE", value_parser = age)]
    older_than: Duration,
    /// Only list what would be deleted
    #[arg(long)]
    dry_run: bool,
}

#[derive(Default, Deserialize)]
struct Sweep {
    deleted: Vec<Summary>,
    kept: Vec<Kept>,
    next: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Summary {
    id: String,
    title: Option<String>,
    updated_at: u64,
    #[serde(skip_serializing)]
    parent: Option<crate::wire::Parent>,
}

#[derive(Serialize, Deserialize)]
struct Kept {
    conversation: Summary,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    forks: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

fn age(text: &str) -> Result<Duration, String> {
    // Someone who means months would delete all but the last minutes.
    if text.trim_end().strip_suffix('m').is_some_and(|number| number.trim().parse::<f64>().is_ok()) {
        return Err("write min for minutes, or months".to_owned());
    }
    let age = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    Some(age).filter(|age| age.as_secs() > 0).ok_or_else(|| "it must be at least 1s".to_owned())
}

pub fn run(Session { server, json }: &Session, options: Options) -> Result<()> {
    let mut all = sweep(server, &options)?;
    // A parent is kept for its forks, so it can go once they have.
    let mut fresh = 0;
    while let freed = take_freed(&mut all, &mut fresh)
        && !freed.is_empty()
    {
        if options.dry_run {
            all.deleted.extend(freed);
        } else {
            let again = sweep(server, &options)?;
            all.deleted.extend(again.deleted);
            all.kept = again.kept;
        }
    }
    if *json {
        say_json(&json!({ "dry_run": options.dry_run, "deleted": all.deleted, "kept": all.kept }))?;
    } else {
        say(&describe(&all, options.dry_run))?;
    }
    match all.kept.iter().filter(|kept| kept.message.is_some()).count() as u64 {
        0 => Ok(()),
        failed => bail!("{} could not be looked at", counted(failed, "conversation", "conversations")),
    }
}

fn sweep(server: &Server, Options { older_than, dry_run }: &Options) -> Result<Sweep> {
    let (mut all, mut progress) = (Sweep::default(), Progress::new());
    loop {
        let request =
            json!({ "older_than_seconds": older_than.as_secs(), "dry_run": dry_run, "cursor": all.next });
        let page: Sweep = server.post("/v1/gc", &request)?;
        all.deleted.extend(page.deleted);
        all.kept.extend(page.kept);
        all.next = page.next;
        if all.next.is_none() {
            return Ok(all);
        }
        progress.show(|| format!("Looked at {} conversations", all.deleted.len() + all.kept.len()));
    }
}

/// Counts the deleted from `fresh` on off their parents, and takes out the parents that have no fork left.
fn take_freed(sweep: &mut Sweep, fresh: &mut usize) -> Vec<Summary> {
    let mut lost = BTreeMap::<&str, u64>::new();
    let deleted = sweep.deleted.iter().skip(std::mem::replace(fresh, sweep.deleted.len()));
    deleted
        .filter_map(|fork| fork.parent.as_ref())
        .for_each(|parent| *lost.entry(&parent.id).or_default() += 1);
    let is_freed = |kept: &mut Kept| {
        kept.forks = kept
            .forks
            .map(|forks| forks.saturating_sub(lost.get(&*kept.conversation.id).copied().unwrap_or(0)));
        kept.forks == Some(0)
    };
    sweep.kept.extract_if(.., is_freed).map(|freed| freed.conversation).collect()
}

fn describe(Sweep { deleted, kept, .. }: &Sweep, dry_run: bool) -> String {
    if deleted.is_empty() && kept.is_empty() {
        return "No conversation has been idle for that long.".to_owned();
    }
    let row = |summary: &Summary, outcome: &str| {
        let title = brief(summary.title.as_deref().unwrap_or_default(), 40);
        [summary.id.clone(), from_now(summary.updated_at), title, outcome.to_owned()]
    };
    let gone =
        deleted.iter().map(|summary| row(summary, if dry_run { "would be deleted" } else { "deleted" }));
    let left = kept.iter().map(|Kept { conversation, reason, message, .. }| match &**reason {
        "forks" => row(conversation, "kept for its forks"),
        "tasks" => row(conversation, "kept for its live tasks"),
        _ => row(conversation, &format!("kept: {}", message.as_ref().unwrap_or(reason))),
    });
    let rows = table(["ID", "ACTIVE", "TITLE", ""], gone.chain(left));
    let (verb, count) = (if dry_run { "Would delete" } else { "Deleted" }, deleted.len() as u64);
    format!("{rows}\n{verb} {}. {} kept.", counted(count, "conversation", "conversations"), kept.len())
}
