//! Files that the tools keep away from.

use everturn::prelude::*;
use glob::{MatchOptions, Pattern};

const DEFAULTS: [&str; 23] = [
    ".env",
    ".env.*",
    "*.env",
    "!.env.example",
    ".envrc",
    ".dev.vars",
    ".dev.vars.*",
    "!.dev.vars.example",
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "id_rsa*",
    "id_dsa*",
    "id_ecdsa*",
    "id_ed25519*",
    ".ssh",
    ".aws",
    ".gnupg",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".git-credentials",
];

/// macOS and Windows open `.env` when asked for `.ENV`.
const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: false,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// Glob patterns for the files and directories that the file tools refuse and do not show, in every environment.
/// To replace the default, pass one to [`Config::resource`].
///
/// A pattern matches at any depth, unless it starts with `/`. One that starts with `!` lets files in again, and
/// the last that matches decides.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct IgnorePatterns(Vec<Rule>);

#[derive(Debug, Clone)]
struct Rule {
    written: String,
    pattern: Pattern,
    /// It has no `/`, so it is held against each name in a path, which is far quicker.
    is_name: bool,
}

impl Rule {
    fn parse(written: String) -> Result<Self> {
        let glob = written
            .strip_prefix('!')
            .unwrap_or(&written)
            .trim()
            .trim_start_matches("./")
            .trim_end_matches('/');
        let wrong = |why: &str| Error::invalid(format!("{written:?} is not a pattern: {why}"));
        if glob.is_empty() || glob.contains(['{', '\\']) {
            return Err(wrong("write one for each name, with `/` between directories"));
        }
        let is_name = !glob.contains('/');
        let glob = if is_name || glob.starts_with('/') { glob.to_owned() } else { format!("/**/{glob}") };
        Ok(Self { pattern: Pattern::new(&glob).map_err(|error| wrong(error.msg))?, written, is_name })
    }

    fn matches(&self, path: &str) -> bool {
        if self.is_name {
            return path.split('/').any(|name| self.pattern.matches_with(name, MATCHING));
        }
        let directories = path.match_indices('/').filter_map(|(end, _)| path.get(..end));
        directories.chain([path]).any(|path| self.pattern.matches_with(path, MATCHING))
    }
}

impl IgnorePatterns {
    /// Whether the file at an absolute path is ignored.
    pub fn covers(&self, path: &str) -> bool {
        self.0.iter().rev().find(|rule| rule.matches(path)).is_some_and(|rule| !rule.written.starts_with('!'))
    }

    /// The error that a tool gives for such a file.
    pub fn check(&self, path: &str) -> Result<()> {
        if self.covers(path) {
            return Err(Error::invalid(format!(
                "{path} may hold secrets, so `ignore_patterns` keeps the tools from it"
            )));
        }
        Ok(())
    }
}

impl Default for IgnorePatterns {
    fn default() -> Self {
        Self(DEFAULTS.into_iter().filter_map(|written| Rule::parse(written.to_owned()).ok()).collect())
    }
}

impl TryFrom<Vec<String>> for IgnorePatterns {
    type Error = Error;

    /// `...` stands for the default list.
    fn try_from(patterns: Vec<String>) -> Result<Self> {
        let mut rules = Vec::new();
        for written in patterns {
            rules.extend(if written == "..." { Self::default().0 } else { vec![Rule::parse(written)?] });
        }
        Ok(Self(rules))
    }
}

impl From<IgnorePatterns> for Vec<String> {
    fn from(patterns: IgnorePatterns) -> Self {
        patterns.0.into_iter().map(|rule| rule.written).collect()
    }
}
