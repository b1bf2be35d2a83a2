//! The conversation's end of `everturn attach`. Like the core, this crate does no I/O.
//!
//! A machine dials in, and the host passes what it says to [`receive`]. The [`extension`] turns each tool call
//! into a task that asks the machine for news and then waits, at no cost, however long the machine is away.

mod door;
mod job;
pub mod protocol;
mod tools;

use std::rc::Rc;

pub use door::receive;
use everturn::prelude::*;
use everturn_extensions::workspace::HandOver;

use self::job::Job;
use self::protocol::{ToMachine, Work};

/// The name of the extension, and of the environment.
pub const NAME: &str = "attached";

/// The host's connections to machines, by the ids of their processes.
pub trait Link {
    /// Whether this process has a connection open.
    fn is_open(&self, process: &str) -> bool;

    /// Sends a message if it has. Losing one does no harm.
    fn send(&self, process: &str, message: &ToMachine);
}

/// The `attached` extension: `bash`, and the tools of the machine's MCP servers. It also has the
/// `workspace` extension's file tools carried out there.
pub fn extension(link: Rc<dyn Link>) -> Extension {
    let start = |directory: &str, call| ToolOutput::task(Job::new(directory, Work::File(call), false));
    Extension::new(NAME)
        .resource(Rc::new(HandOver { environment: NAME, start }))
        .task::<Job>()
        .resource(Rc::new(link))
        .tools_from(tools::offered)
        .section("machine", tools::section)
}
