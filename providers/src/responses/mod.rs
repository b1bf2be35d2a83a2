//! OpenAI's Responses API, with nothing stored at the provider.
//!
//! Every block's replay data has its item's `id`. Reasoning adds `encrypted_content` and `summary`, and a
//! message adds its `phase`.

mod decode;
mod encode;

pub use encode::encode;
