//! Decides which regular expressions the validator is given, since it would compile any.

use std::collections::BTreeMap;

use regex_automata::dfa::{StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::syntax;

const LONGEST: usize = 2048;
const MOST_BYTES_EACH: usize = 512 * 1024;
/// For all the patterns of one schema.
pub const MOST_BYTES: usize = 8 * 1024 * 1024;
/// What a compiled pattern takes besides its automaton.
const OVERHEAD_BYTES: usize = 16 * 1024;

/// In ECMA-262 these are ASCII, and the validator reads them so.
const CLASSES: [(&str, &str); 6] = [
    (r"\d", "[0-9]"),
    (r"\D", "[^0-9]"),
    (r"\w", "[0-9A-Za-z_]"),
    (r"\W", "[^0-9A-Za-z_]"),
    (r"\b", r"(?-u:\b)"),
    (r"\B", r"(?-u:\B)"),
];

#[derive(Default)]
pub struct Patterns {
    known: BTreeMap<String, Option<usize>>,
    spent: usize,
}

impl Patterns {
    /// About the most memory that matching takes. `None` if that is too much, or if the pattern needs
    /// backtracking, as lookarounds and backreferences do.
    pub fn size(&mut self, pattern: &str) -> Option<usize> {
        if let Some(size) = self.known.get(pattern) {
            return *size;
        }
        if pattern.len() > LONGEST || self.spent > MOST_BYTES {
            return None;
        }
        let size = automaton_size(pattern);
        self.spent += size.unwrap_or(MOST_BYTES_EACH / 2);
        self.known.insert(pattern.to_owned(), size);
        size
    }
}

/// Matching builds states of a DFA as it needs them, so the whole DFA is its bound.
fn automaton_size(pattern: &str) -> Option<usize> {
    syntax::parse(pattern).ok()?;
    let spell_out =
        |part: &str| CLASSES.iter().fold(part.to_owned(), |part, (from, to)| part.replace(from, to));
    let in_ascii = pattern.split(r"\\").map(spell_out).collect::<Vec<_>>().join(r"\\");
    let limit = Some(MOST_BYTES_EACH);
    let config = dense::Config::new()
        .start_kind(StartKind::Unanchored)
        .dfa_size_limit(limit)
        .determinize_size_limit(limit);
    let nfa = thompson::Config::new().nfa_size_limit(limit);
    let dfa = dense::Builder::new().configure(config).thompson(nfa).build(&in_ascii).ok()?;
    Some(2 * dfa.memory_usage() + OVERHEAD_BYTES)
}
