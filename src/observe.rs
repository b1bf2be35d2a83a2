//! For a task that follows its conversation, such as one that passes answers on to a chat service.

use std::any::Any;
use std::rc::Rc;
use std::time::Duration;

use crate::agent::run::Run;
use crate::{Approval, Block, ConversationId, Cx, Error, Extension, Result, Task, TaskView, Tx};

impl Extension {
    /// Gives its tasks a value that is not stored, such as a client with its keys. They read it with
    /// [`Cx::resource`].
    pub fn resource<T: 'static>(mut self, value: Rc<T>) -> Self {
        self.resources.push(value);
        self
    }
}

impl Cx {
    /// The [resource](Extension::resource) of this type that an installed extension has, or else the
    /// [configuration](crate::Config::resource).
    pub fn resource<T: 'static>(&self) -> Result<Rc<T>> {
        let installed = self.core().registry.installed();
        let resources = installed.iter().rev().flat_map(|extension| &extension.resources);
        resources
            .chain(self.core().config.resources.iter().rev())
            .find_map(|resource| Rc::<dyn Any>::clone(resource).downcast().ok())
            .ok_or_else(|| Error::failed(format!("no extension has a {}", std::any::type_name::<T>())))
    }

    /// Whether this phase was begun before, and so may have had effects that no step remembers.
    pub fn is_rerun(&self) -> bool {
        self.was_cut_off()
    }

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

    /// Whether this runs in a sub-agent's conversation.
    pub fn is_subagent(&self) -> bool {
        self.conversation() != ConversationId::ROOT
    }

    /// Resolves at the next commit, or sooner. It keeps the conversation awake, so use it only while other
    /// tasks are running.
    pub async fn changed(&self) {
        self.core().changed().await;
    }

    /// What `work` gives, or `None` if it takes longer than `limit`.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        self.core().within(limit, work).await
    }
}

impl Tx<'_> {
    /// The `seq` of this conversation's newest entry.
    pub fn last_seq(&mut self) -> Result<u64> {
        Ok(self.head()?.last_seq)
    }

    /// Stop, as [`Conversation::abort`](crate::Conversation::abort) does it.
    pub fn abort_foreground(&mut self) -> Result<()> {
        self.stop_everything()
    }
}
