//! `everturn attach`: this machine as an agent's execution environment.
//!
//! Each connection, job and MCP server has a thread. All of them share one [`Hands`].

mod command;
mod conversation;
mod disk;
mod hands;
mod job;
mod line;
mod mcp_config;
mod mcp_server;
mod process;
mod registry;
mod transcript;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::Result;
use serde_json::{Value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::hands::Hands;
use crate::exit::Exit;
use crate::server::Server;
use crate::settings::new_id;
use crate::{Session, output};

#[derive(clap::Args)]
pub struct Options {
    /// The directory to work in. File tools reach nothing outside it
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The conversation to serve [default: a new one, unless --mcp-sessions is given]
    #[arg(short, long, value_name = "ID")]
    conversation: Option<String>,
    /// Serve each of the owner's MCP sessions whose cwd lies under DIR
    #[arg(long)]
    mcp_sessions: bool,
    /// Start the stdio MCP servers in this JSON file's `mcpServers`
    #[arg(long, value_name = "FILE")]
    mcp_config: Option<PathBuf>,
    /// Run commands without a person's approval
    #[arg(long)]
    no_approval: bool,
    /// Replace a machine that is attached already, and fence it off
    #[arg(long)]
    take_over: bool,
    /// Give commands this variable, although it looks like a secret
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<String>,
}

/// What all connections share.
pub struct Attached {
    server: Server,
    json: bool,
    hands: Hands,
}

impl Attached {
    /// One line of the log: `text` for people, or `fields` for scripts.
    fn tell(&self, event: &str, fields: Value, text: &str) {
        let mut line = json!({ "event": event });
        if let (Value::Object(line), Value::Object(fields)) = (&mut line, fields) {
            line.extend(fields);
        }
        // The agent's work goes on if nobody reads the log.
        let _ = if self.json { output::say_json(&line) } else { output::say(text) };
    }
}

/// Tells a thread to stop.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    fn ask(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_asked(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub fn run(Session { server, json }: Session, options: Options) -> Result<()> {
    let hands = Hands::new(&options, server.token())?;
    let conversation = match &options.conversation {
        None if !options.mcp_sessions => Some(new_id(&server)?),
        given => given.clone(),
    };
    let attached = Arc::new(Attached { server, json, hands });
    let stop = Stop::default();
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // A second one does not wait for a connection that hangs.
        signal_hook::flag::register_conditional_shutdown(
            signal,
            Exit::Interrupted as i32,
            Arc::clone(&stop.0),
        )?;
        signal_hook::flag::register(signal, Arc::clone(&stop.0))?;
    }
    mcp_server::start_all(&attached, &stop);

    let has_registry = options.mcp_sessions || !attached.hands.servers.is_empty();
    let ending = |result: Result<()>| result.inspect_err(|_| stop.ask());
    thread::scope(|scope| {
        let registry =
            has_registry.then(|| scope.spawn(|| ending(registry::serve(&attached, &options, &stop))));
        let directory = attached.hands.root.path();
        let served = conversation.map_or(Ok(()), |id| {
            ending(conversation::serve(&attached, &id, directory, options.take_over, &stop))
        });
        served.and(registry.and_then(|thread| thread.join().ok()).unwrap_or(Ok(())))
    })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
