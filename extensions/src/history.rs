//! `history`: lets the model look up all that was ever said, including what compaction or a reset hid.

use std::fmt::Write;

use everturn::prelude::*;
use everturn::{Entry, EntryKind, PageRequest, clip, limits};

const SEARCH: &str = "search_history";
const READ: &str = "read_history";
const MOST_MATCHES: usize = 20;
const EXCERPT_CHARS: usize = 400;
const MOST_READ_ENTRIES: usize = 20;

/// Search everything ever said in this conversation, including what you no longer remember. Newest first.
#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Words that must all occur, in any case. Parts of words match too.
    query: String,
    /// Search only entries before this number.
    before: Option<u64>,
}

/// Read entries of this conversation in full, by the numbers that a search gave.
#[derive(Deserialize, JsonSchema)]
struct Read {
    /// The first entry.
    from: u64,
    /// How many, up to 20. The default is 1.
    count: Option<usize>,
}

/// The `history` extension, with the tools `search_history` and `read_history`.
pub fn extension() -> Extension {
    Extension::new("history")
        .tool(Tool::new(SEARCH, search).read_only())
        .tool(Tool::new(READ, read).read_only())
}

/// A plain scan. An index would cost rows on every turn, and would miss short words in scripts that have no spaces.
async fn search(cx: Cx, args: Search) -> Result<String> {
    let query = fold(&args.query);
    let terms: Vec<&str> = query.split_whitespace().collect();
    let first_term = terms.first().ok_or_else(|| Error::invalid("the query is empty"))?;
    let (mut report, mut matches) = (String::new(), 0);
    let mut before = args.before.or(Some(u64::MAX));
    while before.is_some() {
        let page = cx.entries(PageRequest { after: None, before, limit: Some(limits::PAGE_LENGTH) }).await?;
        for entry in page.entries.iter().rev() {
            let text = said(entry);
            let folded = fold(&text);
            if !terms.iter().all(|term| folded.contains(term)) {
                continue;
            }
            if matches == MOST_MATCHES {
                return Ok(format!("{report}There are more. Search again with before = {}.", entry.seq + 1));
            }
            matches += 1;
            let position = folded.split(first_term).next().map_or(0, |lead| lead.chars().count());
            let excerpt: String =
                text.chars().skip(position.saturating_sub(EXCERPT_CHARS / 3)).take(EXCERPT_CHARS).collect();
            writeln!(report, "{} {}\n", heading(entry), everturn::quote_if_headed(&excerpt))?;
        }
        before = page.next;
    }
    Ok(if matches == 0 { "Nothing matches.".to_owned() } else { report })
}

async fn read(cx: Cx, args: Read) -> Result<String> {
    let count = args.count.unwrap_or(1).clamp(1, MOST_READ_ENTRIES);
    let page = cx
        .entries(PageRequest { after: Some(args.from.saturating_sub(1)), before: None, limit: Some(count) })
        .await?;
    let mut report = String::new();
    for entry in &page.entries {
        writeln!(
            report,
            "{} {}\n",
            heading(entry),
            everturn::quote_if_headed(&clip(&said(entry), limits::TOOL_OUTPUT / count))
        )?;
    }
    Ok(if report.is_empty() { "There is no such entry.".to_owned() } else { report })
}

/// Lower case, one character for one, so that a position in the result is a position in the text.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let lower = |c: char| c.to_lowercase().next().unwrap_or(c);
    text.chars().map(|c| if c == 'ς' { 'σ' } else { lower(c) }).collect()
}

/// Earlier searches are left out, or each would find itself.
fn said(entry: &Entry) -> String {
    let is_ours = |tool: &str| tool == SEARCH || tool == READ;
    if entry.tool.as_deref().is_some_and(is_ours) {
        return String::new();
    }
    let mut text = entry.text();
    for call in entry.calls().filter(|call| !is_ours(&call.name)) {
        let _ =
            write!(text, "\n{}({})", call.name, serde_json::to_string(&call.arguments).unwrap_or_default());
    }
    text
}

fn heading(entry: &Entry) -> String {
    let speaker = match entry.kind {
        EntryKind::User => entry.author.as_deref().unwrap_or("user"),
        EntryKind::Assistant => "assistant",
        EntryKind::ToolResult => entry.tool.as_deref().unwrap_or("tool"),
        EntryKind::Compaction => "summary",
        _ => "note",
    };
    let date = crate::time::zoned(entry.at, None).map(|time| time.date().to_string()).unwrap_or_default();
    format!("[{} {date} {speaker}]", entry.seq)
}
