//! Turns the `EVERTURN` variable and the Worker's secrets into the core's configuration.

mod file;
mod local_urls;
mod providers;
mod template;
mod variables;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::Duration;

use everturn::{Config, Conversation, Error, Extension, LogLevel, Result, Settings, Tool};
use everturn_extensions::{
    client_tool, fallback, history, memory, schedule, subagent, time, todos, tool_search, workspace,
};
pub use local_urls::{is_local, keys_with_local_urls};
pub use providers::DEMO;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use variables::variable;
use worker::Env;

use self::file::File;
use self::variables::{SHORTEST_SECRET, Variables};
use crate::reply::{Refusal, Reply};
use crate::{Setup, json};

pub const OWNER_TOKEN: &str = "EVERTURN_TOKEN";
/// Cloudflare queues any more requests that wait for their headers, and does not say that it has.
const MOST_CONNECTIONS: usize = 6;
const LOG_LEVEL: &str = "LOG_LEVEL";
/// Those that can start more work, and so spend more, are on only when asked for.
const DEFAULT_EXTENSIONS: [&str; 3] = ["time", "todos", "history"];

const USER_WRITES_PER_MINUTE: NonZeroU32 = NonZeroU32::new(60).unwrap();
const USER_MIB_PER_DAY: NonZeroU32 = NonZeroU32::new(256).unwrap();

thread_local! {

    /// Built once, so that their schemas are derived once. On every wake that would cost more than the rest.
    static BUILT_IN: Vec<Extension> = vec![
        time::extension(),
        todos::extension(),
        history::extension(),
        schedule::extension(),
        tool_search::extension(),
        workspace::extension(Default::default()),
    ];
}

/// What the host itself needs of the configuration.
#[derive(Clone)]
pub struct HostConfig {
    pub user_writes_per_minute: NonZeroU32,
    pub user_mib_per_day: NonZeroU32,
    /// What each conversation stores of the configuration, in its first prompt.
    pub prompt_bytes: usize,
    pub has_mcp: bool,
    pub memory: memory::Options,
    pub slack: Option<everturn_channels::Bot>,
    agents: BTreeMap<String, file::Agent>,
}

impl HostConfig {
    /// Checks the names of models, extensions and tools, which needs an author's additions too.
    pub fn check(&self, conversation: &Conversation) -> Result<()> {
        conversation.check_config()?;
        let summaries = Settings { model: self.memory.model.clone(), ..Settings::default() };
        conversation
            .check_settings(&summaries)
            .map_err(|error| Error::invalid(format!("memory.model: {error}")))?;
        self.agents.iter().try_for_each(|(name, agent)| {
            let checked = conversation.check_settings(&subagent::Agent::from(agent.clone()).settings);
            checked.map_err(|error| Error::invalid(format!("agents.{name}: {error}")))
        })
    }
}

/// One key of the configuration, for the Worker in front, which needs no more.
pub fn section<T: DeserializeOwned>(env: &Env, key: &str) -> Reply<Option<T>> {
    section_and_secrets(env, key).map(|(section, _)| section)
}

/// The same, with the secrets that were filled into it.
pub fn section_and_secrets<T: DeserializeOwned>(env: &Env, key: &str) -> Reply<(Option<T>, Vec<String>)> {
    let mut variables = Variables::new(env);
    let section = variables.section(key).and_then(json::convert).map_err(|error| {
        Refusal::bad_config(Error::invalid(format!("{key}: {}", variables.mask(error.message))))
    })?;
    Ok((section, variables.into_secrets()))
}

pub fn load(env: &Env, setup: Setup) -> Result<(Config, HostConfig)> {
    let mut variables = Variables::new(env);
    let configs = variables.configuration().and_then(json::convert).and_then(|mut file: File| {
        let host = HostConfig {
            user_writes_per_minute: file.user_writes_per_minute.unwrap_or(USER_WRITES_PER_MINUTE),
            user_mib_per_day: file.user_mib_per_day.unwrap_or(USER_MIB_PER_DAY),
            prompt_bytes: file.instructions.as_ref().map_or(0, String::len),
            has_mcp: !file.mcp.is_empty(),
            memory: file.memory.clone(),
            slack: file.slack.take().map(|slack| slack.into_bot(env)).transpose()?,
            agents: file.agents.clone(),
        };
        let mcp = std::mem::take(&mut file.mcp);
        Ok((build(file, env, &mut variables)?, host, mcp))
    });
    let (mut config, host, mcp) = configs.map_err(|error| Error::invalid(variables.mask(error.message)))?;
    variables.secret(OWNER_TOKEN);
    config.secrets = variables.into_secrets();
    config.extensions.extend(crate::mcp::extension(mcp, &config.secrets, env)?);

    let configured = config.extensions.len();
    let mut config = setup(config.resource(Rc::new(env.clone())), env)?;
    let authors = config.extensions.iter().skip(configured).map(|extension| extension.name().to_owned());
    config.defaults.extensions.iter_mut().for_each(|names| names.extend(authors.clone()));
    Ok((config, host))
}

/// For reading, exporting and deleting when [`load`] fails. It has the secrets that can still be found.
pub fn fallback(env: &Env) -> Config {
    let mut variables = Variables::new(env);
    variables.salvage();
    let keys = everturn_providers::PRESETS.iter().filter_map(|preset| preset.key_variable);
    keys.chain([OWNER_TOKEN]).for_each(|name| drop(variables.secret(name)));
    let mut config = for_isolate(&variables);
    config.secrets = variables.into_secrets();
    config
}

/// What does not depend on the configuration being sound.
fn for_isolate(variables: &Variables<'_>) -> Config {
    let mut config = Config::default();
    (config.cache, config.memory) = (crate::memory::cache(), crate::memory::budget());
    config.deployment = variables.deployment();
    config.max_connections = MOST_CONNECTIONS;
    config.is_end_users_id = |id| id.contains(crate::access::SEPARATOR);
    config
}

fn build(file: File, env: &Env, variables: &mut Variables<'_>) -> Result<Config> {
    file.allowed_origins
        .iter()
        .filter(|origin| *origin != "*")
        .try_for_each(|origin| check_url("allowed_origins", origin))?;
    let mut config = for_isolate(variables);
    let (providers, first_choice) = providers::build(&file, env, variables)?;
    config.providers = providers;
    config.defaults = Settings {
        model: Some(file.model.unwrap_or(first_choice)),
        instructions: file.instructions,
        thinking: file.thinking,
        extensions: Some(file.extensions.unwrap_or_else(|| DEFAULT_EXTENSIONS.map(String::from).into())),
        max_turns: file.max_turns,
        max_cost_usd: file.max_cost_usd,
        budgets: file.default_budgets,
        project: file.project,
        ..Settings::default()
    };
    let seconds = |seconds: u32| Duration::from_secs(seconds.into());
    config.idle_timeout = file.idle_timeout_seconds.map_or(config.idle_timeout, |limit| seconds(limit.get()));
    config.approval_timeout =
        file.approval_timeout_seconds.map_or(config.approval_timeout, |limit| seconds(limit.get()));
    config.max_retries = file.max_retries.unwrap_or(config.max_retries);
    config.cache_warmings = file.cache_warmings.unwrap_or(config.cache_warmings);
    config.budgets = file.budgets;
    let level = variable(env, LOG_LEVEL).map_or(Ok(LogLevel::Info), |name| name.parse());
    config.log_level = level.map_err(|error| Error::invalid(format!("{LOG_LEVEL}: {error}")))?;
    file.memory.check()?;
    if file.secrets.iter().any(|secret| secret.len() < SHORTEST_SECRET) {
        return Err(Error::invalid(format!(
            "secrets: one of under {SHORTEST_SECRET} characters cannot be masked"
        )));
    }
    file.secrets.iter().for_each(|secret| variables.keep_secret(secret));
    if let Some(patterns) = file.ignore_patterns {
        config = config.resource(Rc::new(patterns));
    }

    config.extensions = BUILT_IN.with(Vec::clone);
    config.extensions.push(subagent::extension(
        file.agents.into_iter().map(|(name, agent)| (name, agent.into())).collect(),
    ));
    let is_known = |model: &str| {
        model.split_once(':').is_some_and(|(provider, _)| config.providers.contains_key(provider))
    };
    config.extensions.push(crate::codemode::extension(file.codemode, is_known)?);
    for (name, models) in file.fallbacks {
        if models.is_empty() || !models.iter().all(|model| is_known(model)) {
            return Err(Error::invalid(format!(
                "fallbacks.{name}: list one or more models of configured providers"
            )));
        }
        config.extensions.push(fallback::extension(&name, models));
    }
    let mut client_tools = client_tool::extension();
    for (name, tool) in file.client_tools {
        if file.tools.contains_key(&name) {
            return Err(Error::invalid(format!("client_tools.{name}: `tools` has one of that name too")));
        }
        check_parameters("client_tools", &name, &tool.parameters)?;
        client_tools = client_tools.tool(check_name("client_tools", &name, tool.named(&name))?);
    }
    config.extensions.push(client_tools);
    let mut tools = Extension::new("tools").always_on();
    for (name, endpoint) in file.tools {
        check_url(&format!("tools.{name}.url"), &endpoint.url)?;
        check_parameters("tools", &name, &endpoint.parameters)?;
        tools = tools.tool(check_name("tools", &name, endpoint.named(&name))?);
    }
    config.extensions.push(tools);
    Ok(config)
}

fn check_parameters(table: &str, name: &str, parameters: &Value) -> Result<()> {
    if parameters.is_null() || parameters.is_object() {
        return everturn::limits::check_nesting(&format!("{table}.{name}.parameters"), [parameters]);
    }
    Err(Error::invalid(format!("{table}.{name}.parameters: expected a JSON Schema as a table")))
}

fn check_name(table: &str, name: &str, tool: Tool) -> Result<Tool> {
    if tool.name() == name {
        return Ok(tool);
    }
    Err(Error::invalid(format!("{table}.{name}: a tool's name is 1 to 64 letters, digits, `_` and `-`")))
}

pub fn check_url(key: &str, url: &str) -> Result<()> {
    if url.contains(char::is_whitespace) {
        return Err(Error::invalid(format!("{key}: a URL must not hold a space or a line break")));
    }
    if url.starts_with("https://") || url.starts_with("http://") {
        return Ok(());
    }
    Err(Error::invalid(format!("{key}: expected a URL that starts with https:// or http://")))
}
