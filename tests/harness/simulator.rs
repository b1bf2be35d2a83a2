//! The simulator's eye for bugs.

use everturn::sim::Plan;

use crate::support::*;

fn charging(tool: fn(Tool) -> Tool) -> impl AsyncFn(World) {
    async move |world: World| {
        world.install(Extension::new("cards").tool(tool(job(&world, "charge"))));
        world.client("chat").ask(r#"call charge {"ms": 100}"#).await;
        assert!(world.count("charge 0") <= 1, "the card was charged twice");
    }
}

#[test]
fn it_catches_a_tool_wrongly_declared_replay_safe() {
    sim::check(charging(|tool| tool));
    let violation = sim::search(charging(Tool::replay_safe)).unwrap_err();
    assert_eq!(violation.message, "the card was charged twice");
    assert!(violation.to_string().contains("Plan::Crash("));

    let again = std::panic::catch_unwind(|| violation.plan.run(charging(Tool::replay_safe)));
    assert_eq!(again.unwrap_err().downcast_ref::<String>(), Some(&violation.to_string()));
}

#[derive(Clone, Serialize, Deserialize)]
struct Counter;

impl Task for Counter {
    const NAME: &str = "test.counter";
    type Output = bool;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        // The bug: this belongs in `on_commit`.
        cx.commit(|tx| tx.record("test.counted", &())).await?;
        Ok(Next::done(true))
    }
}

#[test]
fn it_catches_a_commit_that_a_restart_repeats() {
    let violation = sim::search(async |world: World| {
        world.install(Extension::new("counter").task::<Counter>());
        let chat = world.client("chat");
        outcome(&world, &chat, spawn(&chat, Counter).await).await.unwrap();
        assert!(chat.entries().len() == 1, "counted twice");
    });
    assert_eq!(violation.unwrap_err().message, "counted twice");
}

#[test]
fn it_reports_a_wait_that_nothing_will_end() {
    let violation = sim::search(async |world: World| world.until(|| false).await).unwrap_err();
    assert!(violation.plan == Plan::Calm && violation.message.contains("nothing runs"));
}

#[test]
fn a_seed_gives_the_same_run_every_time() {
    let histories = std::cell::RefCell::new(Vec::new());
    let scenario = async |world: World| {
        let chat = shopper(&world);
        chat.ask("call lookup {\"ms\": 900}\ncall pay {\"ms\": 900}").await;
        histories.borrow_mut().push(chat.storage().to_writes());
    };
    let faults: u64 = (0..20).map(|seed| Plan::Seed(seed % 10).run(scenario).faults).sum();
    let histories = histories.into_inner();
    assert!(faults > 0 && histories[..10] == histories[10..] && histories[0] != histories[1]);
}
