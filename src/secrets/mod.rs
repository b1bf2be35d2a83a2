//! Keeps configured values out of what is stored, shown and sent to models.

mod pattern;
mod stream;

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use self::pattern::Patterns;
pub use self::stream::MaskedStream;
use crate::json::{self, Raw};
use crate::{Block, Conversation, Cx, Result};

/// Values to mask, as they are and as JSON, URLs, HTML and base64 write them. Clones share their work.
///
/// ```
/// let secrets = everturn::Secrets::new(["open sesame/7"]);
/// assert_eq!(secrets.mask("?key=open+sesame%2F7"), "?key=[secret]");
/// ```
#[derive(Clone, Default)]
pub struct Secrets(Arc<Inner>);

#[derive(Default)]
struct Inner {
    values: Vec<String>,
    /// Built at first use, so that waking does not pay for it.
    patterns: OnceLock<Patterns>,
}

impl Secrets {
    /// What takes a secret's place.
    pub const MASK: &str = "[secret]";

    /// An empty value is ignored.
    pub fn new(values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let values = values.into_iter().map(Into::into).filter(|value| !value.is_empty()).collect();
        Self(Arc::new(Inner { values, patterns: OnceLock::new() }))
    }

    /// The conversations of a process have the same secrets, so they share one set of patterns.
    pub(crate) fn shared(values: Vec<String>) -> Self {
        thread_local! {
            static LATEST: RefCell<Secrets> = RefCell::default();
        }
        LATEST.with_borrow_mut(|latest| {
            if latest.0.values != values {
                *latest = Self::new(values);
            }
            latest.clone()
        })
    }

    /// The text, borrowed if it holds no secret. Mask a text before you cut it.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.patterns().search(text).found;
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        let (mut masked, mut done) = (String::new(), 0);
        for range in found {
            masked.extend([text.get(done..range.start).unwrap_or_default(), Self::MASK]);
            done = range.end;
        }
        Cow::Owned(masked + text.get(done..).unwrap_or_default())
    }

    /// Masks a text in place, and returns whether it held a secret.
    pub fn mask_string(&self, text: &mut String) -> bool {
        let Cow::Owned(masked) = self.mask(text) else { return false };
        *text = masked;
        true
    }

    /// Masks each string and key, and returns whether any held a secret.
    pub fn mask_json(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.mask_string(text),
            Value::Array(items) => {
                items.iter_mut().filter_map(|item| self.mask_json(item).then_some(())).count() > 0
            }
            Value::Object(fields) => {
                let mut held = false;
                for (mut key, mut field) in std::mem::take(fields) {
                    held |= self.mask_string(&mut key) | self.mask_json(&mut field);
                    fields.insert(key, field);
                }
                held
            }
            _ => false,
        }
    }

    pub(crate) fn mask_raw(&self, raw: Raw) -> Result<Raw> {
        if self.patterns().search(raw.get()).found.is_empty() {
            return Ok(raw);
        }
        let mut value = serde_json::from_str(raw.get())?;
        self.mask_json(&mut value);
        json::raw(&value)
    }

    pub(crate) fn mask_blocks(&self, blocks: &mut [Block]) {
        for block in blocks {
            if let Block::Text { text, .. } = block {
                self.mask_string(text);
            }
        }
    }

    fn patterns(&self) -> &Patterns {
        self.0.patterns.get_or_init(|| Patterns::new(&self.0.values))
    }
}

impl Cx {
    /// The configured secrets, for what the harness does not mask itself, such as a task's state.
    pub fn secrets(&self) -> &Secrets {
        &self.core().secrets
    }
}

impl Conversation {
    /// The configured secrets.
    pub fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }
}
