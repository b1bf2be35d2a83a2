//! The manual's Rust blocks, as doctests. `../pages.test.ts` fails if a page that has one is missing here.
//!
//! A block marked `test_harness` is compiled as a file of its own, and its `#[test]`s run.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/extensions.md")]
mod extensions {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
mod library {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/storage.md")]
mod storage {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/tasks.md")]
mod tasks {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/testing.md")]
mod testing {}
