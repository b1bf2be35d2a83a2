//! Anthropic's Messages API.
//!
//! A thinking block's replay data is its `signature`, or `data` if it is redacted, and `prefix`: a hash of the
//! request that produced it. Newer models refuse the block after any other prefix.

mod decode;
mod encode;

pub use encode::encode;

/// The value of the `anthropic-version` header.
pub const VERSION: &str = "2026-10-21";
