//! `workspace`: file tools over an execution environment.
//!
//! A conversation chooses one with its `environment` setting: `NAME`, or `NAME:/directory` to work there. The
//! default is `workspace`, which keeps files in the conversation's own storage.

mod edit;
mod environment;
mod hand_over;
mod ignore;
mod reading;
mod tools;

use std::collections::BTreeMap;
use std::rc::Rc;

pub use environment::{Environment, Pending, Rewrite, Shell};
use everturn::prelude::*;
pub use hand_over::{FileCall, HandOver};
pub use ignore::IgnorePatterns;

/// The name of the extension, and of its default environment.
pub const NAME: &str = "workspace";

/// The `workspace` extension, with the tools `read`, `write`, `edit`, `list` and `grep`, and `bash` where there
/// is a shell. `others` are more environments, by name.
pub fn extension(others: BTreeMap<String, Rc<dyn Environment>>) -> Extension {
    let stored = tools::over(NAME, Rc::new(environment::Stored));
    let extension = Extension::new(NAME).section("directory", async |cx| {
        Ok(match choice(&*cx.settings()?) {
            (_, "/") => String::new(),
            (_, directory) => format!("Your working directory is {directory}."),
        })
    });
    if others.is_empty() {
        return stored.into_iter().fold(extension, Extension::tool);
    }
    let others: BTreeMap<_, _> = others
        .into_iter()
        .map(|(name, environment)| (name.clone(), tools::over(&name, environment)))
        .collect();
    extension
        .tools_from(async move |cx| Ok(others.get(choice(&*cx.settings()?).0).unwrap_or(&stored).clone()))
}

/// The environment's name, and the working directory.
fn choice(settings: &Settings) -> (&str, &str) {
    let setting = settings.environment.as_deref().unwrap_or(NAME);
    setting.split_once(':').unwrap_or((setting, "/"))
}
