//! The `everturn` command.

#[cfg(unix)]
mod attach;
mod build;
mod chat;
mod commands;
mod exit;
mod new;
mod output;
mod refusal;
mod server;
mod settings;
mod wire;
mod words;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use serde_json::json;

use crate::commands::{ask, doctor, gc, list, manage, mcp, show, token, transfer};
use crate::exit::Exit;
use crate::refusal::Refusal;
use crate::server::{Address, Server};

/// Durable AI agents on Cloudflare Workers.
#[derive(Parser)]
#[command(name = "everturn", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    address: Address,
}

#[derive(Subcommand)]
enum Command {
    /// Talk to an agent
    Chat(chat::Options),
    /// Go back to a conversation, and see where it stands
    Resume(chat::ResumeOptions),
    /// Print one answer
    Ask(ask::Options),
    /// List conversations, the last active first
    List(list::Options),
    /// Show a conversation's state, tasks, cost and cache hits
    Show { id: String },
    /// Branch a conversation off, and print the new id
    Fork(manage::ForkOptions),
    /// Hold a conversation's work back
    Pause { id: String },
    /// Let a paused or imported conversation go on
    Unpause { id: String },
    /// Stop a conversation's run
    Stop { id: String },
    /// Delete conversations for good
    Delete {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Print a new token for an end user
    Token(token::Options),
    /// See MCP servers, and choose which a conversation uses
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// Write a whole conversation as JSONL
    Export(transfer::ExportOptions),
    /// Make a paused conversation from an export
    Import(transfer::ImportOptions),
    /// Check the configuration and conversations, and rebuild what can be derived
    Doctor(doctor::Options),
    /// Delete conversations that have been idle for long
    Gc(gc::Options),
    /// Let an agent read, edit and run commands in a directory of this machine
    #[cfg(unix)]
    Attach(attach::Options),
    /// Start a Worker project of your own, for tools in Rust
    New(new::Options),
    /// Compile a Rust package into a Worker that wrangler can serve or deploy
    Build(build::Options),
}

/// What a command that talks to a Worker is given.
struct Session {
    server: Server,
    json: bool,
}

fn run(Arguments { command, json, address }: Arguments) -> Result<()> {
    let session = || Server::at(&address).map(|server| Session { server, json });
    match command {
        Command::Chat(options) => chat::run(&session()?, options),
        Command::Resume(options) => chat::resume(&session()?, options),
        Command::Ask(options) => ask::run(&session()?, options),
        Command::List(options) => list::run(&session()?, options),
        Command::Show { id } => show::run(&session()?, &id),
        Command::Fork(options) => manage::fork(&session()?, options),
        Command::Pause { id } => manage::change(&session()?, &id, "/pause"),
        Command::Unpause { id } => manage::change(&session()?, &id, "/resume"),
        Command::Stop { id } => manage::change(&session()?, &id, "/abort"),
        Command::Delete { ids } => manage::delete(&session()?, &ids),
        Command::Token(options) => token::run(&session()?, options),
        Command::Mcp(command) => mcp::run(&session()?, command),
        Command::Export(options) => transfer::export(&session()?, options),
        Command::Import(options) => transfer::import(&session()?, options),
        Command::Doctor(options) => doctor::run(&session()?, options),
        Command::Gc(options) => gc::run(&session()?, options),
        #[cfg(unix)]
        Command::Attach(options) => attach::run(session()?, options),
        Command::New(options) => new::run(options, json),
        Command::Build(options) => build::run(&options),
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let json = arguments.json;
    let Err(error) = run(arguments) else { return ExitCode::SUCCESS };
    // A reader such as `head` has all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let (exit, message) = (Exit::of(&error), format!("{error:#}"));
    if json {
        let code = error.downcast_ref::<Refusal>().map_or(exit.name(), |refusal| &refusal.code);
        output::remark(&output::harmless_json(
            &json!({ "error": { "code": code, "message": message } }).to_string(),
        ));
    } else {
        output::remark(&format!("error: {message}"));
    }
    ExitCode::from(exit as u8)
}
