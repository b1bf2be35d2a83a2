//! File tools that run where the files are, so that a search is one message and not one for each file.

use std::fmt;
use std::rc::Rc;

use everturn::Secrets;
use everturn::prelude::*;
use serde_json::Value;

use super::{Environment, IgnorePatterns, tools};

/// An environment whose calls are carried out elsewhere. Install it as a [resource](Extension::resource).
pub struct HandOver {
    /// Its name.
    pub environment: &'static str,
    /// Is given the working directory and the call. It may run again after a restart, so it should only
    /// [start a task](ToolOutput::task).
    pub start: fn(&str, FileCall) -> ToolOutput,
}

/// A call of a file tool, to be sent to its files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileCall {
    pub(super) tool: String,
    pub(super) arguments: Value,
    pub(super) ignored: IgnorePatterns,
}

impl fmt::Display for FileCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.tool, self.arguments.get("path").and_then(Value::as_str).unwrap_or("."))
    }
}

impl FileCall {
    /// Whether running it twice does no harm.
    pub fn only_reads(&self) -> bool {
        !matches!(&*self.tool, "write" | "edit")
    }

    /// Runs it, outside any conversation. `secrets` are masked before a file is searched or cut.
    pub async fn perform(
        self,
        files: Rc<dyn Environment<()>>,
        directory: &str,
        secrets: Secrets,
    ) -> Result<ToolOutput> {
        tools::perform(self, files, directory, secrets).await
    }
}
