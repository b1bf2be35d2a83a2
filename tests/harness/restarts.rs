//! What counts against a task when its process ends.

use crate::support::*;

const SLOW_LOOKUP: &str = r#"call lookup {"ms": 60000}"#;

fn deploy_shop(world: &World) {
    world.deploy(Config::default().extension(shop(world)));
}

#[test]
fn deploys_never_count() {
    sim::run(async |world: World| {
        deploy_shop(&world);
        let chat = world.client("chat");
        let id = chat.send(SLOW_LOOKUP).await;
        for runs in 1..=50 {
            world.until(|| world.count("lookup 0") == runs).await;
            deploy_shop(&world);
        }
        assert_eq!(text(&chat.settled(&id).await), "lookup 0");
    });
}

#[test]
fn a_tool_and_a_stream_outlast_eight_kills_and_resume_within_two_seconds_of_each() {
    for input in [SLOW_LOOKUP, "stream"] {
        sim::run(async |world: World| {
            let chat = shopper(&world);
            world.script(|asked| asked.obey().over(if asked.input() == "stream" { MINUTE } else { ms(1) }));
            let attempts = || world.count("lookup 0") + world.asked().len();
            let id = chat.send(input).await;
            for _ in 0..8 {
                world.sleep(ms(3000)).await;
                let (before, killed_at) = (attempts(), world.now());
                chat.crash();
                world.until(|| attempts() > before).await;
                assert!(world.now() - killed_at < 2000);
            }
            assert!(!text(&chat.settled(&id).await).contains("given up"));
        });
    }
}

#[test]
fn a_task_that_ends_its_process_with_no_panic_is_given_up_too() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let id = chat.send(SLOW_LOOKUP).await;
        for runs in 1..=20 {
            world.until(|| world.count("lookup 0") == runs).await;
            chat.crash();
        }
        assert!(text(&chat.settled(&id).await).contains("cut off 20 times"));
    });
}

#[test]
fn a_panic_does_not_count_against_the_call_beside_it() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let bomb = Tool::new("bomb", async |_, _: Job| -> Result<()> { sim::crash() });
        world.install(Extension::new("bomb").tool(bomb.replay_safe()));
        chat.ask(&format!("{SLOW_LOOKUP}\ncall bomb")).await;
        let results: Vec<_> = of_kind(&chat, EntryKind::ToolResult).iter().map(Entry::text).collect();
        assert!(results[0].contains("crashed 3 times") && results[1] == "lookup 0", "{results:?}");
    });
}

#[derive(Clone, Serialize, Deserialize)]
struct Once;

impl Task for Once {
    const NAME: &str = "test.once";
    const RESTART_LIMIT: u32 = 1;
    type Output = ();

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        post(&cx, "once").await.map(Next::done)
    }
}

#[test]
fn a_task_with_a_limit_of_one_is_not_run_again_even_after_a_deploy() {
    sim::run(async |world: World| {
        let deploy = || world.deploy(Config::default().extension(Extension::new("once").task::<Once>()));
        deploy();
        accept_posts(&world);
        let chat = world.client("chat");
        let task = spawn(&chat, Once).await;
        world.until(|| world.requests().len() == 1).await;
        deploy();
        assert_eq!(outcome(&world, &chat, task).await.unwrap_err().code, ErrorCode::RestartLimit);
        assert_eq!(world.requests().len(), 1);
    });
}
