//! The attached directory, as the file tools' environment.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use everturn::{Error, ErrorCode, Result, limits, resolve_path};
use everturn_extensions::workspace::{Environment, Pending, Rewrite};
use futures::FutureExt;
use ignore::WalkBuilder;

use super::Stop;
use crate::exit::Exit;

const GIT: &str = ".git";

/// The directory that file tools cannot leave.
#[derive(Clone)]
pub struct Root {
    /// With no symbolic link in it.
    real: String,
    typed: String,
    /// It holds the servers' secrets, and names programs that the next start would run.
    mcp_config: Option<PathBuf>,
}

impl Root {
    pub fn new(directory: &Path, mcp_config: Option<&Path>) -> anyhow::Result<Self> {
        let real = fs::canonicalize(directory).ok().filter(|real| real.is_dir());
        let real =
            real.ok_or_else(|| Exit::Usage.because(format!("{} is not a directory", directory.display())))?;
        let text =
            |path: &Path| path.to_str().map(str::to_owned).context("the directory's name is not UTF-8");
        // The shell's name for the current directory is the one that an MCP client will give.
        let here = std::env::var("PWD").unwrap_or_default();
        let typed = resolve_path(&here, &text(directory)?).ok();
        let typed = typed.filter(|typed| fs::canonicalize(typed).is_ok_and(|it| it == real));
        let (real, mcp_config) = (text(&real)?, mcp_config.map(fs::canonicalize).transpose()?);
        Ok(Self { typed: typed.unwrap_or_else(|| real.clone()), real, mcp_config })
    }

    pub fn path(&self) -> &str {
        &self.real
    }

    pub fn spellings(&self) -> Vec<String> {
        vec![self.real.clone(), self.typed.clone()]
    }

    /// Where a path really leads, which must be inside. It need not exist.
    pub fn locate(&self, path: &str) -> Result<PathBuf> {
        let outside = || Error::invalid(format!("{path} is outside the attached directory, {}", self.real));
        let plain = PathBuf::from(resolve_path("/", path)?);
        // Refused before it is looked at, so that an error cannot tell what exists out there.
        if !plain.starts_with(&self.real) && !plain.starts_with(&self.typed) {
            return Err(outside());
        }
        let existing = plain.ancestors().find(|it| it.symlink_metadata().is_ok()).ok_or_else(outside)?;
        // A link that leads nowhere fails here too. Writing through it could create a file anywhere.
        let mut real = fs::canonicalize(existing).map_err(|_| outside())?;
        real.extend(plain.components().skip(existing.components().count()));
        if !real.starts_with(&self.real) {
            return Err(outside());
        }
        if self.mcp_config.as_ref() == Some(&real) {
            return Err(Error::invalid(format!(
                "{path} configures this machine's MCP servers, and is off limits"
            )));
        }
        Ok(real)
    }
}

pub struct Disk {
    pub root: Root,
    pub stop: Stop,
}

fn failed(path: &str) -> impl Fn(io::Error) -> Error {
    move |error| Error::failed(format!("{path}: {error}"))
}

impl Disk {
    fn check_is_wanted(&self) -> Result<()> {
        if self.stop.is_asked() { Err(Error::new(ErrorCode::Aborted, "it was stopped")) } else { Ok(()) }
    }

    /// Leaves out links, and what git ignores.
    fn walk(&self, directory: &str) -> Result<Vec<(String, u64)>> {
        let (real, mut files) = (self.root.locate(directory)?, Vec::new());
        let mut walk = WalkBuilder::new(&real);
        for entry in walk.hidden(false).filter_entry(|entry| entry.file_name() != GIT).build().flatten() {
            self.check_is_wanted()?;
            let metadata = entry.metadata().ok().filter(|metadata| entry.depth() > 0 && metadata.is_file());
            let name = entry.path().strip_prefix(&real).ok().and_then(Path::to_str);
            let path = name.and_then(|name| resolve_path(directory, name).ok());
            files.extend(path.zip(metadata.map(|metadata| metadata.len())));
            if files.len() > limits::LISTED_FILES {
                let message =
                    format!("{directory} has over {} files; name a subdirectory", limits::LISTED_FILES);
                return Err(Error::new(ErrorCode::TooLarge, message));
            }
        }
        files.sort_unstable();
        Ok(files)
    }

    fn load(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.check_is_wanted()?;
        let real = self.root.locate(path)?;
        match fs::metadata(&real) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Ok(metadata) if metadata.is_dir() => return Ok(None),
            // Opening a pipe would wait for ever.
            Ok(metadata) if !metadata.is_file() => {
                return Err(Error::invalid(format!("{path} is not a file")));
            }
            metadata => metadata.map_err(failed(path))?,
        };
        let mut content = Vec::new();
        File::open(real)
            .and_then(|file| file.take(limits::FILE as u64 + 1).read_to_end(&mut content))
            .map_err(failed(path))?;
        if content.len() > limits::FILE {
            return Err(Error::new(ErrorCode::TooLarge, format!("{path} is over {} bytes", limits::FILE)));
        }
        Ok(Some(content))
    }

    fn rewrite(&self, path: &str, rewrite: Rewrite<'_>) -> Result<String> {
        let real = self.root.locate(path)?;
        // A hook or a setting there would run a command that nobody approved.
        if real.iter().any(|name| name.eq_ignore_ascii_case(GIT)) {
            return Err(Error::invalid(format!("{path} is git's own; change it with a command")));
        }
        let (content, summary) = rewrite(self.load(path)?.as_deref())?;
        replace(&real, &content).map(|()| summary).map_err(failed(path))
    }
}

/// The file is whole at every moment, and keeps its permissions.
fn replace(file: &Path, content: &[u8]) -> io::Result<()> {
    let permissions = fs::metadata(file).ok().map(|metadata| metadata.permissions());
    if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
    }
    let directory = file.parent().ok_or(ErrorKind::IsADirectory)?;
    fs::create_dir_all(directory)?;
    let mut draft =
        tempfile::Builder::new().prefix(".everturn-").make_in(directory, |path| File::create_new(path))?;
    permissions.map_or(Ok(()), |permissions| draft.as_file().set_permissions(permissions))?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}

impl Environment<()> for Disk {
    fn real_path(&self, path: &str) -> Result<String> {
        Ok(self.root.locate(path)?.to_string_lossy().into_owned())
    }

    fn list<'a>(&'a self, _: &'a (), directory: &'a str) -> Pending<'a, Vec<(String, u64)>> {
        async move { self.walk(directory) }.boxed_local()
    }

    fn read<'a>(&'a self, _: &'a (), path: &'a str) -> Pending<'a, Option<Vec<u8>>> {
        async move { self.load(path) }.boxed_local()
    }

    fn change<'a>(&'a self, _: &'a (), path: &'a str, rewrite: Rewrite<'a>) -> Pending<'a, String> {
        async move { self.rewrite(path, rewrite) }.boxed_local()
    }
}
