//! The `everturn` command.

#![allow(dead_code, unused_imports)]

mod build;
mod exit;
mod output;
mod server;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use serde_json::json;

use crate::exit::Exit;
use crate::server::{Address, Refusal, Server};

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
    /// Compile a Rust package into a Worker that wrangler can serve or deploy
    Build(build::Options),
}

/// What a command that talks to a Worker is given.
struct Session {
    server: Server,
    json: bool,
}

fn run(Arguments { command, json, address }: Arguments) -> Result<()> {
    let _session = || Server::at(&address).map(|server| Session { server, json });
    match command {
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
