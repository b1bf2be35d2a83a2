//! The owner's upkeep: export, import, checks, and deleting what is idle.

mod export;
mod gc;
pub mod retention;

pub use export::stream as export;
pub use gc::serve as gc;
use serde::{Deserialize, Serialize};
use worker::{Env, Request};

use crate::access::Caller;
use crate::operation::{Operation, Upkeep};
use crate::reply::{self, Refusal, Reply};
use crate::{config, stub};

/// No conversation can have this id. Only an object runs the author's setup, so one has to be asked.
const NO_CONVERSATION: &str = ".";

/// `GET /v1/doctor`.
pub async fn check_config(request: &Request, env: &Env) -> Reply {
    let checked =
        Operation::Upkeep(Upkeep::CheckConfig).send(env, &Caller::Owner, NO_CONVERSATION, &[]).await?;
    let mut report: Report = stub::read_json(checked).await?;
    let is_on_cloudflare = request.headers().has("cf-ray")?;
    let local = config::keys_with_local_urls(env).join(", ");
    if !local.is_empty() && (is_on_cloudflare || !config::is_local(&request.inner().url())) {
        let message = format!("{local}: a Worker on Cloudflare cannot reach a local or private address");
        match is_on_cloudflare {
            true => _ = report.error.get_or_insert(Refusal::bad_config(everturn::Error::invalid(message))),
            false => report.warnings.push(message),
        }
    }
    reply::json(200, &report)
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub model: Option<String>,
    pub error: Option<Refusal>,
    pub warnings: Vec<String>,
}
