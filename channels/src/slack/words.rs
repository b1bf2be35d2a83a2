//! All that a person can see in a message, as text for the model.

use everturn::clip;
use serde_json::Value;

use super::incoming::{list, text};

/// Slack cuts a message's own text at 40,000 characters.
const LONGEST: usize = 160 * 1024;
/// Where a block keeps what it shows, in the order it is shown. New kinds of block reuse these names.
const SHOWN: [&str; 20] = [
    "title",
    "subtitle",
    "label",
    "text",
    "body",
    "description",
    "details",
    "output",
    "fields",
    "elements",
    "element",
    "blocks",
    "child_blocks",
    "tasks",
    "actions",
    "accessory",
    "placeholder",
    "initial_option",
    "options",
    "hint",
];

/// It is empty if there is nothing to read.
pub fn of_message(wire: &Value) -> String {
    let mut parts = vec![body(wire, "/blocks")];
    parts.extend(list(wire, "/attachments").map(|it| attachment(it, wire.get("bot_id").is_some())));
    parts.extend(list(wire, "/files").map(file));
    clip(joined(parts, "\n").trim(), LONGEST).into_owned()
}

/// Beside blocks, `text` is what a notification shows. That may repeat them or add to them.
fn body(wire: &Value, blocks: &str) -> String {
    let said = field(wire, "/text");
    let is_typed =
        wire.get("bot_id").is_none() && list(wire, blocks).all(|it| text(it, "/type") == Some("rich_text"));
    if is_typed && !said.is_empty() {
        return said;
    }
    let shown = joined(list(wire, blocks).map(block), "\n");
    let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    if !shown.is_empty() && letters(&shown).contains(&letters(&said)) {
        shown
    } else {
        joined([said, shown], "\n")
    }
}

/// The recursion is as deep as the JSON, which the parser bounds.
fn block(wire: &Value) -> String {
    let inline = || list(wire, "/elements").map(block).collect::<String>();
    let raw = |pointer| text(wire, pointer).unwrap_or_default();
    match (wire, raw("/type")) {
        (Value::String(text), _) => unescape(text),
        (Value::Array(items), _) => joined(items.iter().map(block), "\n"),
        (_, "text" | "raw_text" | "markdown") => raw("/text").to_owned(),
        (_, "rich_text_section") => inline(),
        (_, "rich_text_quote") => prefixed(&inline(), "> "),
        (_, "rich_text_preformatted") => format!("```\n{}\n```", inline()),
        (_, "rich_text_list") => {
            let indent = "  ".repeat(wire.get("indent").and_then(Value::as_u64).unwrap_or(0).min(8) as usize);
            let mark =
                |number| if raw("/style") == "ordered" { format!("{number}.") } else { "-".to_owned() };
            joined(
                list(wire, "/elements").zip(1..).map(|(it, n)| format!("{indent}{} {}", mark(n), block(it))),
                "\n",
            )
        }
        (_, "user") => format!("<@{}>", raw("/user_id")),
        (_, "channel") => format!("<#{}>", raw("/channel_id")),
        (_, "usergroup") => format!("<!subteam^{}>", raw("/usergroup_id")),
        (_, "broadcast") => format!("<!{}>", raw("/range")),
        (_, "emoji") => format!(":{}:", raw("/name")),
        (_, "date") => raw("/fallback").to_owned(),
        (_, "color") => raw("/value").to_owned(),
        (_, "link") => link(raw("/url"), raw("/text")),
        (_, "button") => format!("(button: {})", link(raw("/url"), &shown_fields(wire))),
        (_, "image") => format!("(image: {})", joined([shown_fields(wire), field(wire, "/alt_text")], ", ")),
        (_, "video") => format!("(video: {})", link(raw("/title_url"), &shown_fields(wire))),
        (_, "table" | "data_table") => {
            let cells = |row| list(row, "").map(|cell| block(cell).replace('\n', " ")).collect::<Vec<_>>();
            joined(list(wire, "/rows").map(|row| format!("| {} |", cells(row).join(" | "))), "\n")
        }
        _ => shown_fields(wire),
    }
}

fn shown_fields(wire: &Value) -> String {
    joined(SHOWN.iter().filter_map(|name| wire.get(name)).map(block), "\n")
}

/// A bot's attachment is its own words, and so is a table that someone pasted. The rest is someone else's.
fn attachment(wire: &Value, is_from_bot: bool) -> String {
    let mut parts = vec![field(wire, "/pretext"), link(&field(wire, "/title_link"), &field(wire, "/title"))];
    parts.push(body(wire, "/blocks"));
    let originals = list(wire, "/message_blocks").filter_map(|it| it.pointer("/message/blocks"));
    let original = joined(originals.map(block), "\n");
    let has_more = || {
        list(wire, "/message_blocks")
            .flat_map(|it| list(it, "/message/blocks"))
            .any(|it| text(it, "/type") != Some("rich_text"))
    };
    if text(wire, "/text").is_none() || has_more() {
        parts.push(original);
    }
    parts.extend(list(wire, "/fields").map(|it| joined([field(it, "/title"), field(it, "/value")], ": ")));
    parts.extend(list(wire, "/actions").map(block));
    parts.extend(list(wire, "/attachments").map(|inner| attachment(inner, true)));
    parts.extend(list(wire, "/files").map(file));
    let content =
        Some(joined(parts, "\n")).filter(|it| !it.is_empty()).unwrap_or_else(|| field(wire, "/fallback"));

    let author = Some(field(wire, "/author_name"))
        .filter(|it| !it.is_empty())
        .unwrap_or(field(wire, "/author_subname"));
    let source = text(wire, "/from_url").or(text(wire, "/original_url")).unwrap_or_default();
    let is_forwarded = ["is_share", "is_msg_unfurl"].iter().any(|flag| wire.get(flag) == Some(&true.into()));
    let is_table = list(wire, "/blocks").any(|it| text(it, "/type") == Some("table"));
    if !is_forwarded && source.is_empty() && (is_from_bot || is_table) {
        return joined([author, content, field(wire, "/footer")], "\n");
    }
    let what = if is_forwarded { "a forwarded message" } else { "a preview" };
    let by = if author.is_empty() { author } else { format!("by {author}") };
    quoted(&joined([what.to_owned(), by, source.to_owned()], ", "), &content)
}

fn file(wire: &Value) -> String {
    let name = text(wire, "/name").or(text(wire, "/title")).unwrap_or("a file");
    let title = text(wire, "/title").filter(|title| *title != name).map(|title| format!(" ({title})"));
    let note = inert(&format!("(attached {name}{}, which you cannot open)", title.unwrap_or_default()));
    let preview = text(wire, "/preview").or(text(wire, "/transcription/preview/content"));
    joined([note, quoted("its start", preview.unwrap_or_default())], "\n")
}

fn quoted(source: &str, content: &str) -> String {
    if content.is_empty() {
        return String::new();
    }
    inert(&format!("(quoted: {})\n{}", source.replace(['\n', '\r'], " "), prefixed(content, "> ")))
}

/// A mention in someone else's words does not call the bot.
fn inert(text: &str) -> String {
    text.replace("<@", "<user ")
}

fn prefixed(text: &str, prefix: &str) -> String {
    let lines = clip(text, LONGEST).lines().map(|line| format!("{prefix}{line}\n")).collect::<String>();
    lines.trim_end().to_owned()
}

fn link(url: &str, label: &str) -> String {
    match (url, label) {
        ("", label) => label.to_owned(),
        (url, "") => format!("<{url}>"),
        (url, label) => format!("<{url}|{label}>"),
    }
}

fn joined(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

fn field(wire: &Value, pointer: &str) -> String {
    text(wire, pointer).map(unescape).unwrap_or_default()
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}
