//! `everturn list`.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Session;
use crate::output::{Progress, brief, remark, say, say_json, table};
use crate::server::escaped;
use crate::wire::Status;
use crate::words::{dollars, from_now};

const LONGEST_PAGE: u64 = 200;

#[derive(clap::Args)]
pub struct Options {
    /// How many to list
    #[arg(short = 'n', long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Only this end user's own
    #[arg(long)]
    user: Option<String>,
}

#[derive(Deserialize)]
struct Page {
    conversations: Vec<Value>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Summary {
    id: String,
    title: Option<String>,
    status: Status,
    cost_usd: f64,
    updated_at: u64,
}

pub fn run(Session { server, json }: &Session, options: Options) -> Result<()> {
    let wanted = if options.all { u64::MAX } else { options.limit };
    let filter = options.user.map(|user| format!("&user={}", escaped(&user))).unwrap_or_default();
    let (mut found, mut next, mut progress) = (Vec::new(), Some(String::new()), Progress::new());
    while let Some(cursor) = next.as_ref().filter(|_| (found.len() as u64) < wanted) {
        let limit = LONGEST_PAGE.min(wanted - found.len() as u64);
        let page: Page =
            server.get(&format!("/v1/conversations?limit={limit}{filter}&cursor={}", escaped(cursor)))?;
        found.extend(page.conversations);
        next = page.next;
        progress.show(|| format!("{} conversations", found.len()));
    }
    drop(progress);
    if *json {
        return say_json(&json!({ "conversations": found, "next": next }));
    }
    if found.is_empty() {
        remark("There is no conversation yet. `everturn chat` starts one.");
        return Ok(());
    }
    let rows = serde_json::from_value::<Vec<Summary>>(found.into())?.into_iter().map(|summary| {
        let title = brief(&summary.title.unwrap_or_default(), 50);
        [
            summary.id,
            summary.status.name().to_owned(),
            from_now(summary.updated_at),
            dollars(summary.cost_usd),
            title,
        ]
    });
    say(&table(["ID", "STATUS", "ACTIVE", "COST", "TITLE"], rows))?;
    next.inspect(|_| remark("There are more: use --limit or --all."));
    Ok(())
}
