use serde::{Deserialize, Serialize};

use crate::{Block, Entry, EntryKind, Error, Result, json, limits};

/// Something to submit to a conversation.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Input {
    /// Text and images. It may be empty with `rewind_to` or `reset`.
    pub content: Vec<Block>,
    /// Becomes the submission's id. Submitting the same one again changes nothing and returns that
    /// submission; with other content it is a conflict.
    pub request_id: Option<String>,
    /// Who wrote it, as the model is told. Nothing verifies this.
    pub author: Option<String>,
    /// The verified user, as tools are told. Only a host that has authenticated them should set it.
    pub user: Option<String>,
    /// What to do if a run is going.
    pub when_busy: WhenBusy,
    /// Store it without asking the model.
    pub append_only: bool,
    /// First hide everything after this entry from the model. With content that is an edit, and without it
    /// the model answers again.
    pub rewind_to: Option<u64>,
    /// Start the model's context afresh, with `content` as the note that it is left.
    pub reset: bool,
    /// A daily budget that its run draws on, besides the conversation's.
    pub budget: Option<String>,
    /// Replaces that budget's configured `daily_usd`, for this run.
    pub daily_usd: Option<f64>,
}

/// What becomes of an input while a run is going.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhenBusy {
    /// It waits, and gets a run of its own.
    #[default]
    FollowUp,
    /// It joins the run after the current round of tools.
    Steer,
    /// It is refused.
    Reject,
}

impl Input {
    /// A message of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![Block::text(text)], ..Self::default() }
    }

    /// A reset that asks the model nothing.
    pub fn reset(note: Option<String>) -> Self {
        let content = note.into_iter().map(Block::text).collect();
        Self { content, reset: true, append_only: true, ..Self::default() }
    }

    pub(crate) fn check(&mut self) -> Result<()> {
        limits::check("the number of blocks in a message", self.content.len(), limits::MESSAGE_BLOCKS)?;
        let names = [
            ("request_id", &self.request_id),
            ("author", &self.author),
            ("user", &self.user),
            ("budget", &self.budget),
        ];
        for (what, name) in names {
            name.iter().try_for_each(|name| limits::check_name(what, name))?;
        }
        if self.daily_usd.is_some_and(|usd| !(usd.is_finite() && usd >= 0.0)) {
            return Err(Error::invalid("daily_usd must be 0 or more"));
        }
        self.content.retain(|block| block.as_text().is_none_or(|text| !text.trim().is_empty()));
        if self.content.is_empty() && self.rewind_to.is_none() && !self.reset {
            return Err(Error::invalid("content is empty"));
        }
        let text = self.content.iter().filter_map(Block::as_text).map(str::len).sum();
        limits::check("the size of a message's text", text, limits::MESSAGE_TEXT)?;
        let (mut images, mut image_bytes) = (0, 0);
        for block in &mut self.content {
            match block {
                Block::Text { replay, .. } => *replay = None,
                Block::Image(image) => {
                    image.check()?;
                    (images, image_bytes) = (images + 1, image_bytes + image.data.len());
                }
                _ => return Err(Error::invalid("content may hold only text and image blocks")),
            }
        }
        limits::check("the number of images in a message", images, limits::CONTEXT_IMAGES)?;
        limits::check("the size of a message's images", image_bytes, limits::CONTEXT_IMAGE_BYTES)
    }

    /// Tells a repeated request from a different one under the same id.
    pub(crate) fn digest(&self) -> Result<String> {
        let meaning = (&self.content, &self.user, self.append_only, self.rewind_to, self.reset);
        Ok(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&json::encode(&meaning)?)))
    }

    pub(crate) fn into_entries(self, submission: &str) -> Vec<Entry> {
        let rewind =
            self.rewind_to.map(|to| Entry { to: Some(to), ..Entry::new(EntryKind::Rewind, Vec::new()) });
        let kind = if self.reset { EntryKind::Reset } else { EntryKind::User };
        let message = (self.reset || !self.content.is_empty())
            .then(|| Entry { author: self.author, ..Entry::new(kind, self.content) });
        let entries = rewind.into_iter().chain(message);
        entries.map(|entry| Entry { submission: Some(submission.to_owned()), ..entry }).collect()
    }
}
