//! What this machine offers, and the rules under which it does a job.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use everturn::{Block, CallResult, Error, ToolOutput};
use everturn_attach::protocol::{Machine, Order, Work};
use futures::executor::block_on;
use serde_json::Value;

use super::disk::{Disk, Root};
use super::job::Running;
use super::mcp_server::McpServer;
use super::process::Launcher;
use super::{Options, command, lock, mcp_config};

/// Room for the largest image, within one WebSocket message.
const LARGEST_RESULT: usize = 6 * 1024 * 1024;

pub struct Hands {
    pub process: String,
    pub host: String,
    pub root: Root,
    pub needs_approval: bool,
    pub launcher: Launcher,
    pub servers: BTreeMap<String, McpServer>,
    /// Held during a change, so that neither of two edits of one file is lost.
    changing: Mutex<()>,
}

impl Hands {
    pub fn new(options: &Options, token: &str) -> Result<Self> {
        let config = options.mcp_config.as_deref();
        let servers = config.map(mcp_config::read).transpose()?.unwrap_or_default();
        let mut launcher = Launcher::new(token, &options.pass_env);
        servers.values().flat_map(|server| &server.env).for_each(|(name, value)| launcher.note(name, value));
        Ok(Self {
            process: format!("{:032x}", fastrand::u128(..)),
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            root: Root::new(&options.directory, config)?,
            needs_approval: !options.no_approval,
            launcher,
            servers: servers.into_iter().map(|(name, config)| (name, McpServer::new(config))).collect(),
            changing: Mutex::default(),
        })
    }

    /// Grows whenever the description changes.
    pub fn revision(&self) -> u64 {
        self.servers.values().map(McpServer::revision).sum()
    }

    pub fn describe(&self, directory: &str) -> Machine {
        Machine {
            process: self.process.clone(),
            host: self.host.clone(),
            system: std::env::consts::OS.to_owned(),
            directory: directory.to_owned(),
            needs_approval: self.needs_approval,
            servers: self.servers.iter().map(|(name, server)| (name.clone(), server.tools())).collect(),
        }
    }

    pub fn perform(&self, order: Order, meta: Value, running: &Running) -> CallResult {
        let ToolOutput { mut content, mut structured, is_error, .. } =
            self.attempt(order, meta, running).unwrap_or_else(|error| ToolOutput::error(error.message));
        for block in &mut content {
            if let Block::Text { text, .. } = block {
                self.launcher.mask(text);
            }
        }
        structured.iter_mut().for_each(|value| self.launcher.mask_json(value));
        let result = CallResult { content, structured, is_error };
        match serde_json::to_vec(&result).map_or(0, |json| json.len()) {
            size if size > LARGEST_RESULT => CallResult::error(format!(
                "The call ran, but its result has {size} bytes, over the limit of {LARGEST_RESULT}."
            )),
            _ => result,
        }
    }

    fn attempt(&self, order: Order, meta: Value, running: &Running) -> everturn::Result<ToolOutput> {
        let Order { directory, work, is_approved } = order;
        let check = |needs_approval: bool| match needs_approval && !is_approved {
            true => {
                Err(Error::invalid("The call was not run: this machine now asks for approval. Call again."))
            }
            false => Ok(()),
        };
        match work {
            Work::File(call) => {
                let _one_at_a_time = (!call.only_reads()).then(|| lock(&self.changing));
                let disk = Disk { root: self.root.clone(), stop: running.stop.clone() };
                block_on(call.perform(Rc::new(disk), &directory, self.launcher.masking.clone()))
            }
            Work::Command { command, timeout_seconds } => {
                check(self.needs_approval)?;
                let timeout = Duration::from_secs(timeout_seconds.into());
                command::run(&self.launcher, &self.root.locate(&directory)?, &command, timeout, running)
            }
            Work::Mcp { server: name, tool, arguments } => {
                let unknown = || Error::invalid(format!("The MCP server {name} has no tool {tool:?} here."));
                let server = self.servers.get(&name).ok_or_else(unknown)?;
                let tool =
                    server.tools().into_iter().find(|listed| listed.name() == tool).ok_or_else(unknown)?;
                check(tool.needs_approval)?;
                let result = server.call(tool, arguments, meta, &running.stop);
                result.map_err(|error| Error::failed(format!("The MCP server {name} failed: {error}")))
            }
        }
    }
}
