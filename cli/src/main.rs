//! The `everturn` command.

mod build;

use std::process::ExitCode;

use clap::Parser;

/// Durable AI agents on Cloudflare Workers.
#[derive(Parser)]
#[command(name = "everturn", version)]
enum Command {
    /// Compile a Rust package into a Worker that wrangler can serve or deploy
    Build(build::Options),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Build(options) => build::run(&options),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
