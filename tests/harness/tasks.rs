//! A user's tasks: phases, steps, timers and signals.

use serde_json::value::to_raw_value;

use crate::support::*;

const PAID: Signal<u32> = Signal::new("paid");

#[derive(Clone, Serialize, Deserialize)]
enum Order {
    Place,
    Remind,
    Ship,
}

impl Task for Order {
    const NAME: &str = "test.order";
    type Output = Option<u32>;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        match self {
            Self::Place => {
                post(&cx, "reserve").await?;
                post(&cx, "notify").await?;
                Ok(Next::sleep(DAY, Self::Remind))
            }
            Self::Remind => {
                post(&cx, "notify").await?;
                Ok(Next::wait(&PAID, Self::Ship).timeout(3 * DAY))
            }
            Self::Ship => {
                cx.on_commit(|tx| tx.record("test.closed", &()).map(drop));
                Ok(Next::done(cx.signal(&PAID)?))
            }
        }
    }
}

async fn order(world: &World) -> (Client, Handle<Order>) {
    accept_posts(world);
    world.install(Extension::new("orders").task::<Order>().signal(&PAID));
    let chat = world.client("chat");
    let task = spawn(&chat, Order::Place).await;
    (chat, task)
}

async fn pay(chat: &Client, task: everturn::Id, amount: impl Serialize, key: Option<&str>) -> Result<()> {
    let value = to_raw_value(&amount)?;
    chat.call(async |chat| chat.signal(task, PAID.name(), &value, key).await).await
}

#[test]
fn steps_take_effect_once_and_a_signal_may_come_early_and_twice() {
    sim::check(async |world: World| {
        let began = world.now();
        let (chat, task) = order(&world).await;
        pay(&chat, task.id(), 5, None).await.unwrap();
        pay(&chat, task.id(), 6, None).await.unwrap();
        assert_eq!(outcome(&world, &chat, task).await, Ok(Some(5)));
        assert_eq!(posted(&world), ["reserve", "notify", "notify"]);
        assert_eq!((chat.entries().len(), (world.now() - began) / 3_600_000), (1, 24));
    });
}

#[test]
fn a_wait_times_out() {
    sim::check(async |world: World| {
        let began = world.now();
        let (chat, task) = order(&world).await;
        assert_eq!(outcome(&world, &chat, task).await, Ok(None));
        assert_eq!((world.now() - began) / 3_600_000, 4 * 24);
    });
}

#[test]
fn a_finished_step_is_not_run_again() {
    sim::run(async |world: World| {
        let (chat, _) = order(&world).await;
        world.until(|| world.requests().len() == 2).await;
        chat.crash();
        world.sleep(MINUTE).await;
        let sent: Vec<_> = world.requests().into_iter().map(|request| request.url).collect();
        assert_eq!(sent, ["reserve", "notify", "notify"]);
        assert_eq!(posted(&world), ["reserve", "notify"]);
    });
}

#[test]
fn signals_from_outside_are_checked() {
    sim::run(async |world: World| {
        let (chat, task) = order(&world).await;
        assert_eq!(pay(&chat, task.id(), "five", None).await.unwrap_err().code, ErrorCode::Invalid);
        assert_eq!(pay(&chat, "1".parse().unwrap(), 5, None).await.unwrap_err().code, ErrorCode::NotFound);
        let yes = to_raw_value(&json!({ "approved": true })).unwrap();
        let forged = chat.call(async |chat| chat.signal(task.id(), "everturn.decision", &yes, None).await);
        assert_eq!(forged.await.unwrap_err().code, ErrorCode::NotFound);
    });
}

/// Adds up payments until it has 10.
#[derive(Clone, Serialize, Deserialize)]
struct Till(Vec<u32>);

impl Task for Till {
    const NAME: &str = "test.till";
    type Output = Vec<u32>;

    async fn run(mut self, cx: Cx) -> Result<Next<Self>> {
        self.0.extend(cx.signal(&PAID)?);
        Ok(if self.0.iter().sum::<u32>() < 10 { Next::wait(&PAID, self) } else { Next::done(self.0) })
    }
}

#[test]
fn a_delivery_that_repeats_its_key_counts_once() {
    sim::check(async |world: World| {
        world.install(Extension::new("till").task::<Till>().signal(&PAID));
        let chat = world.client("chat");
        let task = spawn(&chat, Till(Vec::new())).await;
        for (amount, key) in [(1, "a"), (1, "a"), (2, "b"), (1, "a"), (7, "c")] {
            world.sleep(MINUTE).await;
            let delivered = pay(&chat, task.id(), amount, Some(key)).await;
            // The last one ends the task, so a repeat of it may find none.
            assert!(delivered.is_ok() || key == "c");
        }
        assert_eq!(outcome(&world, &chat, task).await, Ok(vec![1, 2, 7]));
    });
}

#[derive(Clone, Serialize, Deserialize)]
enum Flaky {
    Until(u64),
    Broken,
}

impl Task for Flaky {
    const NAME: &str = "test.flaky";
    type Output = bool;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        match self {
            Self::Until(time) if cx.now() >= time => Ok(Next::done(true)),
            Self::Until(_) => Err(Error::new(ErrorCode::Unavailable, "not yet")),
            Self::Broken => Err(Error::failed("broken")),
        }
    }
}

#[test]
fn passing_faults_are_retried_up_to_a_limit_and_failures_are_visible() {
    sim::run(async |world: World| {
        world.install(Extension::new("flaky").task::<Flaky>());
        let chat = world.client("chat");
        let soon = spawn(&chat, Flaky::Until(world.now() + 400)).await;
        let never = spawn(&chat, Flaky::Until(u64::MAX)).await;
        let broken = spawn(&chat, Flaky::Broken).await;
        assert_eq!(outcome(&world, &chat, soon).await, Ok(true));
        assert_eq!(outcome(&world, &chat, never).await.unwrap_err().message, "not yet");
        assert_eq!(outcome(&world, &chat, broken).await.unwrap_err().message, "broken");
        assert_eq!(of_kind(&chat, EntryKind::Error).len(), 2);
    });
}

#[test]
fn a_background_task_outlives_stop_and_is_replaced_by_name() {
    sim::check(async |world: World| {
        world.install(Extension::new("till").task::<Till>());
        let chat = world.client("chat");
        let start = async || chat.commit(|tx| tx.spawn_background("till", Till(Vec::new()))).await.unwrap();
        let (replaced, kept) = (start().await, start().await);
        let foreground = spawn(&chat, Till(Vec::new())).await;
        stop(&chat).await;
        for ended in [replaced, foreground] {
            assert_eq!(outcome(&world, &chat, ended).await.unwrap_err().code, ErrorCode::Aborted);
        }
        assert_eq!(chat.view().status, Status::Idle);
        chat.commit(|tx| tx.signal(kept, &PAID, &10)).await.unwrap();
        assert_eq!(outcome(&world, &chat, kept).await, Ok(vec![10]));
    });
}

#[test]
fn a_timer_that_is_due_during_a_pause_fires_after_it() {
    sim::check(async |world: World| {
        let (chat, task) = order(&world).await;
        world.sleep(HOUR).await;
        set_paused(&chat, true).await;
        world.sleep(2 * DAY).await;
        assert_eq!((posted(&world).len(), chat.wake()), (2, Wake::Never));
        set_paused(&chat, false).await;
        assert_eq!((outcome(&world, &chat, task).await, posted(&world).len()), (Ok(None), 3));
    });
}
