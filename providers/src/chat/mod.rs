//! OpenAI's chat completions, the hosts that imitate it, and the Workers AI binding.
//!
//! A thinking block's replay data is OpenRouter's `reasoning_details`, or else the `field` that the text came
//! in, or the `tag` that opened it. A call's is Gemini's `thought_signature`.

mod calls;
mod decode;
mod details;
mod encode;
mod tags;

pub use encode::encode;
