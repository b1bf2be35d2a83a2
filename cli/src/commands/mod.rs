//! The commands that do one thing with a Worker and end.

pub mod ask;
pub mod doctor;
pub mod gc;
pub mod list;
pub mod manage;
pub mod mcp;
pub mod show;
pub mod token;
pub mod transfer;
