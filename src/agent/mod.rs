//! The agent loop, built from tasks: input, runs, tool calls and compaction.

pub mod approval;
mod attempt;
pub mod call;
pub mod compaction;
pub mod context;
pub mod context_cache;
mod inbox;
pub mod input;
mod messages;
pub mod nested;
mod output;
pub mod question;
mod refusal;
mod response;
mod rewind;
pub mod routing;
pub mod run;
pub mod submission;
pub mod warming;
