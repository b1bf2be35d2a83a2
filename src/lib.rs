//! Durable AI agents: conversations and tasks that survive crashes.

mod block;
mod error;
pub mod http;
pub mod model;
pub mod storage;

pub use block::{Block, Call, Image};
pub use error::{Error, ErrorCode, Result};
