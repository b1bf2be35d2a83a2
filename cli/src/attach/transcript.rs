use everturn::limits;
use everturn_attach::protocol::News;

/// Under the harness's own limit, which would cut the text a second time.
const KEPT: usize = limits::TOOL_OUTPUT - 1024;
/// A failure's cause is usually at the end, so most of what is kept is from there.
const HEAD: usize = KEPT / 4;
const MOST_NEWS: usize = 4 * 1024;

/// The start and the end of a command's output.
#[derive(Default)]
pub struct Transcript {
    head: String,
    tail: String,
    total: u64,
}

fn last(text: &str, bytes: usize) -> &str {
    text.get(text.ceil_char_boundary(text.len().saturating_sub(bytes))..).unwrap_or_default()
}

impl Transcript {
    pub fn push(&mut self, text: &str) {
        let room = if self.tail.is_empty() { HEAD - self.head.len() } else { 0 };
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.head += head;
        self.tail += tail;
        self.total += text.len() as u64;
        if self.tail.len() > 2 * KEPT {
            self.tail = last(&self.tail, KEPT).to_owned();
        }
    }

    pub fn text(&self) -> String {
        let (head, tail) = (&self.head, last(&self.tail, KEPT - self.head.len()));
        match self.total - (head.len() + tail.len()) as u64 {
            0 => format!("{head}{tail}"),
            missing => format!("{head}\n[{missing} bytes left out: the output was too long]\n{tail}"),
        }
    }

    pub fn since(&self, seen: u64) -> Option<News> {
        let unseen = usize::try_from(self.total.saturating_sub(seen)).unwrap_or(usize::MAX);
        let gap = if unseen > MOST_NEWS { "[…]\n" } else { "" };
        let text = || format!("{gap}{}", last(&self.text(), unseen.min(MOST_NEWS)));
        (unseen > 0).then(|| News::Output { text: text(), seen: self.total })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_both_ends_and_counts_the_rest() {
        for (piece, count) in [("三\n", 10), ("三\n", 100_000), (&*"三".repeat(50_000), 3)] {
            let mut transcript = Transcript::default();
            (0..count).for_each(|_| transcript.push(piece));
            let (text, whole) = (transcript.text(), piece.repeat(count));
            let Some((head, rest)) = text.split_once("\n[") else {
                assert_eq!(text, whole);
                continue;
            };
            let (missing, tail) = rest.split_once(" bytes left out: the output was too long]\n").unwrap();
            assert!(whole.starts_with(head) && whole.ends_with(tail) && text.len() < limits::TOOL_OUTPUT);
            assert_eq!(head.len() + missing.parse::<usize>().unwrap() + tail.len(), whole.len());
        }
    }
}
