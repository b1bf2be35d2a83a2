//! What is known of a model: from the data file, from its id, and from configuration.

mod table;

use std::time::Duration;

use everturn::model::{ModelInfo, Price, Thinking};
use serde::{Deserialize, Serialize};

use crate::endpoint::{Api, Host};

/// What configuration says of a model. Each field that is set replaces the catalogue's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelOverrides {
    /// The most tokens of input and output together.
    pub context_window: Option<u64>,
    /// The most tokens in one response. It is sent with every request.
    pub max_output_tokens: Option<u64>,
    /// US dollars per million tokens.
    pub price: Option<Price>,
    /// The host states each response's cost, as `usage.cost`.
    pub reports_cost: Option<bool>,
    /// The model takes no images.
    pub text_only: Option<bool>,
    /// The model takes a thinking level. Without this, an uncatalogued model is sent none.
    pub reasoning: Option<bool>,
    /// The model takes system messages in the middle of a conversation.
    pub system_messages: Option<bool>,
    /// The model's chat template refuses a user message straight after a tool result.
    pub alternate_roles: Option<bool>,
}

impl ModelOverrides {
    pub(crate) fn apply_to(&self, model: &mut Model) {
        let info = &mut model.info;
        info.context_window = self.context_window.or(info.context_window);
        info.max_output_tokens = self.max_output_tokens.or(info.max_output_tokens);
        info.price = self.price.clone().or(info.price.take());
        info.reports_cost = self.reports_cost.unwrap_or(info.reports_cost);
        info.text_only = self.text_only.unwrap_or(info.text_only);
        model.always_limited |= self.max_output_tokens.is_some();
        model.system_messages = self.system_messages.unwrap_or(model.system_messages);
        model.alternate_roles = self.alternate_roles.unwrap_or(model.alternate_roles);
        match self.reasoning {
            Some(false) => model.levels = "",
            Some(true) if model.levels.is_empty() => model.levels = COMMON_LEVELS,
            _ => {}
        }
    }
}

/// Each level's letter in the data file and its name on the wire, in rising order.
const LEVELS: [(Thinking, char, &str); 7] = [
    (Thinking::Off, '0', "none"),
    (Thinking::Minimal, '1', "minimal"),
    (Thinking::Low, 'l', "low"),
    (Thinking::Medium, 'm', "medium"),
    (Thinking::High, 'h', "high"),
    (Thinking::Xhigh, 'x', "xhigh"),
    (Thinking::Max, 'M', "max"),
];
const COMMON_LEVELS: &str = "0lmh";
const ALWAYS_THINKING_LEVELS: &str = "lmh";

const MISTRAL_FAMILIES: [&str; 6] = ["mistral", "mixtral", "ministral", "magistral", "devstral", "codestral"];

/// A model's limits, and what a request to it may hold.
#[derive(Debug, Default)]
pub(crate) struct Model {
    pub info: ModelInfo,
    /// The thinking levels that it has, as letters from [`LEVELS`].
    pub levels: &'static str,
    /// It takes Anthropic's adaptive thinking rather than a budget.
    pub adaptive: bool,
    /// It takes system messages in the middle of a conversation.
    pub system_messages: bool,
    /// It takes tool definitions in the middle of a conversation.
    pub tool_changes: bool,
    /// It wants `reasoning_content` on every assistant message.
    pub reasoning_content: bool,
    /// It wants an assistant message between a tool result and a user message.
    pub alternate_roles: bool,
    /// It wants call ids of nine letters and digits.
    pub short_call_ids: bool,
    /// It refuses tools unless thinking is off.
    pub tools_exclude_thinking: bool,
    /// Its output limit is sent even when the request sets none.
    pub always_limited: bool,
    /// The one of the four types of image that it does not take.
    pub refused_image_type: Option<&'static str>,
    /// It parses a tool's result as JSON, and takes a `$ref` in that for the name of an attachment.
    pub parses_results: bool,
}

impl Model {
    pub fn find(host: Host, api: Api, id: &str) -> Self {
        // Whoever speaks a vendor's own format serves that vendor's models, but perhaps at another price.
        let vendor = match (host, api) {
            (Host::Other, Api::Anthropic) => Host::Anthropic,
            (Host::Other, Api::OpenaiResponses) => Host::Openai,
            _ => host,
        };
        let mut model = table::find(vendor.name(), id)
            .or_else(|| table::find(vendor.name(), base_id(id)))
            .unwrap_or_else(|| Self::guess(vendor, id));
        model.info.price.take_if(|_| vendor != host);
        model.info.reports_cost = host == Host::Openrouter;
        model.info.cache_lifetime =
            (api == Api::Anthropic && id.contains("claude")).then_some(Duration::from_secs(300));
        model.system_messages |= host == Host::Openai;
        model.reasoning_content |= host == Host::Deepseek;
        model.tools_exclude_thinking =
            (host, api) == (Host::Openai, Api::OpenaiChat) && version_of(base_id(id)) >= (5, 4);
        // Anthropic requires a limit, and Workers AI's default is 256 tokens.
        model.always_limited = api == Api::Anthropic || (host == Host::Cloudflare && id.starts_with('@'));
        let lower_case = id.to_ascii_lowercase();
        let mistral = MISTRAL_FAMILIES.iter().any(|family| lower_case.contains(family));
        model.alternate_roles = mistral;
        model.short_call_ids = mistral;
        let gemini = host == Host::Gemini || lower_case.contains("gemini");
        (model.refused_image_type, model.parses_results) = (gemini.then_some("image/gif"), gemini);
        model
    }

    /// Cautious figures for a model that the data file lacks, which is most often a newer one.
    fn guess(vendor: Host, id: &str) -> Self {
        let version = version_of(base_id(id));
        let claude = vendor == Host::Anthropic && id.starts_with("claude-");
        let (limits, levels) = match vendor {
            _ if claude && version < (3, 7) => (Some((200_000, 4096)), ""),
            _ if claude && version < (4, 6) => (Some((200_000, 32_000)), COMMON_LEVELS),
            _ if claude => (Some((200_000, 64_000)), ALWAYS_THINKING_LEVELS),
            Host::Openai if id.starts_with("gpt-") && matches!(version.0, 5..=19) && !id.contains("chat") => {
                (Some((272_000, 128_000)), ALWAYS_THINKING_LEVELS)
            }
            Host::Openai if matches!(id.as_bytes(), [b'o', b'1'..=b'9', ..]) => {
                (Some((200_000, 100_000)), ALWAYS_THINKING_LEVELS)
            }
            Host::Gemini if id.starts_with("gemini-") && version >= (2, 5) => {
                (Some((1_048_576, 32_768)), ALWAYS_THINKING_LEVELS)
            }
            Host::Deepseek => (None, "0h"),
            // OpenRouter ignores a level that the model cannot use.
            Host::Openrouter => (None, COMMON_LEVELS),
            _ => (None, ""),
        };
        let (context_window, max_output_tokens) = limits.unzip();
        Self {
            info: ModelInfo { context_window, max_output_tokens, ..ModelInfo::default() },
            levels,
            adaptive: claude && version >= (4, 6),
            ..Self::default()
        }
    }

    /// The lowest level at or above `wanted` that the model has, or else its highest, with its wire name.
    pub fn nearest_level(&self, wanted: Thinking) -> Option<(Thinking, &'static str)> {
        let levels = || LEVELS.into_iter().filter(|(_, letter, _)| self.levels.contains(*letter));
        let nearest = levels().find(|(level, ..)| *level >= wanted).or_else(|| levels().next_back());
        nearest.map(|(level, _, name)| (level, name))
    }
}

/// The first two small numbers in an id. One that has none counts as the newest.
fn version_of(id: &str) -> (u8, u8) {
    let mut numbers = id.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    (numbers.next().unwrap_or(u8::MAX), numbers.next().unwrap_or(0))
}

/// An id without its routing variant (`:nitro`) or its snapshot date (`-20261001`, `-2026-10-01`).
fn base_id(id: &str) -> &str {
    let id = id.split(':').next().unwrap_or(id);
    let is_date = |date: &str| {
        date.bytes().filter(|byte| *byte != b'-').map(|byte| byte.is_ascii_digit()).eq([true; 6])
    };
    id.rsplit_once("-20").filter(|(_, date)| is_date(date)).map_or(id, |(base, _)| base)
}
