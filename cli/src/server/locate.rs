//! Which Worker to talk to, and with which token.

use std::net::IpAddr;
use std::path::Path;
use std::{env, fs};

use anyhow::Result;
use ureq::http::Uri;

use crate::exit::Exit;

const USUAL_URL: &str = "http://127.0.0.1:8787";
/// `npm start` writes its address here.
const URL_FILE: &str = ".wrangler/everturn-url";
const TOKEN: &str = "EVERTURN_TOKEN";

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connection")]
pub struct Address {
    /// The Worker [default: the one that `npm start` serves]
    #[arg(long, env = "EVERTURN_URL", global = true)]
    url: Option<String>,
    /// The token [default for a local Worker: the one in .dev.vars]
    #[arg(long, env = TOKEN, hide_env_values = true, global = true)]
    token: Option<String>,
}

impl Address {
    /// The URL, with no slash at its end, and the token.
    pub(super) fn resolve(&self) -> Result<(Uri, String)> {
        let here = env::current_dir().unwrap_or_default();
        let project =
            here.ancestors().find(|dir| dir.join(".dev.vars").is_file() || dir.join(URL_FILE).is_file());
        let url = match given(self.url.as_deref()) {
            Some(url) => parse_url(url)?,
            // A file in someone else's checkout must not send the token off this machine.
            None => project
                .and_then(|dir| parse_url(fs::read_to_string(dir.join(URL_FILE)).ok()?.trim()).ok())
                .filter(is_local)
                .unwrap_or_else(|| Uri::from_static(USUAL_URL)),
        };
        let saved = || saved_token(project.filter(|_| is_local(&url))?);
        let Some(token) = given(self.token.as_deref()).map(str::to_owned).or_else(saved) else {
            return Err(Exit::Denied.because(format!(
                "there is no token for {url}: set {TOKEN}, or run this in the directory where `npm start` ran"
            )));
        };
        if token.contains(char::is_control) || !token.is_ascii() {
            return Err(Exit::Usage.because("the token must be one line of ASCII"));
        }
        Ok((url, token))
    }
}

fn given(value: Option<&str>) -> Option<&str> {
    value.map(str::trim).filter(|value| !value.is_empty())
}

fn parse_url(text: &str) -> Result<Uri> {
    let url = text.parse::<Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none()).ok_or_else(
        || Exit::Usage.because(format!("{text:?} is not a Worker's URL, such as https://agent.example.com")),
    )
}

pub(super) fn host_of(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub(super) fn is_local(url: &Uri) -> bool {
    host_of(url) == "localhost" || host_of(url).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn saved_token(project: &Path) -> Option<String> {
    token_in(&fs::read_to_string(project.join(".dev.vars")).ok()?)
}

/// As wrangler reads it: the last assignment wins, and `$` means nothing.
fn token_in(variables: &str) -> Option<String> {
    let value = variables.trim_start_matches('\u{feff}').lines().rev().find_map(|line| {
        let (name, value) = line.split_once('=')?;
        (name.trim().trim_start_matches("export ").trim() == TOKEN).then(|| value.trim())
    })?;
    let quoted =
        ['"', '\'', '`'].into_iter().find_map(|quote| value.strip_prefix(quote)?.split(quote).next());
    given(quoted.or(value.split('#').next())).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::token_in;

    #[test]
    fn finds_the_token_however_the_file_was_saved() {
        for file in [
            "EVERTURN_TOKEN=a$b",
            "\u{feff}EVERTURN_TOKEN=a$b\r\n\r\n",
            "EVERTURN_TOKEN=old\nexport EVERTURN_TOKEN = \"a$b\" # new\n# EVERTURN_TOKEN=off\n",
            "OTHER_EVERTURN_TOKEN=x\nEVERTURN_TOKEN=a$b # mine",
        ] {
            assert_eq!(token_in(file).as_deref(), Some("a$b"), "{file:?}");
        }
        assert_eq!(token_in("EVERTURN_TOKEN=\n"), None);
    }
}
