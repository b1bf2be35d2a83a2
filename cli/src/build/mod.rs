//! `everturn build`: from a Rust package to a directory of Worker modules.

mod bindings;
mod cargo;
mod confine;
mod engine;
mod page;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

#[derive(clap::Args)]
pub struct Options {
    /// The package to build [default: `workspace.metadata.everturn.worker`, or the only cdylib]
    #[arg(short, long)]
    package: Option<String>,
    /// Where to write worker.js and the modules it imports
    #[arg(long, default_value = "build")]
    out_dir: PathBuf,
    /// Build quickly, with little optimisation
    #[arg(long)]
    dev: bool,
    /// Leave out code mode's JavaScript engine, even if the npm package `quickjs-wasi` is installed
    #[arg(long)]
    no_engine: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let wasm = cargo::compile(options.package.as_deref(), options.dev)?;
    let out_dir = &options.out_dir;

    let stamp_path = out_dir.join(".stamp");
    let engine = if options.no_engine { None } else { engine::find()? };
    let engine_stamp = fingerprint(&env::current_exe()?)?
        + &engine.as_deref().map(fingerprint).transpose()?.unwrap_or_default();
    let stamp = fingerprint(&wasm)? + &engine_stamp;
    let mut files = bindings::FILES.into_iter().chain(engine.as_ref().map(|_| engine::FILE));
    let complete = files.all(|file| out_dir.join(file).exists());
    if complete && fs::read_to_string(&stamp_path).is_ok_and(|stored| stored == stamp) {
        return Ok(());
    }

    // An interrupted build must not pass for the one before it.
    fs::create_dir_all(out_dir)
        .and_then(|()| fs::write(&stamp_path, ""))
        .with_context(|| format!("cannot write to {}", out_dir.display()))?;
    bindings::generate(&wasm, out_dir, if engine.is_some() { engine::LOADER } else { "" })?;
    engine::write(engine.as_deref(), &engine_stamp, out_dir)?;
    fs::write(&stamp_path, stamp)?;
    eprintln!("Built {}", out_dir.join(bindings::ENTRY).display());
    Ok(())
}

fn fingerprint(path: &Path) -> Result<String> {
    let metadata = fs::metadata(path)?;
    Ok(format!("{} {} {:?}\n", path.display(), metadata.len(), metadata.modified()?))
}
