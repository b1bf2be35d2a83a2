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
fn however_many_runs_there_are_a_budget_is_passed_by_at_most_one_request() {
    // A request may cost $0.02, so the budgets leave room for less than one, a few, and enough for leases.
    for (daily_usd, runs, answer) in [(0.005, 61, 800), (0.2, 10, 800), (0.2, 61, 16_000), (1.5, 61, 12_000)]
    {
        sim::run(async |world: World| {
            team(&world, dollars(daily_usd));
            world.script(move |_| Response::text("x".repeat(answer)).over(ms(3000)));
            let chats: Vec<_> = (0..runs).map(|n| world.client(&n.to_string())).collect();
            let spend = async |chat: &Client| {
                let reason = loop {
                    let id =
                        chat.submit(Input { rewind_to: Some(0), ..Input::text("more") }).await.unwrap().id;
                    while !chat.call(async |chat| chat.submission(&id)).await.unwrap().is_settled() {
                        world.sleep(ms(2000)).await;
                    }
                    if let Some(reason) = chat.settled(&id).await.reason {
                        break reason;
                    }
                };
                assert_eq!(reason, ErrorCode::Budget);
            };
            join_all(chats.iter().map(spend)).await;

            let costs: Vec<_> = world.asked().iter().map(|asked| asked.billed.cost_usd).collect();
            let (total, dearest) = (costs.iter().sum::<f64>(), costs.iter().copied().fold(0.0, f64::max));
            assert!((daily_usd..=daily_usd + dearest).contains(&total), "{total} of {daily_usd}");
        });
    }
}

#[test]
fn a_request_that_outlasts_its_lease_keeps_what_it_holds() {
    sim::run(async |world: World| {
        team(&world, dollars(0.0005));
        world.script(|_| Response::text(words(200)).over(20 * MINUTE));
        let (first, second) = (world.client("first"), world.client("second"));
        first.send("one").await;
        world.sleep(10 * MINUTE).await;
        assert_eq!((second.ask("two").await.reason, world.asked().len()), (Some(ErrorCode::Budget), 1));
    });
}

fn from_a_user(text: &str) -> Input {
    Input { user: Some("u".into()), budget: Some("user:u".into()), ..Input::text(text) }
}

#[test]
fn a_users_turn_costs_two_rows_more_than_the_owners_in_any_number_of_conversations() {
    sim::run(async |world: World| {
        world.install(shop(&world));
        let rows_of = async |id: &str, input: Input| {
            let chat = world.client(id);
            let rows = || chat.rows().written + world.ledger("user:u").rows_written();
            let before = rows();
            answer_to(&chat, input).await;
            world.sleep(2 * MINUTE).await;
            rows() - before
        };
        for text in ["first", "second", "call lookup"] {
            let owners = rows_of("owner", Input::text(text)).await;
            for number in 0..50 {
                assert_eq!(
                    rows_of(&number.to_string(), from_a_user(text)).await,
                    owners + 2,
                    "{text} {number}"
                );
            }
        }
    });
}

#[test]
fn in_a_shared_conversation_each_pays_for_their_own_runs() {
    sim::check(async |world: World| {
        let chat = world.client("chat");
        let mut users = 0.0;
        for input in [from_a_user("one"), Input::text("two"), from_a_user("three"), Input::text("four")] {
            let cost = || chat.look().view(ConversationId::ROOT).map_or(0.0, |view| view.usage.cost_usd);
            let (before, is_users) = (cost(), input.user.is_some());
            answer_to(&chat, input).await;
            users += if is_users { cost() - before } else { 0.0 };
        }
        world.sleep(10 * MINUTE).await;
        let spent = everturn::budget_spent(&world.ledger("user:u"), world.now()).unwrap().usd;
        assert!((spent - users).abs() < 1e-12, "{spent} is not {users}");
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
        assert_eq!(world.ledger("team").rows_written(), 2);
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
