//! For a task that follows its conversation, such as one that passes answers on to a chat service.

use crate::agent::run::Run;
use crate::{Approval, Block, Cx, Result, Task, TaskView};

impl Cx {
    /// The live tasks, oldest first, sub-agents' included.
    pub fn tasks(&self) -> Result<Vec<TaskView>> {
        self.core().task_views()
    }

    /// What waits for a person, sub-agents' calls included.
    pub fn approvals(&self) -> Result<Vec<Approval>> {
        Ok(self.core().state()?.approvals())
    }

    /// The `seq` of the conversation's newest entry.
    pub fn last_seq(&self) -> Result<u64> {
        Ok(self.core().bounds(self.conversation())?.0)
    }

    /// What the model has written of the response that it is streaming.
    pub fn text_in_flight(&self) -> Result<String> {
        let run = self.core().state()?.tasks.named(self.conversation(), Run::NAME);
        let drafts = self.core().drafts.borrow();
        let content = run.and_then(|run| drafts.get(&run)).map(|draft| draft.content()).unwrap_or_default();
        Ok(content.iter().filter_map(Block::as_text).collect())
    }

    /// The text that a section, named `EXTENSION.SECTION`, has in the model's context. A section that returns this
    /// stays as it was first rendered, across restarts and in forks.
    pub async fn current_section(&self, name: &str) -> Result<Option<String>> {
        let context = self.core().context(self.conversation()).await?;
        let mut sections = context.prompt().into_iter().flat_map(|prompt| &prompt.sections);
        Ok(sections.find(|section| section.name == name).map(|section| section.text.clone()))
    }

    /// Resolves at the next commit, or sooner. It keeps the conversation awake, so use it only while other
    /// tasks are running.
    pub async fn changed(&self) {
        self.core().changed().await;
    }
}
