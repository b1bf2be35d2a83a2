//! `everturn doctor`.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::mcp;
use crate::Session;
use crate::output::{Progress, say, say_json};
use crate::server::{Server, conversation};
use crate::wire::Failure;
use crate::words::counted;

#[derive(clap::Args)]
pub struct Options {
    /// The conversations to check after the configuration
    ids: Vec<String>,
    /// Only say what is wrong, and rebuild nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Warning,
    Repaired,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    verdict: Verdict,
    conversation: Option<String>,
    part: String,
    message: String,
}

pub fn run(Session { server, json }: &Session, Options { ids, dry_run }: Options) -> Result<()> {
    let mut findings = Vec::new();
    let mut report = |found: Vec<Finding>| {
        let printed = found.iter().filter(|_| !json).try_for_each(|finding| say(&finding.to_string()));
        findings.extend(found);
        printed
    };
    report(configuration(server)?)?;
    ids.iter().try_for_each(|id| report(check(server, id, !dry_run)?))?;
    let problems = findings.iter().filter(|finding| finding.verdict == Verdict::Problem).count();
    if *json {
        say_json(&json!({ "ok": problems == 0, "findings": findings }))?;
    }
    if problems > 0 {
        bail!("{}", counted(problems as u64, "problem remains", "problems remain"));
    }
    Ok(())
}

fn configuration(server: &Server) -> Result<Vec<Finding>> {
    #[derive(Deserialize)]
    struct Configuration {
        model: Option<String>,
        error: Option<Failure>,
        warnings: Vec<String>,
    }
    let finding = |verdict, part: &str, message| Finding {
        verdict,
        conversation: None,
        part: part.to_owned(),
        message,
    };
    let Configuration { model, error, warnings } = server.get("/v1/doctor")?;
    if let Some(Failure { message }) = error {
        return Ok(vec![finding(Verdict::Problem, "configuration", message)]);
    }
    let sound = format!("{} is configured, with the model {}", server.url(), model.unwrap_or_default());
    let mut findings = vec![finding(Verdict::Ok, "configuration", sound)];
    findings.extend(warnings.into_iter().map(|warning| finding(Verdict::Warning, "configuration", warning)));
    for state in mcp::states(server, true)? {
        let mcp::State { name, state, warnings, errors, .. } = mcp::State::deserialize(state)?;
        let cause = errors.first().filter(|_| state != "ready").map(|fault| format!(": {}", fault.message));
        let verdict = match &*state {
            "ready" => Verdict::Ok,
            "failing" => Verdict::Problem,
            _ => Verdict::Warning,
        };
        findings.push(finding(
            verdict,
            "mcp",
            format!("the MCP server {name} is {state}{}", cause.unwrap_or_default()),
        ));
        findings.extend(
            warnings.iter().map(|warning| finding(Verdict::Warning, "mcp", format!("{name}: {warning}"))),
        );
    }
    Ok(findings)
}

fn check(server: &Server, id: &str, repair: bool) -> Result<Vec<Finding>> {
    #[derive(Deserialize)]
    struct Checkup {
        findings: Vec<Found>,
        entries: u64,
        next: Option<String>,
    }
    #[derive(Deserialize)]
    struct Found {
        part: String,
        message: String,
        repaired: bool,
    }
    let finding =
        |verdict, part, message| Finding { verdict, conversation: Some(id.to_owned()), part, message };
    let (mut findings, mut entries, mut cursor, mut progress) = (Vec::new(), 0, None, Progress::new());
    loop {
        let page: Checkup =
            server.post(&conversation(id, "/doctor"), &json!({ "repair": repair, "cursor": cursor }))?;
        findings.extend(page.findings.into_iter().map(|Found { part, message, repaired }| {
            finding(if repaired { Verdict::Repaired } else { Verdict::Problem }, part, message)
        }));
        (entries, cursor) = (entries + page.entries, page.next);
        if cursor.is_none() {
            break;
        }
        progress.show(|| format!("Checking {id}, {entries} entries"));
    }
    if findings.is_empty() {
        let sound =
            format!("{}, its checkpoints and its tasks are sound", counted(entries, "entry", "entries"));
        findings.push(finding(Verdict::Ok, "conversation".to_owned(), sound));
    }
    Ok(findings)
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verdict = json!(self.verdict);
        let whose = self.conversation.as_ref().map(|id| format!("{id}: ")).unwrap_or_default();
        write!(f, "{:<9} {whose}{}", verdict.as_str().unwrap_or_default(), self.message)
    }
}
