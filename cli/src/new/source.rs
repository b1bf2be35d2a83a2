//! Where this command's own source came from. A project takes the other crates from there, so they match it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::{Value, json};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const BUILT_IN: &str = env!("CARGO_MANIFEST_DIR");
/// Each with its directory in the repository.
const CRATES: [(&str, &str); 3] =
    [("everturn", ""), ("everturn-cloudflare", "cloudflare"), ("everturn-web", "web/server")];
/// No Worker uses these, and Cargo would warn of a patch for one.
const NATIVE: [&str; 2] = ["everturn-cli", "everturn-jsonl"];

#[derive(Debug, PartialEq)]
pub enum Source {
    Git {
        url: String,
        commit: String,
    },
    /// With its index, unless that is the default one.
    Registry(Option<String>),
    Checkout(PathBuf),
    /// A directory of unpacked `.crate` files.
    Packages(PathBuf),
}

impl Source {
    pub fn of_this_command() -> Result<Self> {
        installed_as().and_then(|id| Self::of_package(&id)).or_else(Self::on_disk).context(
            "cannot tell where this command's source is; install it again with `cargo install`, and leave it there",
        )
    }

    /// From an id such as `everturn-cli 0.1.0 (git+URL?branch=main#COMMIT)`.
    fn of_package(id: &str) -> Option<Self> {
        let source = id.split_once(" (")?.1.strip_suffix(')')?;
        match source.split_once('+')? {
            ("git", rest) => {
                let (url, commit) = rest.rsplit_once('#')?;
                Some(Self::Git { url: url.split('?').next()?.to_owned(), commit: commit.to_owned() })
            }
            ("registry", index) if index.ends_with("/rust-lang/crates.io-index") => {
                Some(Self::Registry(None))
            }
            ("registry", index) => Some(Self::Registry(Some(index.to_owned()))),
            ("sparse", _) => Some(Self::Registry(Some(source.to_owned()))),
            _ => None,
        }
    }

    fn on_disk() -> Option<Self> {
        let parent = Path::new(BUILT_IN).parent()?;
        if parent.join("cloudflare/Cargo.toml").is_file() {
            return Some(Self::Checkout(parent.to_owned()));
        }
        parent
            .join(format!("everturn-cloudflare-{VERSION}"))
            .is_dir()
            .then(|| Self::Packages(parent.to_owned()))
    }

    /// The end of `[dependencies]`, and any table that they need. A JSON string is a TOML string too.
    pub fn manifest_lines(&self) -> String {
        let version = json!(format!("={VERSION}"));
        let dependency = |(name, directory): (&str, &str)| match self {
            Self::Git { url, commit } => {
                format!("{name} = {{ git = {}, rev = {} }}", json!(url), json!(commit))
            }
            Self::Registry(Some(index)) => {
                format!("{name} = {{ version = {version}, registry-index = {} }}", json!(index))
            }
            Self::Registry(None) | Self::Packages(_) => format!("{name} = {version}"),
            Self::Checkout(root) => by_path(name, &root.join(directory)),
        };
        let mut lines = CRATES.map(dependency).to_vec();
        if let Self::Packages(directory) = self {
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            let patch = |entry: fs::DirEntry| {
                let file = entry.file_name();
                let name = file.to_str()?.strip_suffix(VERSION)?.strip_suffix('-')?;
                (name.starts_with("everturn") && !NATIVE.contains(&name))
                    .then(|| by_path(name, &entry.path()))
            };
            let mut patches: Vec<String> = entries.filter_map(patch).collect();
            patches.sort();
            lines.push(format!("\n[patch.crates-io]\n{}", patches.join("\n")));
        }
        lines.join("\n")
    }
}

fn by_path(name: &str, path: &Path) -> String {
    format!("{name} = {{ path = {} }}", json!(path.to_string_lossy()))
}

/// `cargo install` keeps a record beside its `bin` directory.
fn installed_as() -> Option<String> {
    let command = fs::canonicalize(env::current_exe().ok()?).ok()?;
    let record: Value =
        serde_json::from_slice(&fs::read(command.parent()?.with_file_name(".crates2.json")).ok()?).ok()?;
    let start = format!("{} {VERSION} ", env!("CARGO_PKG_NAME"));
    record.get("installs")?.as_object()?.keys().find(|id| id.starts_with(&start)).cloned()
}

#[cfg(test)]
mod tests {
    use super::Source;

    #[test]
    fn reads_each_kind_of_install() {
        let of = |source: &str| Source::of_package(&format!("everturn-cli 0.1.0 ({source})"));
        let git = Source::Git { url: "file:///my%20code/a+b".into(), commit: "c0ffee".into() };
        assert_eq!(of("git+file:///my%20code/a+b?branch=next#c0ffee"), Some(git));
        assert_eq!(of("registry+https://github.com/rust-lang/crates.io-index"), Some(Source::Registry(None)));
        let sparse = "sparse+https://crates.example.com/";
        assert_eq!(of(sparse), Some(Source::Registry(Some(sparse.into()))));
        assert_eq!(of("path+file:///code/cli"), None);
    }
}
