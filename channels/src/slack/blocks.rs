//! Posts, in Block Kit.

use serde_json::{Value, json};

use crate::{Card, CardState, Post};

pub const APPROVE: &str = "everturn_approve";
pub const DENY: &str = "everturn_deny";
/// A Markdown block holds 12,000 characters, and [`defuse`] can add half as many again.
pub const LONGEST_TEXT: usize = 8000;
/// `chat.update` refuses a `text` of more than 4,000 bytes.
const LONGEST_FALLBACK: usize = 3900;
/// A section holds 3,000 characters, and Slack may count some as two.
const SECTION_CHARS: usize = 1500;
const GROUPS: [&str; 3] = ["channel", "here", "everyone"];
/// Cannot be seen, and breaks no line.
const WORD_JOINER: char = '\u{2060}';

#[derive(Clone, Copy)]
pub enum Style {
    Markdown,
    /// For Markdown that Slack refuses, as it does when that becomes more than 50 blocks.
    Plain,
}

/// The `text`, which notifications show, and the `blocks`.
pub fn render(post: &Post, style: Style) -> (String, Value) {
    match (post, style) {
        (Post::Text(text), Style::Markdown) => {
            (fallback(text), json!([{ "type": "markdown", "text": defuse(text) }]))
        }
        (Post::Text(text), Style::Plain) => (fallback(text), verbatim(text).into()),
        (Post::Card(card), _) => render_card(card),
    }
}

fn render_card(card: &Card) -> (String, Value) {
    let line = |text: &str| json!({ "type": "section", "text": { "type": "mrkdwn", "text": text, "verbatim": true } });
    let mut title = format!("Approval for `{}` in <#{}>", fallback(&card.tool), card.channel);
    let mut blocks = vec![line(&title)];
    blocks.extend(verbatim(&card.arguments));
    let button = |label, action, style| {
        let value = format!("{} {}", card.conversation, card.approval);
        let label = json!({ "type": "plain_text", "text": label });
        json!({ "type": "button", "text": label, "action_id": action, "style": style, "value": value })
    };
    blocks.push(match &card.state {
        CardState::Open => {
            let buttons = [button("Approve", APPROVE, "primary"), button("Deny", DENY, "danger")];
            json!({ "type": "actions", "elements": buttons })
        }
        CardState::Closed(why) => {
            title = format!("{title}: {why}");
            line(why)
        }
    });
    (title, blocks.into())
}

fn verbatim(text: &str) -> Vec<Value> {
    let characters: Vec<char> = defuse(text).chars().collect();
    let section = |text: String| json!({ "type": "section", "text": { "type": "plain_text", "text": text, "emoji": false } });
    characters.chunks(SECTION_CHARS).map(|chunk| section(chunk.iter().collect())).collect()
}

/// The start of a text, as mrkdwn in which nothing is a mention.
pub fn fallback(text: &str) -> String {
    let mut escaped = defuse(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    escaped.truncate(escaped.floor_char_boundary(LONGEST_FALLBACK));
    escaped
}

/// Breaks `<!channel>`, `@here` and the like. Entities would do that too, but would show in code.
fn defuse(text: &str) -> String {
    let starts =
        |text: &str, word: &str| text.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
    let mut defused = String::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        defused.push(character);
        let rest = characters.as_str();
        let pings = match character {
            '<' => rest.starts_with('!') && !["!--", "![", "!doctype"].iter().any(|code| starts(rest, code)),
            '@' => GROUPS.iter().any(|group| starts(rest, group)),
            _ => false,
        };
        defused.extend(pings.then_some(WORD_JOINER));
    }
    defused
}
