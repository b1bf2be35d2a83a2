//! Bundles the web chat for a project that takes `everturn-web` from a repository, which has only its source.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Metadata;
use serde_json::{Map, Value, json};

use crate::output::remark;

/// Tells `everturn-web` where its files are.
pub const VARIABLE: &str = "EVERTURN_PAGE";
const CRATE: &str = "everturn-web";
const SCRIPT: &str = "scripts/lib/page.ts";

/// The directory of the page's files, unless the crate is not used or has them already.
pub fn bundle(metadata: &Metadata) -> Result<Option<PathBuf>> {
    let Some(package) = metadata.packages.iter().find(|package| package.name == CRATE) else {
        return Ok(None);
    };
    let own = package.manifest_path.parent().context("a manifest has no directory")?.as_std_path();
    let repository = own.join("../..");
    if own.join("dist/index.html").is_file() || metadata.workspace_members.contains(&package.id) {
        return Ok(None);
    }
    // Cargo's copy of a repository is not ours to write in.
    let work = metadata.target_directory.as_std_path().join("everturn-page");
    let (stamp, dist) = (work.join("stamp"), work.join("web/server/dist"));
    let source = format!("{} {}", package.id, own.display());
    if package.source.is_some() && fs::read_to_string(&stamp).is_ok_and(|built| built == source) {
        return Ok(Some(dist));
    }

    remark("Bundling the web chat");
    let _ = fs::remove_file(&stamp);
    for part in ["web/chat", "web/client", "tsconfig.json", SCRIPT] {
        copy(&repository.join(part), &work.join(part))
            .with_context(|| format!("cannot copy the web chat's {part}"))?;
    }
    let manifest: Value = serde_json::from_slice(&fs::read(repository.join("package.json"))?)?;
    let needed = package.metadata.pointer("/everturn/npm").and_then(Value::as_array).into_iter().flatten();
    let pinned = |name: &str| Some((name.to_owned(), manifest.get("devDependencies")?.get(name)?.clone()));
    let dependencies: Map<_, _> = needed.filter_map(Value::as_str).filter_map(pinned).collect();
    fs::write(
        work.join("package.json"),
        json!({ "type": "module", "dependencies": dependencies }).to_string(),
    )?;
    let npm = if cfg!(windows) { "npm.cmd" } else { "npm" };
    run(&work, npm, &["install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"])?;
    run(&work, "node", &["--eval", &format!("import('./{SCRIPT}').then((page) => page.buildPage())")])?;
    fs::write(stamp, source)?;
    Ok(Some(dist))
}

fn run(directory: &Path, program: &str, arguments: &[&str]) -> Result<()> {
    let advice =
        "the web chat needs Node 26 and npm; to do without it, remove `everturn-web` from the project";
    let status = Command::new(program).args(arguments).current_dir(directory).stdout(io::stderr()).status();
    ensure!(status.context(advice)?.success(), "`{program} {}` failed: {advice}", arguments.join(" "));
    Ok(())
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_dir() {
        return fs::read_dir(from)?
            .try_for_each(|entry| entry.and_then(|it| copy(&it.path(), &to.join(it.file_name()))));
    }
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(from, to).map(drop)
}
