//! Code mode: the model writes JavaScript that calls its tools, and reads only the result.
//!
//! A script is a task, and each call that it makes is a task that it owns. It advances in turns: it is
//! handed the calls that have ended, and runs until it needs more. Each turn is noted, so a script whose
//! instance is gone is brought back by running its turns again, with the stored results.
//!
//! The host supplies the JavaScript [`Engine`].

mod declare;
mod engine;
mod errand;
mod journal;
mod machine;
mod options;
mod prelude;
mod report;
mod request;
mod sandbox;
mod script;

use std::rc::Rc;

pub use engine::{Engine, Instance, MOST_REPLY_BYTES};
use everturn::{Error, Extension, Tool, ToolOutput};
pub use options::Options;
pub use sandbox::Sandbox;
use serde_json::{Value, json};

/// The name of the extension and of its tool.
pub const NAME: &str = "codemode";
const MOST_CODE_BYTES: usize = 128 * 1024;

/// What the tasks need that is not stored.
struct Setup {
    sandbox: Rc<Sandbox>,
    options: Options,
}

/// The `codemode` extension, with the tool of that name.
pub fn extension(sandbox: Rc<Sandbox>, options: Options) -> Extension {
    let code = json!({ "type": "string", "description": "The body of an async function" });
    let parameters = json!({ "properties": { "code": code }, "required": ["code"] });
    let tool = Tool::from_schema(NAME, options.describe(), parameters, async |_, arguments| {
        let code = arguments.get("code").and_then(Value::as_str).unwrap_or_default();
        if code.len() > MOST_CODE_BYTES {
            return Err(Error::invalid(format!("The script is longer than {MOST_CODE_BYTES} bytes.")));
        }
        Ok(ToolOutput::task(script::Script::Start(code.to_owned())))
    });
    Extension::new(NAME)
        .tool(tool.replay_safe())
        .task::<script::Script>()
        .task::<errand::Errand>()
        .resource(Rc::new(Setup { sandbox, options }))
}
