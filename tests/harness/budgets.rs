//! Daily budgets that conversations share.

use everturn::Budget;
use everturn::storage::Storage;
use futures::future::join_all;

use crate::support::*;

/// Each answer costs about $0.001, or 200 tokens.
fn team(world: &World, budget: Budget) {
    let mut config = Config::default();
    config.budgets.insert("team".into(), budget);
    config.defaults.budgets = Some(vec!["team".into()]);
    world.deploy(config);
    world.script(|_| Response::text("x".repeat(800)));
}

fn dollars(daily_usd: f64) -> Budget {
    Budget { daily_usd, ..Budget::default() }
}

fn ledger(world: &World) -> serde_json::Value {
    serde_json::from_slice(&world.ledger("team").record("totals").unwrap().unwrap()).unwrap()
}

#[test]
fn forking_deleting_and_starting_afresh_escape_nothing_until_midnight() {
    sim::check(async |world: World| {
        team(&world, dollars(0.0015));
        let first = world.client("first");
        first.ask("one").await;
        let fork = first.fork("fork", None, Settings::default()).await.unwrap();
        fork.ask("two").await;
        fork.delete().await.unwrap();
        world.sleep(10 * MINUTE).await;
        let fresh = world.client("fresh");
        assert_eq!(fresh.ask("three").await.reason, Some(ErrorCode::Budget));
        assert_eq!(first.ask("four").await.reason, Some(ErrorCode::Budget));
        world.sleep(DAY).await;
        let asked = world.asked().len();
        fresh.ask("five").await;
        assert!(world.asked().len() > asked);
    });
}

#[test]
fn the_ledger_ends_up_with_what_was_spent_and_no_slice_out() {
    sim::check(async |world: World| {
        team(&world, dollars(1.0));
        let chats = [world.client("a"), world.client("b")];
        join_all(chats.iter().map(async |chat| (chat.ask("one").await, chat.ask("two").await))).await;
        world.sleep(HOUR).await;
        let spent: f64 = chats.iter().map(|chat| chat.view().usage.cost_usd).sum();
        let totals = ledger(&world);
        assert!((totals["spent"]["usd"].as_f64().unwrap() - spent).abs() < 1e-12);
        assert!(totals["leased"].as_f64().unwrap() < 1e-12);
    });
}

#[test]
fn a_request_cut_by_deletion_is_still_charged() {
    sim::run(async |world: World| {
        team(&world, dollars(1.0));
        world.script(|_| Response::text(words(200)).over(MINUTE));
        let chat = world.client("chat");
        chat.send("talk").await;
        world.sleep(MINUTE / 2).await;
        chat.delete().await.unwrap();
        assert!(ledger(&world)["spent"]["usd"].as_f64().unwrap() >= last_asked(&world).billed.cost_usd);
    });
}

#[test]
fn concurrent_runs_overshoot_by_at_most_a_request_each() {
    sim::run(async |world: World| {
        team(&world, dollars(0.2));
        let chats: Vec<_> = (0..10).map(|n| world.client(&n.to_string())).collect();
        join_all(chats.iter().map(async |chat| while chat.ask("more").await.reason.is_none() {})).await;
        let costs: Vec<_> = world.asked().iter().map(|asked| asked.billed.cost_usd).collect();
        let dearest = costs.iter().copied().fold(0.0, f64::max);
        assert!((0.18..=0.2 + 10.0 * dearest).contains(&costs.iter().sum::<f64>()));
    });
}

#[test]
fn the_ledger_does_not_see_every_turn() {
    sim::run(async |world: World| {
        team(&world, dollars(100.0));
        let chat = world.client("chat");
        for _ in 0..20 {
            chat.ask("more").await;
        }
        world.sleep(HOUR).await;
        // One report takes the slice and one gives it back.
        assert_eq!(world.ledger("team").rows_written(), 4);
    });
}

#[test]
fn an_unpriced_model_is_counted_in_tokens() {
    sim::run(async |world: World| {
        team(&world, Budget { daily_tokens: 300, ..Budget::default() });
        world.model("model", |info| info.price = None);
        let chat = world.client("chat");
        let reasons = [chat.ask("1").await.reason, chat.ask("2").await.reason, chat.ask("3").await.reason];
        assert_eq!(reasons, [None, None, Some(ErrorCode::Budget)]);
    });
}
