//! Cuts a response body into server-sent events, or collects it whole when it is plain JSON.

use everturn::model::ModelError;

use crate::draft::{MAX_BYTES, too_large};

/// One unit of a response.
pub enum Frame<'a> {
    /// An event's data.
    Event(&'a [u8]),
    /// The data of an event that is marked as an error.
    Error(&'a [u8]),
    /// A body that was not streamed.
    Whole(&'a [u8]),
}

type Sink<'s> = &'s mut dyn FnMut(Frame<'_>) -> Result<(), ModelError>;

/// The parser's state between pieces of the body.
#[derive(Default)]
pub struct Frames {
    /// The most bytes in one frame, if that is not what a model may send.
    limit: Option<usize>,
    /// The first byte decides this, because hosts mislabel their content types.
    is_json: Option<bool>,
    /// The unfinished line, or all of a JSON body.
    pending: Vec<u8>,
    /// The last line ended in a carriage return, so a line feed may still belong to it.
    after_return: bool,
    data: Vec<u8>,
    is_error: bool,
    /// The latest `id`, which counts only once its event is complete.
    id: Vec<u8>,
    last_id: Vec<u8>,
    retry_ms: Option<u64>,
}

impl Frames {
    /// A parser that fails on a frame of over `limit` bytes.
    pub fn with_limit(limit: usize) -> Self {
        Self { limit: Some(limit), ..Self::default() }
    }

    /// The id of the last complete event, from which a stream can be resumed.
    pub fn last_id(&self) -> Option<String> {
        (!self.last_id.is_empty()).then(|| String::from_utf8_lossy(&self.last_id).into())
    }

    /// The pause that the stream asks for before it is resumed.
    pub fn retry_ms(&self) -> Option<u64> {
        self.retry_ms
    }

    /// Hands over each frame that `piece` completes.
    pub fn push(&mut self, mut piece: &[u8], sink: Sink<'_>) -> Result<(), ModelError> {
        if self.is_json.is_none() {
            // White space and a byte order mark may come first.
            while let [b' ' | b'\t' | b'\r' | b'\n' | 0xEF | 0xBB | 0xBF, rest @ ..] = piece {
                piece = rest;
            }
            self.is_json = piece.first().map(|first| matches!(first, b'{' | b'['));
        }
        while self.is_json == Some(false) && !piece.is_empty() {
            if std::mem::take(&mut self.after_return) {
                piece = piece.strip_prefix(b"\n").unwrap_or(piece);
            }
            let end = memchr::memchr2(b'\n', b'\r', piece);
            let Some((line, [ending, rest @ ..])) = end.map(|end| piece.split_at(end)) else { break };
            self.after_return = *ending == b'\r';
            piece = rest;
            if self.pending.is_empty() {
                self.line(line, sink)?;
            } else {
                append(&mut self.pending, line, self.limit)?;
                let line = std::mem::take(&mut self.pending);
                self.line(&line, sink)?;
            }
        }
        append(&mut self.pending, piece, self.limit)
    }

    /// Hands over what is left when the body ends, since some hosts leave out the last blank line.
    pub fn finish(&mut self, sink: Sink<'_>) -> Result<(), ModelError> {
        let rest = std::mem::take(&mut self.pending);
        if self.is_json == Some(true) {
            return sink(Frame::Whole(&rest));
        }
        self.line(&rest, sink)?;
        self.line(b"", sink)
    }

    fn line(&mut self, line: &[u8], sink: Sink<'_>) -> Result<(), ModelError> {
        if let Some(data) = line.strip_prefix(b"data:") {
            append(&mut self.data, data, self.limit)?;
            self.data.push(b'\n');
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.is_error = name.trim_ascii() == b"error";
        } else if let Some(error) = line.strip_prefix(b"error:") {
            // Older llama.cpp servers use a field of their own.
            sink(Frame::Error(error))?;
        } else if let Some(id) = line.strip_prefix(b"id:") {
            id.trim_ascii().clone_into(&mut self.id);
        } else if let Some(retry) = line.strip_prefix(b"retry:") {
            self.retry_ms = String::from_utf8_lossy(retry).trim().parse().ok().or(self.retry_ms);
        } else if line.is_empty() {
            self.last_id.clone_from(&self.id);
            let data = self.data.trim_ascii();
            if std::mem::take(&mut self.is_error) {
                sink(Frame::Error(data))?;
            } else if !data.is_empty() {
                sink(Frame::Event(data))?;
            }
            self.data.clear();
        }
        Ok(())
    }
}

fn append(buffer: &mut Vec<u8>, bytes: &[u8], limit: Option<usize>) -> Result<(), ModelError> {
    let (needed, limit) = (buffer.len().saturating_add(bytes.len()), limit.unwrap_or(MAX_BYTES));
    if needed > limit {
        return Err(too_large());
    }
    // It doubles, but not past the limit. One more byte is for the line feed after data.
    if needed >= buffer.capacity() && !bytes.is_empty() {
        buffer.reserve_exact(needed.max(2 * buffer.capacity()).min(limit) + 1 - buffer.len());
    }
    buffer.extend_from_slice(bytes);
    Ok(())
}
