//! Message ids. They follow from submission ids, so nothing more is stored for them.
//!
//! A user message's id is its first submission's. An edit or a regeneration is another submission for the
//! same message, and each submission has one answer.

const REDO: &str = "#redo-";
const ANSWER: &str = "#answer";

/// A submission id for editing or answering `message` again.
pub fn redo(message: &str, nonce: u64) -> String {
    format!("{message}{REDO}{nonce:x}")
}

pub fn message_of(submission: &str) -> &str {
    submission.rsplit_once(REDO).map_or(submission, |(message, _)| message)
}

pub fn answer_of(submission: &str) -> String {
    format!("{submission}{ANSWER}")
}

pub fn submission_of(answer: &str) -> Option<&str> {
    answer.strip_suffix(ANSWER)
}
