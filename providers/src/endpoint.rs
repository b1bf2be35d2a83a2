//! Where requests go, and which service is behind that address.

use serde::{Deserialize, Serialize};

/// The model used on Workers AI when none is configured.
pub const WORKERS_AI_DEFAULT_MODEL: &str = "@cf/zai-org/glm-4.7-flash";

/// A wire format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    /// OpenAI's chat completions, which most other hosts also speak.
    OpenaiChat,
    /// OpenAI's Responses, with nothing stored at the provider.
    OpenaiResponses,
    /// Anthropic's Messages.
    Anthropic,
    /// The Workers AI binding. A request's URL is the model's id and its body is the model's inputs, for an
    /// [`Http`](everturn::http::Http) that passes them to `env.AI.run`.
    WorkersAi,
}

/// An API's address and credentials.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Endpoint {
    /// The wire format.
    pub api: Api,
    /// With the version, as in `https://api.openai.com/v1`. [`Api::WorkersAi`] ignores it.
    pub base_url: String,
    /// Sent as a bearer token.
    pub api_key: Option<String>,
    /// Sent with every request, replacing built-in headers of the same name.
    pub headers: Vec<(String, String)>,
}

impl Endpoint {
    /// An endpoint with no key and no extra headers.
    pub fn new(api: Api, base_url: impl Into<String>) -> Self {
        Self { api, base_url: base_url.into(), api_key: None, headers: Vec::new() }
    }

    pub(crate) fn url(&self, model: &str) -> String {
        self.url_of(match self.api {
            Api::OpenaiChat => "chat/completions",
            Api::OpenaiResponses => "responses",
            Api::Anthropic if self.base_and_query().0.ends_with("/v1") => "messages",
            Api::Anthropic => "v1/messages",
            Api::WorkersAi => return model.to_owned(),
        })
    }

    pub(crate) fn url_of(&self, path: &str) -> String {
        let (base, query) = self.base_and_query();
        format!("{base}/{path}{query}")
    }

    fn base_and_query(&self) -> (&str, &str) {
        let (base, query) =
            self.base_url.find('?').map_or((&*self.base_url, ""), |at| self.base_url.split_at(at));
        (base.trim_end_matches('/'), query)
    }
}

/// A provider that is known by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Preset {
    /// The part of `provider:model` before the colon.
    pub name: &'static str,
    /// The wire format.
    pub api: Api,
    /// It may hold `${NAME}`, for the caller to fill in from its variables.
    pub base_url: &'static str,
    /// The variable that usually holds the key, if the provider needs one.
    pub key_variable: Option<&'static str>,
    /// A good model for a first run.
    pub default_model: Option<&'static str>,
    host: Host,
}

/// The known providers, in the order in which a default is picked from the keys that are present.
pub const PRESETS: &[Preset] = &[
    Preset {
        name: "anthropic",
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com/v1",
        key_variable: Some("ANTHROPIC_API_KEY"),
        default_model: Some("claude-sonnet-5-6"),
        host: Host::Anthropic,
    },
    Preset {
        name: "openai",
        api: Api::OpenaiResponses,
        base_url: "https://api.openai.com/v1",
        key_variable: Some("OPENAI_API_KEY"),
        default_model: Some("gpt-6.2-sol"),
        host: Host::Openai,
    },
    Preset {
        name: "openrouter",
        api: Api::OpenaiChat,
        base_url: "https://openrouter.ai/api/v1",
        key_variable: Some("OPENROUTER_API_KEY"),
        default_model: Some("anthropic/claude-sonnet-5.6"),
        host: Host::Openrouter,
    },
    Preset {
        name: "gemini",
        api: Api::OpenaiChat,
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable: Some("GEMINI_API_KEY"),
        default_model: Some("gemini-3.8-flash"),
        host: Host::Gemini,
    },
    Preset {
        name: "deepseek",
        api: Api::OpenaiChat,
        base_url: "https://api.deepseek.com/v1",
        key_variable: Some("DEEPSEEK_API_KEY"),
        default_model: Some("deepseek-flash"),
        host: Host::Deepseek,
    },
    Preset {
        name: "cloudflare",
        api: Api::OpenaiChat,
        base_url: "https://api.cloudflare.com/client/v4/accounts/${CLOUDFLARE_ACCOUNT_ID}/ai/v1",
        key_variable: Some("CLOUDFLARE_API_TOKEN"),
        default_model: Some(WORKERS_AI_DEFAULT_MODEL),
        host: Host::Cloudflare,
    },
    Preset {
        name: "ollama",
        api: Api::OpenaiChat,
        base_url: "http://127.0.0.1:11434/v1",
        key_variable: None,
        default_model: None,
        host: Host::Other,
    },
    Preset {
        name: "llama-cpp",
        api: Api::OpenaiChat,
        base_url: "http://127.0.0.1:8080/v1",
        key_variable: None,
        default_model: None,
        host: Host::Other,
    },
];

/// The service behind an endpoint, which decides the optional fields that it is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Host {
    Anthropic,
    Openai,
    Openrouter,
    Gemini,
    Deepseek,
    Cloudflare,
    Other,
}

impl Host {
    pub fn of(name: &str, endpoint: &Endpoint) -> Self {
        if endpoint.api == Api::WorkersAi {
            return Self::Cloudflare;
        }
        // The address comes first: a provider named "openai" that points at OpenRouter is OpenRouter.
        let authority = authority_of(&endpoint.base_url);
        let serves = |preset: &&Preset| {
            let subdomain = authority.strip_suffix(authority_of(preset.base_url));
            subdomain.is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
        };
        let known = || PRESETS.iter().filter(|preset| preset.host != Self::Other);
        let preset = known().find(serves).or_else(|| known().find(|preset| preset.name == name));
        preset.map_or(Self::Other, |preset| preset.host)
    }

    /// The name under which the catalogue lists this host's models.
    pub fn name(self) -> &'static str {
        let preset = PRESETS.iter().find(|preset| preset.host == self && self != Self::Other);
        preset.map_or("", |preset| preset.name)
    }
}

fn authority_of(url: &str) -> &str {
    url.split('/').nth(2).unwrap_or_default()
}
