//! Finds secrets however they were escaped. Encoders disagree on which characters to escape, so each character
//! is matched by itself, in any of its spellings.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

/// A shorter piece of base64 could turn up by chance.
const SHORTEST_BASE64: usize = 9;
/// JSON is often put into a JSON string, and each time its backslashes double.
const JSON_DEPTH: usize = 6;

/// The ways to write one character, or the one way to write a run of letters and digits.
type Spellings = Vec<String>;

pub struct Patterns {
    all: Vec<Vec<Spellings>>,
    /// By a text's next byte: bit `n % 64` is set if pattern `n` can start there.
    starters: [u64; 256],
}

pub struct Search {
    /// In order, and with no overlap.
    pub found: Vec<Range<usize>>,
    /// From here on, the text may be the start of a secret. It is the text's length if none is.
    pub open: usize,
}

impl Patterns {
    pub fn new(secrets: &[String]) -> Self {
        let mut forms: Vec<String> =
            secrets.iter().flat_map(|secret| base64_forms(secret).chain([secret.clone()])).collect();
        forms.sort();
        forms.dedup();
        let (all, mut starters) = (forms.iter().map(|form| parts(form)).collect::<Vec<_>>(), [0; 256]);
        for (index, pattern) in all.iter().enumerate() {
            for byte in pattern.first().into_iter().flatten().filter_map(|spelling| spelling.bytes().next()) {
                starters.get_mut(usize::from(byte)).into_iter().for_each(|bits| *bits |= 1 << (index % 64));
            }
        }
        Self { all, starters }
    }

    pub fn search(&self, text: &str) -> Search {
        let mut search = Search { found: Vec::new(), open: text.len() };
        for (start, byte) in text.bytes().enumerate() {
            let mut bits = self.starters.get(usize::from(byte)).copied().unwrap_or_default();
            while bits != 0 {
                for pattern in self.all.iter().skip(bits.trailing_zeros() as usize).step_by(64) {
                    search.try_at(pattern, text.as_bytes(), start);
                }
                bits &= bits - 1;
            }
        }
        search
    }
}

impl Search {
    fn try_at(&mut self, pattern: &[Spellings], text: &[u8], start: usize) {
        let second = text.get(start + 1);
        let may_start =
            |spelling: &String| spelling.as_bytes().get(1).zip(second).is_none_or(|(a, b)| a == b);
        if !pattern.first().is_some_and(|first| first.iter().any(may_start)) {
            return;
        }
        // More than one, since `%` or `\` may be itself or the start of its own escape.
        let (mut ends, mut next) = (vec![start], Vec::new());
        for spellings in pattern {
            for end in ends.drain(..) {
                let rest = text.get(end..).unwrap_or_default();
                for spelling in spellings.iter().map(String::as_bytes) {
                    if rest.starts_with(spelling) {
                        next.push(end + spelling.len());
                    } else if spelling.starts_with(rest) {
                        self.open = self.open.min(start);
                    }
                }
            }
            if next.is_empty() {
                return;
            }
            next.sort_unstable();
            next.dedup();
            std::mem::swap(&mut ends, &mut next);
        }
        let end = ends.pop().unwrap_or(start);
        match self.found.last_mut() {
            Some(last) if start < last.end => last.end = last.end.max(end),
            _ => self.found.push(start..end),
        }
    }
}

fn parts(secret: &str) -> Vec<Spellings> {
    let mut parts = Vec::new();
    for piece in secret.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let plain = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        parts.extend((!plain.is_empty()).then(|| vec![plain.to_owned()]));
        parts.extend(piece.chars().next_back().filter(|_| plain != piece).map(spellings));
    }
    parts
}

fn spellings(c: char) -> Spellings {
    let url: String = c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect();
    let unicode: String = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    let code = u32::from(c);
    let own: &[&str] = match c {
        ' ' => &["+"],
        '"' => &["\\\"", "&quot;"],
        '\\' => &["\\\\"],
        '/' => &["\\/"],
        '\n' => &["\\n", "\r\n", "\\r\\n"],
        '\r' => &["\\r"],
        '\t' => &["\\t"],
        '&' => &["&amp;"],
        '<' => &["&lt;"],
        '>' => &["&gt;"],
        _ => &[],
    };
    let mut all = vec![
        c.to_string(),
        url.to_lowercase(),
        url.replace('%', "%25"),
        url,
        unicode.to_uppercase().replace('U', "u"),
        unicode,
        format!("&#{code};"),
        format!("&#x{code:x};"),
        format!("&#x{code:X};"),
    ];
    all.extend(own.iter().map(|spelling| (*spelling).to_owned()));
    let mut escaped: Vec<_> = all.iter().filter(|spelling| spelling.contains('\\')).cloned().collect();
    for _ in 1..JSON_DEPTH {
        escaped.iter_mut().for_each(|it| *it = it.replace('\\', "\\\\").replace('"', "\\\""));
        all.extend(escaped.iter().cloned());
    }
    all.sort();
    all.dedup();
    all
}

/// The characters that a secret alone decides, at each of the three offsets that it can have in encoded data.
fn base64_forms(secret: &str) -> impl Iterator<Item = String> {
    let forms = (0..3usize).flat_map(move |offset| {
        let bytes = [&vec![0; offset], secret.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..bytes.len() * 8 / 6;
        [STANDARD_NO_PAD.encode(&bytes), URL_SAFE_NO_PAD.encode(&bytes)]
            .map(|encoded| encoded.get(own.clone()).unwrap_or_default().to_owned())
    });
    forms.filter(|form| form.len() >= SHORTEST_BASE64)
}
