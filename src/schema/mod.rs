//! JSON Schema, as tools describe their arguments with it.
//!
//! Schemas come from servers and generators of every draft. Nothing here fetches a reference, and no schema
//! can make any of it run, recurse or allocate without bound.

mod correct;
mod cost;
mod pattern;
mod plain;
mod repair;
mod validate;
mod walk;

pub(crate) use correct::correct;
pub use repair::for_model;
pub(crate) use validate::validate;
pub use walk::{branches, resolve, subschemas};
