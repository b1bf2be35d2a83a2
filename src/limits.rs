//! The bounds that the harness enforces. Input past one is refused with its name.

use std::time::Duration;

use serde_json::Value;

use crate::{Error, ErrorCode, Result};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Bytes of text in one message.
pub const MESSAGE_TEXT: usize = 2 * MIB;
/// Blocks in one message.
pub const MESSAGE_BLOCKS: usize = 1000;
/// Bytes of base64 in one image. This and the side are the lowest limits of any provider.
pub const IMAGE: usize = 5 * MIB;
/// Pixels along either side of an image.
pub(crate) const IMAGE_SIDE: usize = 8000;
/// Bytes in a request id, an author, a title or the like.
pub const NAME: usize = 256;
/// Bytes of instructions.
pub const INSTRUCTIONS: usize = 512 * KIB;
/// Bytes in the focus of a manual compaction.
pub const FOCUS: usize = 4 * KIB;
/// Inputs waiting for a run to end.
pub const INBOX_LENGTH: usize = 256;
/// Bytes of input waiting for a run to end.
pub(crate) const INBOX_BYTES: usize = 16 * MIB;
/// Bytes of a tool's text that reach the model. The middle of a longer text is cut out.
pub const TOOL_OUTPUT: usize = 50 * KIB;
/// Bytes of text, or of JSON, in the result of a call that a task makes. A longer one is an error.
pub(crate) const NESTED_RESULT: usize = 4 * MIB;
/// Tool calls run from one response.
pub(crate) const CALLS_PER_TURN: usize = 128;
/// Levels of JSON in tool arguments, schemas, documents and entry data.
pub const NESTING: usize = 64;
/// Values in one JSON text from outside. As a tree, each takes far more memory than its text does.
pub const JSON_NODES: usize = 50_000;
/// Bytes of one string in JSON from outside, once it is quoted.
const JSON_STRING: usize = 12 * MIB;
/// Bytes in a document.
pub(crate) const DOCUMENT: usize = MIB;
/// Bytes in a file.
pub const FILE: usize = 8 * MIB;
/// Bytes in a file's path.
pub const PATH: usize = KIB;
/// Files under a directory that is listed.
pub const LISTED_FILES: usize = 50_000;
/// Bytes in a signal's value.
pub const SIGNAL: usize = 256 * KIB;
/// Live tasks in a conversation and its sub-agents.
pub(crate) const TASKS: usize = 10_000;
/// Bytes of its ancestors' entries that a fork stores a copy of. If its context is larger, it asks them again.
pub const INHERITED_COPY: usize = 128 * KIB;
/// Forks of forks.
pub(crate) const FORK_DEPTH: usize = 64;
/// Sub-agents of sub-agents.
pub(crate) const SUBAGENT_DEPTH: usize = 4;
/// Entries in one page of history.
pub const PAGE_LENGTH: usize = 1000;
/// Bytes after which a page of history ends early.
pub const PAGE_BYTES: usize = 4 * MIB;
/// Bytes in one line of a file that is imported.
pub(crate) const IMPORT_LINE: usize = 32 * MIB;
/// JSON values in one line of a file that is imported.
pub(crate) const IMPORT_NODES: usize = 250_000;
/// Bytes of images sent to a model. Older images are replaced by a note.
pub(crate) const CONTEXT_IMAGE_BYTES: usize = 12 * MIB;
/// Images sent to a model. Providers lower their size limit above this count.
pub(crate) const CONTEXT_IMAGES: usize = 20;
/// Bytes that a model's context takes in memory, images aside. Compaction starts at half of this, whatever the window.
pub(crate) const CONTEXT_TEXT: usize = 8 * MIB;
/// Model requests in one run, unless `max_turns` says otherwise.
pub const DEFAULT_MAX_TURNS: u32 = 50;
/// One model request, however lively its stream.
pub(crate) const REQUEST_TIME: Duration = Duration::from_secs(3600);

/// Refuses a size that is over its limit, and names both.
pub fn check(what: &str, size: usize, limit: usize) -> Result<()> {
    if size > limit {
        return Err(Error::new(ErrorCode::TooLarge, format!("{what} is {size}, over the limit of {limit}")));
    }
    Ok(())
}

/// For text that becomes part of a storage key or a header.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    if name.is_empty() || name.contains(char::is_control) {
        return Err(Error::invalid(format!("{what} must not be empty or hold control characters")));
    }
    check(&format!("the length of {what}"), name.len(), NAME)
}

/// Refuses JSON text that has over [`JSON_NODES`] values. Call it before parsing: it allocates nothing.
pub fn check_json(what: &str, json: &[u8]) -> Result<()> {
    if json.len() < JSON_NODES {
        return Ok(());
    }
    check(&format!("the number of JSON values in {what}"), json_nodes(json), JSON_NODES)?;
    check_json_strings(what, json)
}

/// Refuses JSON text with a string that is longer than any which can be used. A parser's error quotes a string in
/// full and with escapes, and that alone could fill the memory.
pub fn check_json_strings(what: &str, mut json: &[u8]) -> Result<()> {
    let quoted_size = |byte: &u8| match byte {
        0x7f => 6,
        0x80.. | b'\\' => 4,
        _ => 1,
    };
    while json.len() > JSON_STRING / 6
        && let Some(string) = memchr::memchr(b'"', json).and_then(|at| json.get(at + 1..))
    {
        json = after_string(string);
        let size = string.iter().take(string.len() - json.len()).map(quoted_size).sum();
        check(&format!("the size of a string in {what}, with its escapes"), size, JSON_STRING)?;
    }
    Ok(())
}

/// A copy of large JSON text, with `stand_in` in place of each string of over 64 KiB. `None` if it has none.
pub fn without_long_strings(mut json: &[u8], stand_in: &str) -> Option<Vec<u8>> {
    const LONG: usize = 64 * KIB;
    let (mut copy, mut uncopied) = (Vec::new(), json);
    while json.len() > LONG
        && let Some(string) = memchr::memchr(b'"', json).and_then(|at| json.get(at + 1..))
    {
        json = after_string(string);
        if string.len() - json.len() > LONG {
            copy.extend(uncopied.get(..uncopied.len() - string.len())?);
            copy.extend(stand_in.bytes().chain(*b"\""));
            uncopied = json;
        }
    }
    (!copy.is_empty()).then(|| [&copy, uncopied].concat())
}

/// About how many values a JSON text has, and never too few. The text need not be valid.
pub fn json_nodes(mut json: &[u8]) -> usize {
    let mut nodes = 1;
    while let Some((byte, rest)) = json.split_first() {
        nodes += usize::from(matches!(byte, b',' | b'[' | b'{'));
        json = if *byte == b'"' { after_string(rest) } else { rest };
    }
    nodes
}

fn after_string(mut json: &[u8]) -> &[u8] {
    loop {
        match memchr::memchr2(b'"', b'\\', json).and_then(|at| json.get(at..)) {
            Some([b'"', rest @ ..]) => return rest,
            Some([_, _, rest @ ..]) => json = rest,
            _ => return &[],
        }
    }
}

/// Refuses JSON that nests over [`NESTING`] levels.
///
/// Deeper JSON could be written but not read back, since the parser bounds its recursion.
pub fn check_nesting<'a>(what: &str, values: impl IntoIterator<Item = &'a Value>) -> Result<()> {
    if values.into_iter().all(|value| fits(value, NESTING)) {
        return Ok(());
    }
    Err(Error::new(ErrorCode::TooLarge, format!("{what} must not nest over {NESTING} levels")))
}

fn fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| fits(field, levels - 1)),
        _ => true,
    }
}
