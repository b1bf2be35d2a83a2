use std::fmt;

use serde::Deserialize;

/// An error that the Worker answered with. Find it with `error.downcast_ref()`.
#[derive(Debug, Clone, Deserialize)]
pub struct Refusal {
    #[serde(skip)]
    pub status: u16,
    pub code: String,
    pub message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}
