//! Cutting Markdown into messages.

const FENCE: &str = "```";
/// Of a fence's opening line, which names a language.
const LONGEST_OPENING: usize = 32;

/// Pieces of at most `limit` bytes, cut between paragraphs, lines or words. A code block that is cut is
/// closed, and opened again in the next piece.
pub fn split(text: &str, limit: usize) -> Vec<String> {
    let room = limit.saturating_sub(LONGEST_OPENING + FENCE.len() + 2).max(8);
    let (mut pieces, mut rest, mut opening) = (Vec::new(), text.trim_end(), None);
    while !rest.is_empty() {
        let (body, tail) = cut(rest, room);
        let mut piece = opening.map_or_else(|| body.to_owned(), |opening| format!("{opening}\n{body}"));
        for line in body.lines().map(str::trim).filter(|line| line.starts_with(FENCE)) {
            if line.matches(FENCE).count() == 1 {
                opening = opening.xor(Some(if line.len() <= LONGEST_OPENING { line } else { FENCE }));
            }
        }
        if opening.is_some() {
            piece.extend(["\n", FENCE]);
        }
        if !body.trim().is_empty() {
            pieces.push(piece);
        }
        rest = tail;
    }
    pieces
}

fn cut(text: &str, room: usize) -> (&str, &str) {
    if text.len() <= room {
        return (text, "");
    }
    let (head, tail) = text.split_at(text.floor_char_boundary(room));
    let at_gap = ["\n\n", "\n", " "].into_iter().find_map(|gap| {
        let at = head.rfind(gap).filter(|at| *at > room / 2)?;
        text.get(..at).zip(text.get(at + gap.len()..))
    });
    at_gap.unwrap_or((head, tail))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loses_nothing_and_keeps_to_the_limit() {
        for text in ["word ".repeat(500), "語".repeat(500), "a line\n\nand more\n".repeat(200)] {
            let pieces = split(&text, 200);
            assert!(pieces.iter().all(|piece| piece.len() <= 200));
            let solid = |text: &str| text.split_whitespace().collect::<String>();
            assert_eq!(solid(&pieces.concat()), solid(&text));
        }
        assert!(split(" \n", 200).is_empty());
    }

    #[test]
    fn reopens_a_code_block() {
        let pieces = split(&format!("```rust\n{}```\nDone", "    let x = 1;\n".repeat(30)), 200);
        assert!(pieces.len() > 2);
        for piece in &pieces {
            assert!(piece.len() <= 200 && piece.starts_with("```rust\n    let"), "{piece}");
            assert_eq!(piece.matches(FENCE).count(), 2, "{piece}");
        }
    }
}
