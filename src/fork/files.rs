//! Files. Each version is filed under the entry that announces it, so a fork finds the ones it inherited in
//! its ancestors, as they were, with nothing copied.

use std::collections::BTreeMap;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::Request;
use crate::core::Core;
use crate::state::{Segment, keys};
use crate::storage::{SEQ_END, Scan, Write};
use crate::{ConversationId, Cx, Error, Peer, Result, Tx, json, limits};

/// The kind of the entry that each change appends, with the data `{path, size, summary}`.
const CHANGED: &str = "everturn.file";
const VERSIONS_PER_READ: Scan = Scan { backward: false, rows: 1000, bytes: usize::MAX };

/// One version of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileInfo {
    /// Absolute, with `/` between its parts.
    pub path: String,
    /// In bytes.
    pub size: u64,
    /// The entry that announced this version.
    pub seq: u64,
}

/// By path: the `seq` of its newest version, and that version's size unless it is a removal.
type Versions = BTreeMap<String, (u64, Option<u64>)>;

/// The absolute form of `path`, which is taken from `directory` unless it starts with `/`.
pub fn resolve_path(directory: &str, path: &str) -> Result<String> {
    let base = if path.starts_with('/') { "" } else { directory };
    let mut parts = Vec::new();
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    let path = format!("/{}", parts.join("/"));
    if path.contains(char::is_control) {
        return Err(Error::invalid("a path must not hold control characters"));
    }
    limits::check("the length of a path", path.len(), limits::PATH).map(|()| path)
}

fn versions_of(path: &str) -> Range<String> {
    keys::file(path, 0)..keys::file(path, SEQ_END)
}

impl Tx<'_> {
    /// Writes a file, or with `None` removes it, and appends an entry with `summary`. A conversation and its
    /// sub-agents share their files. Secrets are masked if it is text.
    pub fn set_file(&mut self, path: &str, content: Option<Vec<u8>>, summary: &str) -> Result<()> {
        let masked = |content| match String::from_utf8(content) {
            Ok(mut text) => {
                self.core.secrets.mask_string(&mut text);
                text.into_bytes()
            }
            Err(binary) => binary.into_bytes(),
        };
        self.set_file_verbatim(&self.core.secrets.mask(path), content.map(masked), summary)
    }

    /// Like [`set_file`](Self::set_file), but masks nothing. It is for a person's own file, and for edits of it.
    pub fn set_file_verbatim(&mut self, path: &str, content: Option<Vec<u8>>, summary: &str) -> Result<()> {
        let path = resolve_path("/", path)?;
        if path == "/" {
            return Err(Error::invalid("a file needs a name"));
        }
        let size = content.as_ref().map(Vec::len);
        limits::check("the size of a file", size.unwrap_or(0), limits::FILE)?;
        let data = serde_json::json!({ "path": path, "size": size, "summary": summary });
        let seq = self.within(ConversationId::ROOT, |tx| tx.record(CHANGED, &data))?;
        content.into_iter().for_each(|content| self.put_bytes(keys::file_content(seq), content));
        self.put(keys::file(&path, seq), &size)
    }

    /// Whether a file has changed since the version that was read, or, with `None`, exists though it did not.
    pub fn file_has_changed(&self, path: &str, read: Option<&FileInfo>) -> Result<bool> {
        let own = self.core.own_versions(versions_of(path), SEQ_END)?.pop_first().map(|(_, version)| version);
        Ok(own.is_some_and(|(seq, size)| size.map(|_| seq) != read.map(|read| read.seq)))
    }
}

impl Cx {
    /// The files under a directory, at any depth, sorted by path.
    pub async fn files(&self, directory: &str) -> Result<Vec<FileInfo>> {
        self.core().files(directory).await
    }

    /// The file at a path.
    pub async fn file(&self, path: &str) -> Result<Option<FileInfo>> {
        self.core().file(path).await
    }

    /// The content of one version of a file.
    pub async fn file_content(&self, file: &FileInfo) -> Result<Vec<u8>> {
        self.core().file_content(file).await
    }
}

impl Core {
    fn ancestry(&self) -> Result<Vec<Segment>> {
        Ok(self.state()?.live_root()?.ancestry.clone())
    }

    pub async fn files(&self, directory: &str) -> Result<Vec<FileInfo>> {
        let directory = resolve_path("/", directory)?;
        self.find_files(keys::files_under(&directory), false).await
    }

    pub async fn file(&self, path: &str) -> Result<Option<FileInfo>> {
        Ok(self.find_files(versions_of(&resolve_path("/", path)?), true).await?.pop())
    }

    async fn find_files(&self, keys: Range<String>, is_one_path: bool) -> Result<Vec<FileInfo>> {
        let ancestry = self.ancestry()?;
        let mut versions = self.own_versions(keys.clone(), SEQ_END)?;
        for Segment { conversation, incarnation, last } in ancestry.into_iter().rev() {
            if is_one_path && !versions.is_empty() {
                break;
            }
            let request = Request::FileVersions { incarnation, keys: keys.clone(), at: last };
            let mut older: Versions = self.call(Peer::Conversation(&conversation), &request).await?;
            older.append(&mut versions);
            versions = older;
        }
        Ok(versions
            .into_iter()
            .filter_map(|(path, (seq, size))| Some(FileInfo { path, size: size?, seq }))
            .collect())
    }

    pub async fn file_content(&self, file: &FileInfo) -> Result<Vec<u8>> {
        let Some(holder) = self.ancestry()?.into_iter().find(|segment| file.seq <= segment.last) else {
            return self.own_content(file.seq);
        };
        let request = Request::FileContent { incarnation: holder.incarnation, seq: file.seq };
        Ok(STANDARD.decode(self.call::<String>(Peer::Conversation(&holder.conversation), &request).await?)?)
    }

    pub(super) fn own_content(&self, seq: u64) -> Result<Vec<u8>> {
        self.storage()
            .record(&keys::file_content(seq))?
            .ok_or_else(|| Error::failed("the file's content is missing"))
    }

    pub(super) fn own_versions(&self, keys: Range<String>, at: u64) -> Result<Versions> {
        let mut versions = Versions::new();
        self.each_version(keys, |path, seq, size| {
            if seq <= at {
                versions.insert(path.to_owned(), (seq, size));
            }
            limits::check("the number of files", versions.len(), limits::LISTED_FILES)
        })?;
        Ok(versions)
    }

    /// For a deleted conversation: the writes that remove the versions which no fork can see.
    pub(super) fn files_after(&self, last: u64) -> Result<Vec<Write>> {
        let mut writes = vec![Write::DeleteRange(keys::file_content(last + 1)..keys::file_content(SEQ_END))];
        self.each_version(keys::files_under("/"), |path, seq, _| {
            writes.extend((seq > last).then(|| Write::Delete { key: keys::file(path, seq) }));
            Ok(())
        })?;
        Ok(writes)
    }

    fn each_version(
        &self,
        mut keys: Range<String>,
        mut visit: impl FnMut(&str, u64, Option<u64>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let page = self.storage().records(&keys.start..&keys.end, VERSIONS_PER_READ)?;
            for (key, size) in &page {
                if let Some((path, seq)) = keys::file_in(key) {
                    visit(path, seq, json::decode("a file's size", size)?)?;
                }
            }
            match page.last().filter(|_| page.len() == VERSIONS_PER_READ.rows) {
                Some((last, _)) => keys.start = format!("{last}\t"),
                None => return Ok(()),
            }
        }
    }
}
