use everturn::prelude::*;
use everturn::{ErrorCode, FileInfo};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

/// What an [`Environment`]'s methods return.
pub type Pending<'a, T> = LocalBoxFuture<'a, Result<T>>;

/// Computes a file's new content from its old, if it had any, and sums up the change.
pub type Rewrite<'a> = &'a dyn Fn(Option<&[u8]>) -> Result<(Vec<u8>, String)>;

/// A place with files, and perhaps a shell. Paths are absolute. Its context is `()` where a
/// [`FileCall`](super::FileCall) is performed.
pub trait Environment<Context = Cx> {
    /// The files under a directory, at any depth, with their sizes, sorted by path.
    fn list<'a>(&'a self, cx: &'a Context, directory: &'a str) -> Pending<'a, Vec<(String, u64)>>;

    /// A file's content, or `None` if there is no such file.
    fn read<'a>(&'a self, cx: &'a Context, path: &'a str) -> Pending<'a, Option<Vec<u8>>>;

    /// Rewrites or creates a file, and returns the summary.
    fn change<'a>(&'a self, cx: &'a Context, path: &'a str, rewrite: Rewrite<'a>) -> Pending<'a, String>;

    /// Where a path leads, if it can pass through links. `ignore_patterns` is held against that too.
    fn real_path(&self, path: &str) -> Result<String> {
        Ok(path.to_owned())
    }

    /// Whether a change is made only together with its tool's result, so that a call can be replayed.
    fn commits_changes(&self) -> bool {
        false
    }

    /// Its shell, if it can run commands. Only then is there a `bash` tool.
    fn shell(&self) -> Option<&dyn Shell> {
        None
    }
}

/// Runs commands for an [`Environment`].
pub trait Shell {
    /// Runs a command in a directory.
    fn run<'a>(&'a self, cx: &'a Cx, directory: &'a str, command: &'a str) -> Pending<'a, ToolOutput>;

    /// Whether a person must approve each command.
    fn needs_approval(&self) -> bool {
        true
    }
}

/// The default environment: files in the conversation's own storage.
pub struct Stored;

async fn load(cx: &Cx, path: &str) -> Result<Option<(FileInfo, Vec<u8>)>> {
    let Some(file) = cx.file(path).await? else { return Ok(None) };
    let content = cx.file_content(&file).await?;
    Ok(Some((file, content)))
}

impl Environment for Stored {
    fn list<'a>(&'a self, cx: &'a Cx, directory: &'a str) -> Pending<'a, Vec<(String, u64)>> {
        async move { Ok(cx.files(directory).await?.into_iter().map(|file| (file.path, file.size)).collect()) }
            .boxed_local()
    }

    fn read<'a>(&'a self, cx: &'a Cx, path: &'a str) -> Pending<'a, Option<Vec<u8>>> {
        async move { Ok(load(cx, path).await?.map(|(_, content)| content)) }.boxed_local()
    }

    fn change<'a>(&'a self, cx: &'a Cx, path: &'a str, rewrite: Rewrite<'a>) -> Pending<'a, String> {
        async move {
            let (read, old) = load(cx, path).await?.unzip();
            let (content, summary) = rewrite(old.as_deref())?;
            let (path, recorded) = (path.to_owned(), summary.clone());
            cx.on_commit(move |tx| {
                // Calls of one response run side by side, and neither of two edits may be lost.
                if tx.file_has_changed(&path, read.as_ref())? {
                    return Err(Error::new(
                        ErrorCode::Conflict,
                        format!("{path} changed meanwhile, so nothing was written; try again"),
                    ));
                }
                tx.set_file_verbatim(&path, Some(content), &recorded)
            });
            Ok(summary)
        }
        .boxed_local()
    }

    fn commits_changes(&self) -> bool {
        true
    }
}
