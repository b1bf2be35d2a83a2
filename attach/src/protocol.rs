//! What a machine and a conversation say to each other, as JSON.
//!
//! The conversation asks and the machine answers. Any message may be lost or repeated: after each
//! [`Hello`](FromMachine::Hello) every open question is asked again, and a process runs a job only once.

use std::collections::BTreeMap;

use everturn::{CallResult, Document, Id};
use everturn_extensions::workspace::FileCall;
use everturn_mcp::client::stdio;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What the model is told of a job that may have begun.
pub const INTERRUPTED: &str = "The call was interrupted on the attached machine, and was not run again. Its \
                               outcome is unknown: it may or may not have taken effect.";

/// The document that says which machine a conversation works on. A fork has none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// The last to attach.
    pub machine: Option<Machine>,
    /// It said goodbye, so another needs no take-over.
    pub has_left: bool,
}

impl Document for Attachment {
    const NAME: &str = "attachment";
    const INHERITED: bool = false;
}

/// A machine, as it describes itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// Random, and new each time that the command starts.
    pub process: String,
    /// Its name, for people.
    pub host: String,
    /// Such as `linux`.
    pub system: String,
    /// The working directory.
    pub directory: String,
    /// Whether a person must approve each command.
    pub needs_approval: bool,
    /// The tools of its MCP servers.
    pub servers: BTreeMap<String, Vec<stdio::Listed>>,
}

/// On what grounds a machine says hello.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    /// No other machine has the conversation.
    Vacant,
    /// Whichever has it is to be fenced off.
    TakeOver,
    /// This process has been welcomed before.
    Resume,
}

/// A message from a machine.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromMachine {
    /// The first on each connection, and again when its tools change.
    Hello {
        /// Who it is.
        machine: Machine,
        /// Why it should be let in.
        claim: Claim,
    },
    /// Answers an [`Ask`](ToMachine::Ask).
    News {
        /// The job.
        job: Id,
        /// The answer.
        news: News,
    },
    /// It is stopping.
    Goodbye,
}

/// What has come of a job.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    /// It is still running.
    Output {
        /// The end of what it has written since the question's `seen`.
        text: String,
        /// How many bytes it has written in all.
        seen: u64,
    },
    /// It has ended.
    Done(CallResult),
}

/// A message to a machine.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToMachine {
    /// Answers a hello.
    Welcome {
        /// Any other job is to be stopped and forgotten.
        jobs: Vec<Id>,
    },
    /// It must stop all its work here, and not come back.
    Refused {
        /// Why.
        message: String,
    },
    /// Start this job unless you have, and answer once there is news.
    Ask {
        /// The job.
        job: Id,
        /// What it is.
        order: Order,
        /// How much of its output is known.
        seen: u64,
    },
    /// Stop this job if it runs, and drop its result.
    Forget {
        /// The job.
        job: Id,
    },
}

/// What a machine is to do.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    /// Where.
    pub directory: String,
    /// What.
    pub work: Work,
    /// Whether a person approved it. The machine checks this against its own rules.
    pub is_approved: bool,
}

/// A tool call.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// Of a file tool.
    File(FileCall),
    /// Of `bash`.
    Command {
        /// The script.
        command: String,
        /// When it is killed.
        timeout_seconds: u32,
    },
    /// Of an MCP server's tool.
    Mcp {
        /// The server.
        server: String,
        /// The server's name for the tool.
        tool: String,
        /// As the model gave them.
        arguments: Map<String, Value>,
    },
}

/// A message to the Worker's list of machines, on a connection that belongs to no conversation.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToRegistry {
    /// The first on each connection.
    Hello {
        /// As in [`Machine`].
        process: String,
        /// As in [`Machine`].
        host: String,
        /// It serves the MCP sessions under any of these.
        directories: Vec<String>,
        /// Whether to fence off a machine that serves some of the same.
        take_over: bool,
    },
    /// The state of its MCP servers, each as `GET /v1/mcp` shows it.
    Report {
        /// By name.
        servers: BTreeMap<String, Value>,
    },
}

/// A message from the list of machines.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromRegistry {
    /// Answers a hello.
    Welcome {
        /// The open sessions to serve, with their directories.
        sessions: BTreeMap<String, String>,
    },
    /// It must stop.
    Refused {
        /// Why.
        message: String,
    },
    /// Serve this session too.
    Opened {
        /// Its conversation.
        session: String,
        /// Its directory.
        cwd: String,
    },
    /// Stop serving this session.
    Closed {
        /// Its conversation.
        session: String,
    },
}
