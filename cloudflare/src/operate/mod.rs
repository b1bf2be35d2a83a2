//! The owner's upkeep: export, import, checks, and deleting what is idle.

mod export;
mod gc;
pub mod retention;

pub use export::stream as export;
pub use gc::serve as gc;
use worker::Env;

use crate::access::Caller;
use crate::operation::{Operation, Upkeep};
use crate::reply::Reply;

/// No conversation can have this id. Only an object runs the author's setup, so one has to be asked.
const NO_CONVERSATION: &str = ".";

/// `GET /v1/doctor`.
pub async fn check_config(env: &Env) -> Reply {
    Ok(Operation::Upkeep(Upkeep::CheckConfig).send(env, &Caller::Owner, NO_CONVERSATION, &[]).await?)
}
