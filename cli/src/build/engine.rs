//! Adds code mode's JavaScript engine to a build.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use super::confine::confine;

pub const FILE: &str = "engine.wasm";
const PACKAGED: &str = "node_modules/quickjs-wasi/quickjs.wasm";

/// What Rust cannot do for itself: import a module, and catch a trap, which passes through any wasm caller.
pub const LOADER: &str = r#"globalThis.everturnEngine = {
  load: () => import("./engine.wasm").then((module) => module.default),
  attempt(call, args) {
    try {
      return call(...args);
    } catch (error) {
      return String(error);
    }
  },
};
"#;

/// Looks where Node would.
pub fn find() -> Result<Option<PathBuf>> {
    Ok(env::current_dir()?.ancestors().map(|dir| dir.join(PACKAGED)).find(|path| path.is_file()))
}

/// Rewriting the engine is slow, so it is done again only when `stamp` has changed.
pub fn write(engine: Option<&Path>, stamp: &str, out_dir: &Path) -> Result<()> {
    let (file, stamp_path) = (out_dir.join(FILE), out_dir.join(".engine-stamp"));
    if file.exists() {
        if engine.is_some() && fs::read_to_string(&stamp_path).is_ok_and(|stored| stored == stamp) {
            return Ok(());
        }
        fs::remove_file(&file)?;
    }
    let Some(engine) = engine else { return Ok(()) };
    fs::write(&stamp_path, "")?;
    let confined = confine(&fs::read(engine)?).with_context(|| format!("cannot use {}", engine.display()))?;
    fs::write(file, confined)?;
    Ok(fs::write(stamp_path, stamp)?)
}
