//! `everturn show`.

use anyhow::Result;
use serde_json::{Map, Value};

use crate::Session;
use crate::output::{brief, say, say_json, table};
use crate::server::{Server, conversation};
use crate::wire::{Task, Usage, View, text_of};
use crate::words::{counted, dollars, from_now};

pub fn run(Session { server, json }: &Session, id: &str) -> Result<()> {
    if *json { say_json(&fetch(server, id)?.into()) } else { say(&describe(server, id)?) }
}

/// The view, with `tasks`.
fn fetch(server: &Server, id: &str) -> Result<Map<String, Value>> {
    let mut fields: Map<String, Value> = server.get(&conversation(id, ""))?;
    fields.extend(server.get::<Map<_, _>>(&conversation(id, "/tasks"))?);
    Ok(fields)
}

pub fn describe(server: &Server, id: &str) -> Result<String> {
    let mut fields = fetch(server, id)?;
    let tasks: Vec<Task> = serde_json::from_value(fields.remove("tasks").unwrap_or_default())?;
    let view: View = serde_json::from_value(fields.into())?;
    let mut sections = vec![facts(&view)];
    if !view.usage_by_model.is_empty() {
        let total = (view.usage_by_model.len() > 1).then_some(("total", &view.usage));
        let rows = view.usage_by_model.iter().map(|(model, usage)| (model.as_str(), usage)).chain(total);
        sections.push(table(["MODEL", "INPUT", "CACHE HITS", "OUTPUT", "COST"], rows.map(usage_row)));
    }
    if !tasks.is_empty() {
        sections.push(table(["TASK", "KIND", "STATUS", ""], tasks.into_iter().map(task_row)));
    }
    Ok(sections.join("\n\n"))
}

fn facts(view: &View) -> String {
    let history =
        format!("{}, the last {}", counted(view.last_seq, "entry", "entries"), from_now(view.updated_at));
    let known = [
        ("Title", view.title.clone()),
        ("Status", Some(view.status.name().to_owned())),
        ("Model", view.model.clone()),
        ("Project", view.project.clone()),
        ("Fork of", view.parent.as_ref().map(|parent| format!("{} at entry {}", parent.id, parent.at))),
        ("History", (view.last_seq > 0).then_some(history)),
        ("Last error", view.last_error.as_ref().map(|error| error.message.clone())),
    ];
    let approvals = view.approvals.iter().map(|approval| {
        ("Approval", brief(&format!("{} {}", approval.tool, Value::from(approval.arguments.clone())), 100))
    });
    let queued = view.submissions.iter().filter(|submission| submission.status == "queued");
    let queued = queued.map(|submission| ("Queued", brief(&text_of(&submission.content), 100)));
    let facts =
        known.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(approvals).chain(queued);
    table(["Conversation", &view.id], facts.map(|(name, value)| [name.to_owned(), value]))
}

fn usage_row((model, usage): (&str, &Usage)) -> [String; 5] {
    let share = 100.0 * usage.cache_read_tokens as f64 / usage.input_tokens.max(1) as f64;
    let cost = match usage.unpriced_tokens {
        0 => dollars(usage.cost_usd),
        tokens => format!("{}, and {tokens} tokens with no known price", dollars(usage.cost_usd)),
    };
    let hits = format!("{} ({share:.0}%)", usage.cache_read_tokens);
    [model.to_owned(), usage.input_tokens.to_string(), hits, usage.output_tokens.to_string(), cost]
}

fn task_row(task: Task) -> [String; 4] {
    let details = [
        task.name.filter(|name| *name != task.kind),
        task.reason,
        task.signal.map(|signal| format!("for the signal {signal}")),
        (!task.waits_for.is_empty())
            .then(|| format!("for {}", counted(task.waits_for.len() as u64, "task", "tasks"))),
        task.until.map(|until| format!("wakes {}", from_now(until))),
    ];
    [task.id, task.kind, task.status, details.into_iter().flatten().collect::<Vec<_>>().join(", ")]
}
