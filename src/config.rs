use std::any::Any;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use crate::model::Provider;
use crate::{Budget, ContextCache, Extension, LogLevel, MemoryBudget, Settings};

/// What a conversation runs with. None of it is stored, so a new value reaches old conversations.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The settings of a conversation that has not set its own.
    pub defaults: Settings,
    /// By the name that comes before the colon in a model's name.
    pub providers: BTreeMap<String, Rc<dyn Provider>>,
    /// The extensions installed at the start.
    pub extensions: Vec<Extension>,
    /// Daily limits by budget name. `user:42` falls back to `user`, and any name to [`Budget::default`].
    pub budgets: BTreeMap<String, Budget>,
    /// Values that are [masked](crate::Secrets) in what tools and tasks put out, in errors and in logs.
    pub secrets: Vec<String>,
    /// What is passed to [`Host::log`](crate::Host::log). The default is nothing.
    pub log_level: LogLevel,
    /// How long a model's stream may be silent. The default is 5 minutes, as reasoning can be.
    pub idle_timeout: Duration,
    /// How often a failed model request is sent again. The default is 5.
    pub max_retries: u32,
    /// How long a tool call waits for approval. The default is 7 days.
    pub approval_timeout: Duration,
    /// How often the provider's prompt cache is renewed during one wait for tools. The default is 0.
    pub cache_warmings: u32,
    /// Holds contexts between turns. Share one among conversations to bound their memory together.
    pub cache: ContextCache,
    /// Bounds what conversations hold while they work. Share one, made from the shared cache, in a process.
    pub memory: MemoryBudget,
    /// Tells one deployed version from another. Work that a new one cut off is not counted as having failed.
    pub deployment: u32,
    /// How many of a conversation's HTTP requests may wait for their headers at once. The time that others queue
    /// does not count against their deadlines. The default is no limit.
    pub max_connections: usize,
    /// Whether an id is that of an end user's conversation. See [`Tx::is_end_users`](crate::Tx::is_end_users).
    pub is_end_users_id: fn(&str) -> bool,
    pub(crate) resources: Vec<Rc<dyn Any>>,
}

impl Default for Config {
    fn default() -> Self {
        let cache = ContextCache::default();
        Self {
            defaults: Settings::default(),
            providers: BTreeMap::new(),
            extensions: Vec::new(),
            budgets: BTreeMap::new(),
            secrets: Vec::new(),
            log_level: LogLevel::Off,
            idle_timeout: Duration::from_secs(300),
            max_retries: 5,
            approval_timeout: Duration::from_secs(7 * 24 * 3600),
            cache_warmings: 0,
            memory: MemoryBudget::new(cache.clone()),
            cache,
            deployment: 0,
            max_connections: usize::MAX,
            is_end_users_id: |_| false,
            resources: Vec::new(),
        }
    }
}

impl Config {
    /// Sets the default model.
    #[must_use]
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.defaults.model = Some(name.into());
        self
    }

    /// Adds a provider.
    #[must_use]
    pub fn provider(mut self, name: impl Into<String>, provider: impl Provider + 'static) -> Self {
        self.providers.insert(name.into(), Rc::new(provider));
        self
    }

    /// Adds an extension.
    #[must_use]
    pub fn extension(mut self, extension: Extension) -> Self {
        self.extensions.push(extension);
        self
    }

    /// Gives all tools, hooks and tasks a value that is not stored. They read it with
    /// [`Cx::resource`](crate::Cx::resource).
    #[must_use]
    pub fn resource<T: 'static>(mut self, value: Rc<T>) -> Self {
        self.resources.push(value);
        self
    }

    pub(crate) fn budget(&self, name: &str) -> Budget {
        let family = || self.budgets.get(name.split_once(':')?.0);
        self.budgets.get(name).or_else(family).copied().unwrap_or_default()
    }

    /// The name of a project's daily budget, if one is configured for it or for all projects.
    pub(crate) fn project_budget(&self, project: &str) -> Option<String> {
        let name = format!("project:{project}");
        (self.budgets.contains_key(&name) || self.budgets.contains_key("project")).then_some(name)
    }
}
