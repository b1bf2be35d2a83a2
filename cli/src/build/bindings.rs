//! Writes the JavaScript around a wasm file.

use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use wasm_bindgen_cli_support::Bindgen;

pub const ENTRY: &str = "worker.js";
const GLUE: &str = "index.js";
const DEAD_CALL: &str = "throw new Error('Module terminated');";
/// What every build consists of. It may also have a `snippets` directory.
pub const FILES: [&str; 3] = [ENTRY, GLUE, "index_bg.wasm"];

/// The functions that `#[worker::event]` exports.
const HANDLERS: [&str; 5] = ["fetch", "scheduled", "queue", "email", "connect"];

/// Each wake of a Rust future is a microtask, and workerd's own function for that takes several times as long.
const MICROTASKS: &str = "\nfunction queueMicrotask(task) {\n    Promise.resolve().then(task);\n}\n";

/// `epilogue` is more code for the entry module.
pub fn generate(wasm: &Path, out_dir: &Path, epilogue: &str) -> Result<()> {
    Bindgen::new()
        .input_path(wasm)
        .out_name("index")
        .module(true)?
        .force_enable_abort_handler(true)
        .generate(out_dir)
        .context("wasm-bindgen failed")?;

    let glue = fs::read_to_string(out_dir.join(GLUE))?;
    // A plain import of a wasm file already gives workerd's uninstantiated module.
    let glue = edit(&glue, "import source wasmModule", "import wasmModule")?;
    // The host's panic hook sets this, to end an isolate whose instance is dead.
    let glue = edit(&glue, DEAD_CALL, &format!("globalThis.everturnOnDeadCall?.(); {DEAD_CALL}"))?;
    let mut digest = DefaultHasher::new();
    digest.write(&fs::read(wasm)?);
    // The host tells a deploy from a crash by this.
    let entry = format!("{}globalThis.everturnBuild = \"{:x}\";\n{epilogue}", entry(&glue)?, digest.finish());
    fs::write(out_dir.join(GLUE), glue + MICROTASKS)?;
    Ok(fs::write(out_dir.join(ENTRY), entry)?)
}

fn edit(glue: &str, old: &str, new: &str) -> Result<String> {
    ensure!(glue.contains(old), "wasm-bindgen no longer writes `{old}`, which this build has to change");
    Ok(glue.replace(old, new))
}

/// workerd takes every export of the entry module for an entry point, so the glue's helpers stay out of it.
fn entry(glue: &str) -> Result<String> {
    // A handler is exported under an alias when the crate also imports a global of its name.
    let is_exported = |name: &&str| {
        glue.contains(&format!("\nexport function {name}(")) || glue.contains(&format!(" as {name} }}"))
    };
    let handlers: Vec<_> = HANDLERS.into_iter().filter(is_exported).collect();
    let classes: Vec<_> = glue.split("\nexport class ").skip(1).filter_map(durable_object).collect();
    ensure!(
        !handlers.is_empty() || !classes.is_empty(),
        "the package has no `#[event(..)]` handler and no `#[durable_object]` class"
    );
    let (handlers, classes) = (handlers.join(", "), classes.join(", "));
    Ok(format!(
        "import {{ {handlers} }} from \"./{GLUE}\";\n\
         export {{ {classes} }} from \"./{GLUE}\";\n\
         export default {{ {handlers} }};\n"
    ))
}

/// The name of the class that `source` starts with, if it is constructed as a Durable Object is.
fn durable_object(source: &str) -> Option<&str> {
    let (class, _) = source.split_once("\n}")?;
    class.contains("constructor(state, env)").then(|| class.split_whitespace().next())?
}
