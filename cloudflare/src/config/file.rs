//! The shape of the `EVERTURN` variable.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use everturn::model::Thinking;
use everturn::{Budget, Settings};
use everturn_extensions::client_tool::ClientTool;
use everturn_extensions::http_tool::HttpTool;
use everturn_extensions::{memory, subagent, workspace};
use everturn_providers::{Api, ModelOverrides};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub model: Option<String>,
    pub instructions: Option<String>,
    pub thinking: Option<Thinking>,
    pub extensions: Option<Vec<String>>,
    pub max_turns: Option<u32>,
    pub max_cost_usd: Option<f64>,
    pub project: Option<String>,
    pub default_budgets: Option<Vec<String>>,
    pub max_retries: Option<u32>,
    pub idle_timeout_seconds: Option<NonZeroU32>,
    pub approval_timeout_seconds: Option<NonZeroU32>,
    pub cache_warmings: Option<u32>,
    pub retention_days: Option<crate::operate::retention::Retention>,
    pub allowed_origins: Vec<String>,
    pub user_writes_per_minute: Option<NonZeroU32>,
    pub user_mib_per_day: Option<NonZeroU32>,
    pub secrets: Vec<String>,
    pub ignore_patterns: Option<workspace::IgnorePatterns>,
    pub memory: memory::Options,
    pub codemode: crate::codemode::Options,
    pub providers: BTreeMap<String, Provider>,
    pub models: BTreeMap<String, ModelOverrides>,
    pub fallbacks: BTreeMap<String, Vec<String>>,
    pub tools: BTreeMap<String, HttpTool>,
    pub client_tools: BTreeMap<String, ClientTool>,
    pub mcp: crate::mcp::Servers,
    pub agents: BTreeMap<String, Agent>,
    pub budgets: BTreeMap<String, Budget>,
    pub slack: Option<crate::slack::Settings>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provider {
    pub api: Option<Api>,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// For the Workers AI binding: the id of an AI Gateway.
    pub gateway: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    description: String,
    model: Option<String>,
    instructions: Option<String>,
    thinking: Option<Thinking>,
    extensions: Option<Vec<String>>,
    tools: Option<Vec<String>>,
    max_turns: Option<u32>,
    max_cost_usd: Option<f64>,
    environment: Option<String>,
}

impl From<Agent> for subagent::Agent {
    fn from(agent: Agent) -> Self {
        let Agent {
            description,
            model,
            instructions,
            thinking,
            extensions,
            tools,
            max_turns,
            max_cost_usd,
            environment,
        } = agent;
        let settings = Settings {
            model,
            instructions,
            thinking,
            extensions,
            tools,
            max_turns,
            max_cost_usd,
            environment,
            ..Settings::default()
        };
        Self { description, settings }
    }
}
