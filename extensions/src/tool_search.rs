//! `tool_search`: lets the model find deferred tools. It is offered only while there are some.

use std::collections::BTreeSet;
use std::rc::Rc;

use everturn::prelude::*;
use everturn::{Exposure, clip};

const DEFAULT_MATCHES: usize = 5;
const MOST_MATCHES: usize = 20;
const SUMMARY_BYTES: usize = 200;
/// How much more a word counts in a name than in a description.
const NAME_WEIGHT: f64 = 3.0;

/// You have more tools than you can see. Search them by keywords or by name; those found become callable.
#[derive(Deserialize, JsonSchema)]
struct Search {
    query: String,
    /// How many to load. The default is 5.
    limit: Option<usize>,
}

/// The `tool_search` extension, with the tool of that name.
pub fn extension() -> Extension {
    let tool = Tool::new("tool_search", search).read_only().exposure(Exposure::Finder);
    Extension::new("tool_search").always_on().tool(tool)
}

async fn search(cx: Cx, args: Search) -> Result<String> {
    let mut deferred = cx.tools().await?;
    deferred.retain(|tool| tool.exposed() == Exposure::Deferred);
    let mut found = rank(&deferred, &args.query);
    found.truncate(args.limit.unwrap_or(DEFAULT_MATCHES).clamp(1, MOST_MATCHES));
    if found.is_empty() {
        let names: Vec<_> =
            deferred.iter().step_by(deferred.len() / MOST_MATCHES + 1).map(|tool| tool.name()).collect();
        return Ok(format!(
            "None of the {} tools matches. Some of their names: {}",
            deferred.len(),
            names.join(", ")
        ));
    }
    let lines: String = found
        .iter()
        .map(|tool| format!("\n- {}: {}", tool.name(), clip(&tool.spec().description, SUMMARY_BYTES)))
        .collect();
    // The best goes last, and so is the last to make way.
    let names: Vec<_> = found.iter().rev().map(|tool| tool.name().to_owned()).collect();
    cx.on_commit(|tx| tx.reveal_tools(names));
    Ok(format!("You can now call:{lines}"))
}

/// The tools that match a query, best first. A word counts for more the fewer tools have it, and it matches
/// parts of words too, so that the search works in scripts with no spaces.
pub fn rank(tools: &[Rc<Tool>], query: &str) -> Vec<Rc<Tool>> {
    let query = query.to_lowercase();
    let words: BTreeSet<&str> =
        query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(64).collect();
    let texts: Vec<_> = tools
        .iter()
        .map(|tool| (tool.name().to_lowercase(), tool.spec().description.to_lowercase()))
        .collect();
    let is_named = |name: &str| query.split(|c: char| c.is_whitespace() || c == ',').any(|word| word == name);
    let mut scores: Vec<f64> =
        texts.iter().map(|(name, _)| if is_named(name) { f64::MAX / 2.0 } else { 0.0 }).collect();
    for word in words {
        let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
        let weight = |(name, description): &(String, String)| {
            if name.contains(stem) { NAME_WEIGHT } else { f64::from(description.contains(stem)) }
        };
        let weights: Vec<f64> = texts.iter().map(weight).collect();
        let rarity = (tools.len() as f64
            / weights.iter().filter(|weight| **weight > 0.0).count().max(1) as f64)
            .ln_1p();
        scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += weight * rarity);
    }
    let mut ranked: Vec<_> = scores.into_iter().zip(tools).filter(|(score, _)| *score > 0.0).collect();
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    ranked.into_iter().map(|(_, tool)| Rc::clone(tool)).collect()
}
