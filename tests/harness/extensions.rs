//! Selecting and replacing extensions, and what that does to the prompt.

use crate::support::*;

fn greeter(world: &World, version: &'static str) -> Extension {
    let world = world.clone();
    let greet = Tool::new("greet", async move |_, job: Job| {
        world.note(version);
        world.sleep(ms(job.ms)).await;
        Ok(version)
    });
    Extension::new("greeter")
        .tool(greet.replay_safe())
        .section("tone", async move |_| Ok(format!("Be {version}.")))
}

#[test]
fn a_running_call_keeps_the_tool_that_it_began_with() {
    sim::check(async |world: World| {
        world.install(greeter(&world, "old"));
        let chat = world.client("chat");
        let id = chat.send(r#"call greet {"ms": 5000}"#).await;
        world.until(|| world.count("old") > 0).await;
        world.install(greeter(&world, "new"));
        assert!(text(&chat.settled(&id).await) == "old" || world.count("new") > 0 && !world.is_calm());
        assert_eq!(text(&chat.ask("call greet").await), "new");

        let asked = last_asked(&world);
        assert_eq!((asked.first_prompt.text(), asked.prompt.text()), ("Be old.".into(), "Be new.".into()));
        assert_eq!(
            (asked.messages[3].role, of_kind(&chat, EntryKind::System).len()),
            (Role::PromptChange, 2)
        );
    });
}

#[test]
fn each_request_starts_with_the_one_before() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        world.script(|asked| asked.obey().thinking("Hm."));
        chat.ask("call lookup").await;
        world.sleep(DAY).await;
        chat.configure(|settings| settings.instructions = Some("Be brief.".into())).await.unwrap();
        chat.ask("hello").await;
        world.install(greeter(&world, "kind"));
        chat.ask("call greet").await;
        for pair in world.asked().windows(2) {
            assert!(
                pair[1].messages.starts_with(&pair[0].messages)
                    && pair[0].first_prompt == pair[1].first_prompt
            );
        }
    });
}

#[test]
fn a_conversation_selects_extensions_and_narrows_tools() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        world.install(greeter(&world, "kind"));
        chat.configure(|settings| settings.extensions = Some(vec!["shop".into()])).await.unwrap();
        chat.ask("hello").await;
        assert_eq!(last_asked(&world).tools(), ["lookup", "pay", "refund"]);
        assert_eq!(last_asked(&world).prompt.text(), "");
        chat.configure(|settings| settings.tools = Some(vec!["lookup".into()])).await.unwrap();
        assert!(text(&chat.ask("call pay").await).contains("no tool named"));
        let unknown = chat.configure(|settings| settings.extensions = Some(vec!["nope".into()])).await;
        assert_eq!(unknown.unwrap_err().code, ErrorCode::Invalid);
    });
}

#[test]
fn a_tool_that_a_redeploy_makes_replay_safe_is_not_replayed() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let id = chat.send(r#"call pay {"ms": 5000}"#).await;
        world.until(|| world.count("pay 0") > 0).await;
        world.deploy(
            Config::default().extension(Extension::new("shop").tool(job(&world, "pay").replay_safe())),
        );
        assert!(text(&chat.settled(&id).await).contains("interrupted") && world.count("pay 0") == 1);
    });
}

#[test]
fn a_new_default_reaches_old_conversations_that_set_none() {
    sim::run(async |world: World| {
        let (follower, own) = (world.client("follower"), world.client("own"));
        follower.ask("hello").await;
        own.configure(|settings| settings.model = Some("sim:own".into())).await.unwrap();
        world.deploy(Config::default().model("sim:next"));
        follower.ask("hello").await;
        own.ask("hello").await;
        assert_eq!(
            world.asked().into_iter().map(|asked| asked.model).collect::<Vec<_>>(),
            ["model", "next", "own"]
        );
    });
}
