//! URLs that work on a developer's machine, and that a deployed Worker cannot reach.

use std::net::IpAddr;

use everturn_providers::PRESETS;
use serde_json::Value;
use worker::{Env, Url};

use super::variables::Variables;

const URL_KEYS: [&str; 3] = ["url", "base_url", "api_url"];

/// Whether a URL is on loopback or a private network.
pub fn is_local(url: &str) -> bool {
    let Some(host) = Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)) else {
        return false;
    };
    match host.trim_matches(['[', ']']).parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(IpAddr::V4(ip)) => {
            ip.is_loopback() || ip.is_private() || ip.is_link_local() || ip.is_unspecified()
        }
        Ok(IpAddr::V6(ip)) => ip.is_loopback() || ip.is_unique_local() || ip.is_unspecified(),
        Err(_) => {
            matches!(host.trim_end_matches('.').rsplit('.').next(), Some("localhost" | "local" | "internal"))
        }
    }
}

/// The keys are named, and not the URLs, which may hold secrets.
pub fn keys_with_local_urls(env: &Env) -> Vec<String> {
    let configuration = Variables::new(env).configuration().unwrap_or_default();
    let mut keys = Vec::new();
    collect(&configuration, "", &mut keys);
    let provider = configuration.get("model").and_then(|model| model.as_str()?.split(':').next());
    let preset = PRESETS.iter().find(|preset| Some(preset.name) == provider && is_local(preset.base_url));
    let is_replaced = |name| configuration.pointer(&format!("/providers/{name}/base_url")).is_some();
    keys.extend(preset.filter(|preset| !is_replaced(preset.name)).map(|_| "model".to_owned()));
    keys
}

fn collect(value: &Value, path: &str, keys: &mut Vec<String>) {
    for (key, field) in value.as_object().into_iter().flatten() {
        if URL_KEYS.contains(&key.as_str()) && field.as_str().is_some_and(is_local) {
            keys.push(format!("{path}{key}"));
        }
        collect(field, &format!("{path}{key}."), keys);
    }
}
