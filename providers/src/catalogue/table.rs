//! The data file, which `scripts/refresh-catalogue.ts` writes. Its header describes the columns.

use std::cmp::Ordering;

use everturn::model::{ModelInfo, Price, PriceTier};

use super::Model;

const TABLE: &str = include_str!("models.tsv");

/// Bisects the sorted lines, so that only the one that matches is parsed.
pub fn find(provider: &str, id: &str) -> Option<Model> {
    let key = format!("{provider}:{id}");
    let mut lines = TABLE;
    while !lines.is_empty() {
        let first_half = lines.as_bytes().get(..lines.len() / 2)?;
        let middle = first_half.iter().rposition(|byte| *byte == b'\n').map_or(0, |newline| newline + 1);
        let (before, rest) = lines.split_at_checked(middle)?;
        let (line, after) = rest.split_once('\n')?;
        let (name, columns) = line.split_once('\t').unwrap_or((line, ""));
        match name.cmp(&key) {
            Ordering::Equal => return parse(columns),
            Ordering::Less => lines = after,
            Ordering::Greater => lines = before,
        }
    }
    None
}

fn parse(columns: &'static str) -> Option<Model> {
    let mut columns = columns.split('\t').map(|column| column.trim_start_matches('-'));
    let context_window = columns.next()?.parse().ok();
    let max_output_tokens = columns.next()?.parse().ok();
    let levels = columns.next()?;
    let flags = columns.next()?;
    let price = columns
        .next()
        .and_then(rates)
        .map(|price| Price { tiers: columns.filter_map(tier).collect(), ..price });
    Some(Model {
        info: ModelInfo {
            context_window,
            max_output_tokens,
            price,
            text_only: flags.contains('t'),
            ..ModelInfo::default()
        },
        levels,
        adaptive: flags.contains('a'),
        system_messages: flags.contains('s'),
        tool_changes: flags.contains('c'),
        reasoning_content: flags.contains('r'),
        ..Model::default()
    })
}

fn tier(column: &str) -> Option<PriceTier> {
    let (threshold, price) = column.split_once(':')?;
    Some(PriceTier { above_input_tokens: threshold.parse().ok()?, price: rates(price)? })
}

fn rates(column: &str) -> Option<Price> {
    let mut rates = column.split(',').map(|rate| serde_json::from_slice(rate.as_bytes()).ok());
    let mut next = || rates.next().flatten();
    Some(Price {
        input: next()?,
        output: next()?,
        cache_read: next(),
        cache_write: next(),
        tiers: Vec::new(),
    })
}
