use everturn::model::{ModelInfo, ModelRequest, Prompt, Provider, Usage};
use everturn_providers::{ModelOverrides, PRESETS};
use serde_json::json;

use crate::support::*;

fn info(spec: &'static str) -> ModelInfo {
    Rig::new(spec).client.model(spec.split_once(':').unwrap().1)
}

#[test]
fn ollama_has_the_window_past_which_it_would_cut_a_prompt() {
    assert_eq!((info("ollama:m").context_window, info("llama-cpp:m").context_window), (Some(4096), None));
}

#[test]
fn every_line_is_found_and_read() {
    let lines = include_str!("../../src/catalogue/models.tsv").lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<Vec<_>> = lines.map(|line| line.split('\t').collect()).collect();
    assert!(rows.len() > 100);
    for row in rows {
        let info = info(row[0]);
        assert_eq!(
            (info.context_window, info.max_output_tokens),
            (row[1].parse().ok(), row[2].parse().ok()),
            "{row:?}"
        );
        assert_eq!(
            info.price.map(|price| price.tiers.len() + 6),
            (row[5] != "-").then_some(row.len()),
            "{row:?}"
        );
    }
}

#[test]
fn default_models_are_priced() {
    for (preset, model) in PRESETS.iter().filter_map(|preset| Some((preset, preset.default_model?))) {
        assert!(info(format!("{}:{model}", preset.name).leak()).price.is_some(), "{model}");
    }
}

#[test]
fn prices_have_cache_rates_and_tiers() {
    let price = info("openai:gpt-6.2-sol").price.unwrap();
    assert!(price.cache_read.unwrap() < price.input && price.input < price.cache_write.unwrap());
    let cost = |input_tokens| price.cost(&Usage { input_tokens, ..Usage::default() });
    assert!(cost(400_000) > 2.0 * cost(200_000));
}

#[test]
fn snapshots_and_variants_find_their_model() {
    assert_eq!(info("anthropic:claude-sonnet-5-6-20261201"), info("anthropic:claude-sonnet-5-6"));
    assert_eq!(info("openai:gpt-6.2-sol-2026-11-30"), info("openai:gpt-6.2-sol"));
    assert_eq!(
        info("openrouter:anthropic/claude-sonnet-5.6:nitro"),
        info("openrouter:anthropic/claude-sonnet-5.6")
    );
}

#[test]
fn unknown_models_get_guessed_limits_but_never_a_guessed_price() {
    assert_eq!(info("chat:gpt-6.2-sol"), ModelInfo::default());
    for spec in
        ["anthropic:claude-opus-9", "openai:gpt-9-sol", "gemini:gemini-9-pro", "messages:claude-sonnet-5-6"]
    {
        assert!(info(spec).context_window >= Some(200_000) && info(spec).price.is_none(), "{spec}");
    }
    assert!(
        info("anthropic:claude-opus-9").cache_lifetime.is_some()
            && info("openai:gpt-9-sol").cache_lifetime.is_none()
    );
}

#[test]
fn overrides_replace_only_what_they_set() {
    let overrides =
        json!({ "max_output_tokens": 50, "text_only": true, "price": { "input": 1, "output": 2 } });
    let rig = Rig::new("openai:gpt-6.2-sol").with(overrides);
    let changed = rig.client.model("gpt-6.2-sol");
    assert_eq!(changed.context_window, info("openai:gpt-6.2-sol").context_window);
    assert!(changed.text_only && changed.price.unwrap().tiers.is_empty());
    assert_eq!(rig.client.model("gpt-6-sol"), info("openai:gpt-6-sol"));
    let prompt = Prompt::default();
    for (max_output_tokens, sent) in [(None, 50), (Some(99), 50), (Some(20), 20)] {
        assert_eq!(
            rig.body(&ModelRequest { max_output_tokens, ..ask(&prompt, vec![user("Hi")]) })["max_output_tokens"],
            sent
        );
    }
    assert!(serde_json::from_value::<ModelOverrides>(json!({ "window": 1 })).is_err());
}
