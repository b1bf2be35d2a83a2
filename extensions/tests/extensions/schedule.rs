use std::time::Duration;

use everturn::sim::{self, Client, World};
use everturn::storage::Write;
use everturn::{Budget, Config, ErrorCode, Settings, Wake};
use everturn_extensions::schedule::{self, Schedule, Schedules};
use serde_json::{Value, json};

use crate::{answer, call, messages_from};

const HOUR_MS: u64 = 3_600_000;
const HOUR: Duration = Duration::from_millis(HOUR_MS);

fn planner(world: &World) -> Client {
    world.install(schedule::extension());
    world.client("chat")
}

async fn set(chat: &Client, schedule: Value) {
    let schedule: Schedule = serde_json::from_value(schedule).unwrap();
    chat.commit(|tx| schedule::set(tx, schedule.clone())).await.unwrap();
}

fn listed(chat: &Client) -> Vec<String> {
    chat.look().document::<Schedules>().unwrap().0.into_keys().collect()
}

/// The whole hours after `began` at which schedules fired, with their prompts.
fn fired(chat: &Client, began: u64) -> Vec<String> {
    let messages = messages_from(chat, "schedule ").into_iter();
    messages.map(|(at, text)| format!("{} {text}", (at - began) / HOUR_MS)).collect()
}

#[test]
fn a_reminder_fires_once_and_leaves_nothing_behind() {
    sim::check(async |world: World| {
        let (chat, began) = (planner(&world), world.now());
        let reminder = call("schedule", json!({ "name": "tea", "prompt": "tea", "in_seconds": 7200 }));
        assert!(answer(&chat, &reminder).await.contains("2027-01-04T11:"));
        world.sleep(5 * HOUR).await;
        assert_eq!(fired(&chat, began), ["2 tea"]);
        assert!(listed(&chat).is_empty() && chat.wake() == Wake::Never);
    });
}

#[test]
fn a_cron_schedule_keeps_its_time_zone_until_it_is_cancelled() {
    sim::check(async |world: World| {
        let (chat, began) = (planner(&world), world.now());
        let zone = "America/New_York";
        set(&chat, json!({ "name": "news", "prompt": "news", "cron": "0 9 * * MON,WED", "time_zone": zone }))
            .await;
        world.sleep(72 * HOUR).await;
        chat.commit(|tx| schedule::cancel(tx, "news")).await.unwrap();
        world.sleep(200 * HOUR).await;
        assert_eq!(fired(&chat, began), ["5 news", "53 news"]);
        assert!(listed(&chat).is_empty() && chat.wake() == Wake::Never);
    });
}

#[test]
fn a_name_holds_one_schedule_and_a_fork_inherits_none() {
    sim::check(async |world: World| {
        let (chat, began) = (planner(&world), world.now());
        set(&chat, json!({ "name": "a", "prompt": "old", "at": "2027-01-04T10:30" })).await;
        set(&chat, json!({ "name": "a", "prompt": "new", "at": "2027-01-04T12:30" })).await;
        let fork = chat.fork("fork", None, Settings::default()).await.unwrap();
        world.sleep(HOUR).await;
        assert_eq!((listed(&chat), listed(&fork)), (vec!["a".to_owned()], vec![]));
        world.sleep(5 * HOUR).await;
        assert_eq!((fired(&chat, began), fork.entries()), (vec!["3 new".to_owned()], vec![]));
    });
}

#[test]
fn times_missed_during_a_pause_fire_once() {
    sim::run(async |world: World| {
        let (chat, began) = (planner(&world), world.now());
        set(&chat, json!({ "name": "a", "prompt": "tick", "cron": "30 * * * *" })).await;
        chat.call(async |chat| chat.set_paused(true).await).await.unwrap();
        world.sleep(10 * HOUR).await;
        chat.call(async |chat| chat.set_paused(false).await).await.unwrap();
        world.sleep(HOUR / 4).await;
        assert_eq!(fired(&chat, began), ["10 tick"]);
    });
}

#[test]
fn neither_failing_storage_nor_a_damaged_schedule_loses_another() {
    sim::run(async |world: World| {
        let (chat, began) = (planner(&world), world.now());
        for name in ["a", "b", "c"] {
            set(&chat, json!({ "name": name, "prompt": name, "in_seconds": 3600 })).await;
        }
        let damaged = chat.look().document::<Schedules>().unwrap().0["b"].task;
        chat.tamper(vec![Write::Put { key: format!("t/{damaged}"), value: b"?".to_vec() }]);
        world.sleep(HOUR * 9 / 10).await;
        world.set_storage_down(true);
        world.sleep(HOUR / 5).await;
        world.set_storage_down(false);
        world.sleep(HOUR).await;
        assert_eq!((fired(&chat, began), chat.view().blocked.len()), (vec!["1 a".into(), "1 c".into()], 1));
    });
}

#[test]
fn scheduled_runs_draw_on_a_budget_that_people_do_not() {
    sim::run(async |world: World| {
        let mut config = Config::default();
        config.budgets.insert(schedule::BUDGET.into(), Budget { daily_usd: 0.0005, ..Budget::default() });
        world.deploy(config);
        let chat = planner(&world);
        set(&chat, json!({ "name": "a", "prompt": "tick", "cron": "*/5 * * * *" })).await;
        world.sleep(2 * HOUR + HOUR / 60).await;
        assert!((1..12).contains(&world.asked().len()));
        assert_eq!(chat.view().last_error.unwrap().code, ErrorCode::Budget);
        assert_eq!(answer(&chat, "hello").await, "Re: hello");
    });
}

#[test]
fn a_schedule_that_cannot_fire_is_refused() {
    let cases = [
        (json!({}), "exactly one"),
        (json!({ "in_seconds": 1, "cron": "* * * * *" }), "exactly one"),
        (json!({ "at": "2020-01-01T00:00" }), "in the past"),
        (json!({ "at": "soon" }), "not a date"),
        (json!({ "cron": "0 0 30 2 *" }), "cannot be used"),
        (json!({ "cron": "* * * * * *" }), "cannot be used"),
        (json!({ "in_seconds": 1, "time_zone": "Nowhere" }), "IANA"),
    ];
    sim::run(async |world: World| {
        let chat = planner(&world);
        for (mut schedule, why) in cases.clone() {
            (schedule["name"], schedule["prompt"]) = (json!("a"), json!("a"));
            assert!(answer(&chat, &call("schedule", schedule)).await.contains(why), "{why}");
        }
        assert!(
            answer(&chat, &call("cancel_schedule", json!({ "name": "a" }))).await.contains("no schedule")
        );
        assert_eq!(answer(&chat, "call list_schedules").await, "[]");
    });
}

#[test]
fn a_users_schedules_sleep_until_their_own_budget_renews() {
    sim::run(async |world: World| {
        let chat = planner(&world);
        let calls = call("schedule", json!({ "name": "often", "prompt": "tick", "cron": "* * * * *" }))
            + &call("schedule", json!({ "name": "once", "prompt": "reminder", "in_seconds": 7200 }));
        let (user, budget) = (Some("u".to_owned()), Some("user:u".to_owned()));
        let input = everturn::Input { user, budget, daily_usd: Some(0.003), ..everturn::Input::text(calls) };
        chat.submit(input).await.unwrap();
        world.sleep(HOUR).await;
        assert_eq!(chat.view().last_error.unwrap().code, ErrorCode::Budget);

        let (rows, asked) = (chat.rows().written, world.asked().len());
        world.sleep(13 * HOUR).await;
        assert!(chat.rows().written - rows < 5);
        assert_eq!(world.ledger(schedule::BUDGET).rows_written(), 0);

        world.sleep(2 * HOUR).await;
        assert!(world.asked().len() > asked);
        assert_eq!(messages_from(&chat, "schedule once").len(), 1);
    });
}
