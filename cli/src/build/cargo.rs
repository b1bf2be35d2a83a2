//! Compiles a package to wasm.

use std::env;
use std::io::BufReader;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{Message, Metadata, MetadataCommand, Package, Target};

use super::page;

const TARGET: &str = "wasm32-unknown-unknown";

/// Builds the package and returns the path of its wasm file.
pub fn compile(package: Option<&str>, dev: bool) -> Result<PathBuf> {
    let metadata =
        MetadataCommand::new().other_options(["--filter-platform".into(), TARGET.into()]).exec()?;
    let package = choose(&metadata, package)?;
    ensure!(
        is_worker(package),
        "`{}` is not a Worker: add `crate-type = [\"cdylib\"]` under `[lib]` in {}",
        package.name,
        package.manifest_path
    );

    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    cargo.args(["--package", &package.id.repr]);
    cargo.envs(page::bundle(&metadata)?.map(|files| (page::VARIABLE, files)));
    if dev {
        // Unoptimised wasm is so large that wasm-bindgen and workerd lose more time than rustc saves.
        cargo.args(["--config", "profile.dev.opt-level=1", "--config", "profile.dev.debug=false"]);
    } else {
        cargo.arg("--release");
    }
    let mut child = cargo.stdout(Stdio::piped()).spawn().context("cannot run cargo")?;

    let mut wasm = None;
    for message in Message::parse_stream(BufReader::new(child.stdout.take().context("cargo has no output")?))
    {
        if let Message::CompilerArtifact(artifact) = message?
            && artifact.package_id == package.id
            && artifact.target.is_cdylib()
        {
            wasm = artifact.filenames.into_iter().find(|file| file.extension() == Some("wasm"));
        }
    }
    ensure!(child.wait()?.success(), "cargo could not build `{}` for {TARGET}", package.name);
    Ok(wasm.context("cargo produced no wasm file")?.into())
}

fn choose<'a>(metadata: &'a Metadata, name: Option<&str>) -> Result<&'a Package> {
    let packages = metadata.workspace_packages();
    if let Some(name) = name.or_else(|| metadata.workspace_metadata.pointer("/everturn/worker")?.as_str()) {
        let package = packages.into_iter().find(|package| package.name == name);
        return package.with_context(|| format!("this workspace has no package `{name}`"));
    }
    let workers: Vec<_> = packages.iter().copied().filter(|package| is_worker(package)).collect();
    match (workers.as_slice(), packages.as_slice()) {
        ([only], _) | ([], [only]) => Ok(only),
        _ => bail!("name the Worker's package with --package, or as `workspace.metadata.everturn.worker`"),
    }
}

fn is_worker(package: &Package) -> bool {
    package.targets.iter().any(Target::is_cdylib)
}
