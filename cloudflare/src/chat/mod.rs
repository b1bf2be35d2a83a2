//! The AI SDK's chat protocol, for `useChat`.
//!
//! [`routes`] and [`follow`] run in the Worker, and are all that know of Cloudflare. They ask the object
//! for what [`turns`] and [`history`] do there. [`parts`] says what entries mean to the SDK, and both
//! [`history`] and [`chunks`] are written from that.

mod chunks;
mod follow;
pub mod history;
mod ids;
mod parts;
mod routes;
pub mod turns;
mod upload;

pub use routes::{ChatRoute, serve};
