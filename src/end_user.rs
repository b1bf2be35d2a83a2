//! Whether a conversation holds what an end user wrote. Its forks and imported copies do too.

use crate::core::Core;
use crate::state::{Root, keys};
use crate::{ConversationId, Result, Tx};

/// Where storage format 1 first kept the mark.
const MARK_AS_A_NOTE: &str = "memory.end_user";

impl Tx<'_> {
    /// Makes the conversation an end user's for good.
    pub fn mark_as_end_users(&mut self) -> Result<()> {
        if !self.is_end_users()? {
            self.root_mut()?.is_end_users = true;
        }
        Ok(())
    }

    /// Whether it is [marked](Self::mark_as_end_users), has [an end user's id](crate::Config::is_end_users_id), or
    /// is a fork or a copy of such a conversation.
    pub fn is_end_users(&self) -> Result<bool> {
        self.state.root.as_ref().map_or(Ok(false), |root| self.core.is_end_users(root))
    }
}

impl Core {
    pub fn is_end_users(&self, root: &Root) -> Result<bool> {
        let mut ids = root.ancestry.iter().map(|segment| &segment.conversation).chain([&self.id]);
        Ok(root.is_end_users
            || ids.any(|id| (self.config.is_end_users_id)(id))
            || self.storage().record(&keys::note(ConversationId::ROOT, MARK_AS_A_NOTE))?.is_some())
    }
}
