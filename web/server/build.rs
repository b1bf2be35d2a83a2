//! Lists the built page's files for `include_bytes!`. Without them the crate still compiles, so that cargo
//! works before npm has run.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let own = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    // `everturn build` sets this when it has had to bundle the page itself.
    let dist = env::var_os("EVERTURN_PAGE").map_or_else(|| own.join("dist"), PathBuf::from);
    println!("cargo::rerun-if-env-changed=EVERTURN_PAGE");
    // Cargo takes a path that does not exist to have changed, every time.
    println!("cargo::rerun-if-changed={}", if dist.exists() { &dist } else { &own }.display());

    let mut paths = Vec::new();
    if dist.exists() {
        paths = fs::read_dir(dist)?.map(|file| Ok(file?.path())).collect::<std::io::Result<_>>()?;
    }
    paths.sort();
    let mut files = String::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        write!(files, "({name:?}, include_bytes!({path:?})),")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("files.rs"), format!("&[{files}]"))?)
}
