//! `everturn new`: a Worker project of one's own.

mod source;

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use self::source::Source;
use crate::exit::Exit;
use crate::output::{say, say_json};
use crate::words::shell_word;

/// A package may not hold another's manifest, and git would obey a `.gitignore`, so the templates have other names.
const FILES: [(&str, &str); 7] = [
    ("Cargo.toml", include_str!("template/Cargo.toml.in")),
    ("src/lib.rs", include_str!("template/lib.rs.in")),
    ("wrangler.toml", include_str!("template/wrangler.toml.in")),
    ("package.json", include_str!("template/package.json.in")),
    ("rust-toolchain.toml", include_str!("template/rust-toolchain.toml.in")),
    ("README.md", include_str!("template/README.md.in")),
    (".gitignore", include_str!("template/gitignore.in")),
];
/// As a name in a `workers.dev` address.
const LONGEST_NAME: usize = 63;

#[derive(clap::Args)]
pub struct Options {
    /// Where to put it. This must be empty, or not exist yet
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The name of the crate and of the Worker [default: the directory's]
    #[arg(long)]
    name: Option<String>,
}

pub fn run(Options { directory, name }: Options, json: bool) -> Result<()> {
    let own_name = path::absolute(&directory)?.file_name().map(|name| name.to_string_lossy().into_owned());
    let name = worker_name(&name.or(own_name).unwrap_or_default())?;
    let is_used =
        |mut entries: fs::ReadDir| entries.any(|entry| entry.is_ok_and(|it| it.file_name() != ".git"));
    if fs::read_dir(&directory).is_ok_and(is_used) {
        return Err(Exit::Usage.because(format!("{} is not empty", directory.display())));
    }
    let dependencies = Source::of_this_command()?.manifest_lines();
    let mut token = [0; 24];
    getrandom::fill(&mut token).map_err(anyhow::Error::msg)?;
    let token: String = token.iter().map(|byte| format!("{byte:02x}")).collect();

    for (file, template) in FILES {
        let text = template.replace("{{name}}", &name).replace("{{everturn}}", &dependencies);
        create(&directory.join(file), &text, false)?;
    }
    create(&directory.join(".dev.vars"), &format!("EVERTURN_TOKEN={token}\n"), true)?;
    let directory = directory.display().to_string();
    if json {
        return say_json(&json!({ "name": name, "directory": directory }));
    }
    say(&format!("Created {name}. To run it:\n\n  cd {}\n  npm install\n  npm start", shell_word(&directory)))
}

/// A name that both Cargo and Cloudflare take.
fn worker_name(given: &str) -> Result<String> {
    let name = given.to_ascii_lowercase().replace(['_', ' ', '.'], "-");
    let is_valid = name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.split('-').all(|word| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric()));
    let problem = match &*name {
        "everturn"
        | "everturn-cloudflare"
        | "everturn-web"
        | "worker"
        | "serde"
        | "schemars"
        | "wasm-bindgen" => "is the name of a dependency",
        _ if is_valid => return Ok(name),
        _ => "cannot name a Worker, which takes a letter and then letters, digits and `-`",
    };
    Err(Exit::Usage.because(format!("{given:?} {problem}; choose another with --name")))
}

fn create(file: &Path, text: &str, is_secret: bool) -> Result<()> {
    let mut options = OpenOptions::new();
    if is_secret {
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    file.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| options.write(true).create_new(true).open(file)?.write_all(text.as_bytes()))
        .with_context(|| format!("cannot create {}", file.display()))
}
