//! A conversation's files, over HTTP.

use everturn::{Error, ErrorCode, FileInfo};
use serde_json::json;
use worker::ResponseBuilder;

use super::ConversationObject;
use crate::access::Caller;
use crate::reply::{self, Reply};

impl ConversationObject {
    pub(super) async fn list_files(&self, directory: &str) -> Reply {
        reply::json(200, &json!({ "files": self.conversation.files(directory).await? }))
    }

    /// Always as a download, since a model or another user may have written it.
    pub(super) async fn download(&self, path: &str) -> Reply {
        let content = self.conversation.file_content(&self.existing(path).await?).await?;
        let response = ResponseBuilder::new().with_header("content-type", "application/octet-stream")?;
        Ok(response
            .with_header("content-disposition", "attachment")?
            .with_header("x-content-type-options", "nosniff")?
            .fixed(content))
    }

    pub(super) async fn upload(&self, caller: &Caller, path: &str, content: Vec<u8>) -> Reply {
        self.set_file(caller, path, Some(content), "uploaded").await?;
        reply::json(200, &self.existing(path).await?)
    }

    pub(super) async fn remove_file(&self, caller: &Caller, path: &str) -> Reply {
        self.existing(path).await?;
        self.set_file(caller, path, None, "removed").await?;
        reply::empty(204)
    }

    async fn set_file(&self, caller: &Caller, path: &str, content: Option<Vec<u8>>, verb: &str) -> Reply<()> {
        let summary = format!("{verb} by {}", caller.name());
        self.write_bytes(caller, path.len() + content.as_ref().map_or(0, Vec::len), async |conversation| {
            conversation.commit(|tx| tx.set_file_verbatim(path, content, &summary)).await
        })
        .await
    }

    async fn existing(&self, path: &str) -> everturn::Result<FileInfo> {
        self.conversation
            .file(path)
            .await?
            .ok_or_else(|| Error::new(ErrorCode::NotFound, format!("there is no file {path:?}")))
    }
}
