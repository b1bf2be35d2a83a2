//! Child processes: which variables they get, and that they end when this one does.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use everturn::Secrets;
use serde_json::Value;

const SECRET_ENDINGS: [&str; 10] = [
    "KEY",
    "KEYS",
    "TOKEN",
    "TOKENS",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "CREDENTIAL",
    "CREDENTIALS",
];
/// Masking a shorter value, such as `true`, would garble ordinary text.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone)]
pub struct Launcher {
    withheld: Vec<OsString>,
    secrets: Arc<Vec<String>>,
    pub masking: Secrets,
}

fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_secret_word = |word: &str| SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending));
    // `EVERTURN` is a Worker's configuration. Git refuses to run if one of its keys is missing.
    name == "EVERTURN" || (name.split('_').any(is_secret_word) && !name.starts_with("GIT_CONFIG_KEY_"))
}

impl Launcher {
    pub fn new(token: &str, passed: &[String]) -> Self {
        // Otherwise a command could read this process's variables in /proc.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);

        let mut launcher =
            Self { withheld: Vec::new(), secrets: Arc::default(), masking: Secrets::default() };
        launcher.note("EVERTURN_TOKEN", token);
        let all = || env::vars_os().map(|(name, value)| (name, value.to_string_lossy().into_owned()));
        all().for_each(|(name, value)| launcher.note(&name.to_string_lossy(), &value));
        let is_withheld = |(name, value): &(OsString, String)| {
            let is_secret =
                looks_secret(&name.to_string_lossy()) || launcher.secrets.iter().any(|it| value.contains(it));
            is_secret && passed.iter().all(|passed| name != passed.as_str())
        };
        launcher.withheld = all().filter(is_withheld).map(|(name, _)| name).collect();
        launcher
    }

    /// Has the value masked from now on, if the name is a secret's.
    pub fn note(&mut self, name: &str, value: &str) {
        // A path says where a secret is kept, and is none itself.
        if looks_secret(name) && value.len() >= SHORTEST_SECRET && !std::path::Path::new(value).exists() {
            Arc::make_mut(&mut self.secrets).push(value.to_owned());
            self.masking = Secrets::new(self.secrets.iter());
        }
    }

    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    pub fn mask(&self, text: &mut String) {
        self.masking.mask_string(text);
    }

    pub fn mask_json(&self, value: &mut Value) {
        self.masking.mask_json(value);
    }

    /// With this process's variables, less its secrets.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for name in &self.withheld {
            command.env_remove(name);
        }
        command
    }
}

/// A process and all that it starts. They are killed when this is dropped, or when this process dies in any way.
pub struct Group {
    pub child: Child,
    /// Leads the group, and kills it once its input ends. Only this process holds the other end of that.
    guard: Child,
}

impl Group {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let mut guard = Command::new("/bin/sh");
        guard
            .args(["-c", "trap '' HUP INT TERM TSTP TTIN TTOU; read -r _; kill -KILL 0"])
            .env_clear()
            .process_group(0);
        let mut guard = guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        match command.process_group(guard.id().cast_signed()).spawn() {
            Ok(child) => Ok(Self { child, guard }),
            Err(error) => guard.wait().and(Err(error)),
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The guard has not been waited for, so its id is still the group's.
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.guard),
            rustix::process::Signal::KILL,
        );
        let _ = (self.child.kill(), self.child.wait(), self.guard.wait());
    }
}

#[cfg(test)]
mod tests {
    use super::looks_secret;

    #[test]
    fn tells_secrets_by_their_names() {
        for name in
            ["EVERTURN_TOKEN", "ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "npm_authToken"]
        {
            assert!(looks_secret(name), "{name}");
        }
        for name in ["PATH", "PWD", "TOKENIZERS_PARALLELISM", "GIT_CONFIG_KEY_0", "KEYBOARD", "SSH_AUTH_SOCK"]
        {
            assert!(!looks_secret(name), "{name}");
        }
    }
}
