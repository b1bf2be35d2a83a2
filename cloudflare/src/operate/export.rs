//! `GET C/export`. The Worker asks the object for a page whenever the client has taken the last.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;
use worker::{Env, ResponseBuilder};

use crate::access::Caller;
use crate::operation::{Operation, Upkeep};
use crate::reply::{Refusal, Reply};
use crate::{backlog, platform, stub};

const RETRIES: u32 = 4;

struct Page {
    lines: Vec<u8>,
    next: Option<Vec<u8>>,
}

pub async fn stream(env: &Env, id: String) -> Reply {
    let first = page(env, &id, &[]).await?;
    let rest = stream::unfold((env.clone(), id, first.next), async |(env, id, cursor)| {
        // The status has gone already, so a failure is a last line, in place of the end line.
        let Page { lines, next } = page(&env, &id, &cursor?).await.unwrap_or_else(|error| Page {
            lines: format!("{}\n", json!({ "type": "error", "error": error })).into(),
            next: None,
        });
        Some((backlog::pieces(lines), (env, id, next)))
    });
    let response = ResponseBuilder::new().with_header("content-type", "application/jsonl")?;
    Ok(response
        .with_header("content-disposition", "attachment")?
        .from_stream(backlog::pieces(first.lines).chain(rest.flatten()))?)
}

/// Outlasts a restart of the object.
async fn page(env: &Env, id: &str, cursor: &[u8]) -> Reply<Page> {
    let ask = async || {
        stub::read(Operation::Upkeep(Upkeep::Export).send(env, &Caller::Owner, id, cursor).await?).await
    };
    let mut answer = ask().await;
    for retry in 0..RETRIES {
        match &answer {
            Err(refusal) if refusal.is_transient() => {
                platform::sleep(Duration::from_millis(100 << retry)).await
            }
            Err(Refusal { status: 409, .. }) if cursor.is_empty() => {}
            _ => break,
        }
        answer = ask().await;
    }
    let mut lines = answer?;
    let length = lines.iter().position(|byte| *byte == b'\n').map_or(0, |newline| newline + 1);
    let next = lines.drain(..length).filter(|byte| *byte != b'\n').collect();
    Ok(Page { lines, next: Some(next).filter(|next: &Vec<u8>| !next.is_empty()) })
}
