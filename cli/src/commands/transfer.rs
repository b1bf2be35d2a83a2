//! `everturn export` and `everturn import`.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;
use ureq::http::Method;

use crate::Session;
use crate::exit::{Exit, Interruption};
use crate::output::{Progress, harmless_json, remark, say, say_json};
use crate::refusal::Refusal;
use crate::server::{Server, conversation, escaped, persistently};
use crate::settings::random_name;
use crate::words::{megabytes, shell_word};

const PIECE_BYTES: u64 = 1024 * 1024;
/// For a conversation that changes under its export, or a Worker that restarts.
const EXPORT_ATTEMPTS: u32 = 4;

#[derive(clap::Args)]
pub struct ExportOptions {
    /// The conversation
    id: String,
    /// The file, which is replaced only once the export is whole [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ImportOptions {
    /// An export, or - for standard input
    file: PathBuf,
    /// The id to give it, which must be free [default: the one it had]
    id: Option<String>,
}

pub fn export(Session { server, json }: &Session, ExportOptions { id, output }: ExportOptions) -> Result<()> {
    let Some(path) = output.filter(|path| path != Path::new("-")) else {
        return download(server, &id, io::stdout().lock(), io::stdout().is_terminal(), None).map(drop);
    };
    let bytes = save(server, &id, &path)?;
    if *json {
        return say_json(&json!({ "id": id, "file": path, "bytes": bytes }));
    }
    say(&format!("Exported {id} to {} ({})", path.display(), megabytes(bytes)))
}

fn save(server: &Server, id: &str, path: &Path) -> Result<u64> {
    let cannot_write = || format!("cannot write to {}", path.display());
    // A device or a pipe cannot be replaced, and a link should not be.
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return download(server, id, File::create(path).with_context(cannot_write)?, true, None);
    }
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let mut partial = path.clone().into_os_string();
    partial.push(format!(".{}.partial", std::process::id()));
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Ctrl-C must not leave the partial file behind.
    let interruption = Interruption::watch()?;
    let attempt = || {
        let file = options
            .clone()
            .write(true)
            .create(true)
            .truncate(true)
            .open(&partial)
            .with_context(cannot_write)?;
        let bytes = download(server, id, &file, false, Some(&interruption))?;
        file.sync_all().and_then(|()| fs::rename(&partial, &path)).with_context(cannot_write).map(|()| bytes)
    };
    let is_passing = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|refusal: &Refusal| refusal.code == "conflict")
    };
    let mut saved = attempt();
    for _ in 1..EXPORT_ATTEMPTS {
        if saved.as_ref().is_err_and(is_passing) {
            saved = attempt();
        }
    }
    saved.inspect_err(|_| drop(fs::remove_file(&partial)))
}

/// Returns the size. It is an error if the export does not reach its end line.
fn download(
    server: &Server,
    id: &str,
    out: impl Write,
    is_for_terminal: bool,
    interruption: Option<&Interruption>,
) -> Result<u64> {
    #[derive(Deserialize)]
    struct Failure {
        error: Refusal,
    }
    let mut lines = BufReader::new(server.send(Method::GET, &conversation(id, "/export"), &[])?);
    let (mut out, mut progress) = (BufWriter::new(out), Progress::new());
    let (mut line, mut bytes) = (Vec::new(), 0);
    while !line.starts_with(br#"{"type":"end""#) {
        if interruption.is_some_and(Interruption::has_come) {
            return Err(Exit::Interrupted.because("the export was interrupted"));
        }
        line.clear();
        lines.read_until(b'\n', &mut line).map_err(|error| server.unreachable(error))?;
        if !line.ends_with(b"\n") {
            return Err(server.unreachable("the export broke off"));
        }
        if line.starts_with(br#"{"type":"error""#) {
            return Err(serde_json::from_slice::<Failure>(&line)?.error.into());
        }
        bytes += line.len() as u64;
        if is_for_terminal {
            out.write_all(harmless_json(std::str::from_utf8(&line)?).as_bytes())?;
        } else {
            out.write_all(&line)?;
            progress.show(|| format!("Exporting, {}", megabytes(bytes)));
        }
    }
    Ok(out.flush().map(|()| bytes)?)
}

pub fn import(Session { server, json }: &Session, ImportOptions { file, id }: ImportOptions) -> Result<()> {
    let cannot_read = || format!("cannot read {}", file.display());
    let (mut source, size): (Box<dyn Read>, _) = if file == Path::new("-") {
        (Box::new(io::stdin()), 0)
    } else {
        (Box::new(File::open(&file).with_context(cannot_read)?), fs::metadata(&file)?.len())
    };
    let mut read = || {
        let mut piece = Vec::new();
        source.by_ref().take(PIECE_BYTES).read_to_end(&mut piece).with_context(cannot_read).map(|_| piece)
    };
    let first = read()?;
    let id = id.unwrap_or_else(|| id_in(&first));
    upload(server, &id, first, read, size).with_context(|| format!("cannot import {}", file.display()))?;
    if *json {
        return say_json(&json!({ "id": id, "status": "paused" }));
    }
    say(&format!("Imported {id}"))?;
    remark(&format!("It is paused. When the original has stopped: everturn unpause {}", shell_word(&id)));
    Ok(())
}

/// If the first line names none, any will do: the Worker refuses the file, and says why.
fn id_in(start: &[u8]) -> String {
    #[derive(Deserialize)]
    struct Header {
        id: String,
    }
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
    let header = serde_json::Deserializer::from_slice(start).into_iter().next().and_then(Result::ok);
    header.map_or_else(|| random_name(10), |Header { id }| id)
}

fn upload(
    server: &Server,
    id: &str,
    first: Vec<u8>,
    mut read: impl FnMut() -> Result<Vec<u8>>,
    size: u64,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Accepted {
        next: Option<String>,
    }
    let send = |cursor: &str, piece: &[u8], more: bool| {
        let path = conversation(id, &format!("/import?more={more}&cursor={}", escaped(cursor)));
        server.exchange(Method::POST, &path, piece).map(|Accepted { next }| next.unwrap_or_default())
    };
    // The first piece is never the last, so that every piece which could finish the import is safe to repeat.
    let (mut cursor, mut sent, mut progress) = (send("", &first, true)?, first.len() as u64, Progress::new());
    loop {
        let piece = read()?;
        cursor = persistently(|| send(&cursor, &piece, !piece.is_empty()))?;
        if piece.is_empty() {
            return Ok(());
        }
        sent += piece.len() as u64;
        progress.show(|| match size {
            0 => format!("Importing, {}", megabytes(sent)),
            _ => format!("Importing, {} of {}", megabytes(sent), megabytes(size)),
        });
    }
}
