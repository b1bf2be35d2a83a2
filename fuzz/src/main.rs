//! Every parser in one binary. The variable `PARSER` picks one, by the name of its directory in `seeds/`.
#![no_main]

mod agent;
mod mcp;
mod models;
mod outside;
mod texts;

// These are private to their crates, and need little else of them.
#[path = "../../cloudflare/src/chat"]
#[allow(dead_code)]
mod chat {
    pub mod chunks;
    pub mod ids;
    pub mod parts;
    pub mod upload;
}
#[path = "../../codemode/src/declare.rs"]
mod declare;
#[path = "../../cloudflare/src/json.rs"]
#[allow(dead_code)]
mod json;
#[path = "../../storage-adapters/jsonl/src/format.rs"]
#[allow(dead_code)]
mod jsonl;
#[path = "../../channels/src/split.rs"]
mod split;
#[path = "../../cloudflare/src/config/template.rs"]
mod template;

use std::sync::LazyLock;

use everturn_providers::Api;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match &*std::env::var("PARSER").unwrap_or_default() {
    "anthropic" => |data| models::stream(Api::Anthropic, data),
    "chat" => |data| models::stream(Api::OpenaiChat, data),
    "responses" => |data| models::stream(Api::OpenaiResponses, data),
    "model-errors" => models::error,
    "jobs" => models::job,
    "schemas" => models::schema,
    "mcp-client" => mcp::client,
    "mcp-server" => mcp::server,
    "slack" => texts::slack,
    "markdown" => texts::markdown,
    "ai-sdk" => texts::ai_sdk,
    "jsonl" => texts::jsonl,
    "variables" => texts::variables,
    "tool-calls" => agent::tool_calls,
    "entries" => agent::entries,
    "import" => agent::import,
    "secrets" => texts::secrets,
    "images" => agent::image,
    other => panic!("there is no parser {other:?}"),
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| PARSER(data));
