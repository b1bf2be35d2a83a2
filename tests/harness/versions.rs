//! Old tasks on new code, and the reverse.

use everturn::storage::{Storage, Write};

use crate::support::*;

const GO: Signal<()> = Signal::new("go");

#[derive(Clone, Serialize, Deserialize)]
struct Old {
    dollars: u32,
}

impl Task for Old {
    const NAME: &str = "test.invoice";
    type Output = u32;

    async fn run(self, _: Cx) -> Result<Next<Self>> {
        Ok(Next::sleep(DAY, self))
    }
}

#[derive(Serialize, Deserialize)]
struct New {
    cents: u32,
}

impl Task for New {
    const NAME: &str = "test.invoice";
    const VERSION: u32 = 2;
    type Output = u32;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        Ok(if cx.signal(&GO)?.is_some() { Next::done(self.cents) } else { Next::wait(&GO, self) })
    }

    fn migrate(_: u32, state: serde_json::Value) -> Result<Self> {
        Ok(Self { cents: serde_json::from_value::<Old>(state)?.dollars * 100 })
    }
}

fn deploy<T: Task>(world: &World) {
    world.deploy(Config::default().extension(Extension::new("invoices").task::<T>()));
}

#[test]
fn a_task_migrates_forward_and_a_rollback_blocks_it_and_loses_nothing() {
    sim::check(async |world: World| {
        deploy::<Old>(&world);
        let chat = world.client("chat");
        let task = spawn(&chat, Old { dollars: 3 }).await;
        world.sleep(HOUR).await;
        deploy::<New>(&world);
        world.sleep(2 * DAY).await;

        deploy::<Old>(&world);
        chat.commit(|tx| tx.signal(task, &GO, &())).await.unwrap();
        world.sleep(3 * DAY).await;
        assert!(chat.view().blocked[0].reason.as_ref().unwrap().contains("version 2"));
        assert_eq!(text(&chat.ask("hello").await), "Re: hello");

        deploy::<New>(&world);
        assert_eq!(outcome(&world, &chat, task).await, Ok(300));
    });
}

#[test]
fn a_task_whose_extension_is_gone_is_blocked_until_it_is_aborted() {
    sim::check(async |world: World| {
        deploy::<Old>(&world);
        let chat = world.client("chat");
        let task = spawn(&chat, Old { dollars: 3 }).await;
        world.deploy(Config::default());
        world.sleep(2 * DAY).await;
        assert_eq!((chat.view().blocked[0].id, chat.view().status), (task.id(), Status::Waiting));
        stop(&chat).await;
        assert_eq!(outcome(&world, &chat, task).await.unwrap_err().code, ErrorCode::Aborted);
    });
}

fn overwrite(chat: &Client, key: &str, value: &str) {
    chat.tamper(vec![Write::Put { key: key.into(), value: value.into() }]);
}

#[test]
fn a_damaged_task_is_shown_and_kept_while_the_others_run() {
    sim::run(async |world: World| {
        deploy::<Old>(&world);
        let chat = world.client("chat");
        let damaged = spawn(&chat, Old { dollars: 1 }).await;
        let sound = spawn(&chat, Old { dollars: 2 }).await;
        world.sleep(HOUR).await;
        let key = format!("t/{}", damaged.id());
        overwrite(&chat, &key, "{not json");
        deploy::<New>(&world);
        chat.commit(|tx| tx.signal(sound, &GO, &())).await.unwrap();
        assert_eq!(outcome(&world, &chat, sound).await, Ok(200));
        assert_eq!(chat.view().blocked[0].id, damaged.id());
        assert_eq!(chat.storage().record(&key).unwrap().unwrap(), b"{not json");

        chat.call(async |chat| chat.abort_task(damaged).await).await.unwrap();
        assert!(chat.view().blocked.is_empty());
        assert_eq!(outcome(&world, &chat, damaged).await.unwrap_err().code, ErrorCode::Aborted);
    });
}

#[test]
fn a_newer_format_is_refused_untouched_and_can_still_be_deleted() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        chat.ask("hello").await;
        overwrite(&chat, "root", r#"{"format": 99}"#);
        let stored = chat.storage().to_writes();
        assert_eq!(chat.submit(Input::text("again")).await.unwrap_err().code, ErrorCode::Unreadable);
        assert_eq!(chat.storage().to_writes(), stored);
        chat.delete().await.unwrap();
        assert!(chat.storage().to_writes().is_empty());
    });
}
