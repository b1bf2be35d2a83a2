//! A rewind does not undo the calls that it hides, so the model is told of them.

use crate::support::*;

fn start(world: &World) -> Client {
    world.install(Extension::new("reading").tool(job(world, "look").read_only()));
    world.script(
        |asked| if asked.text().contains("not undone") { Response::text("I know") } else { asked.obey() },
    );
    shopper(world)
}

fn again(to: u64) -> Input {
    Input { rewind_to: Some(to), ..Input::default() }
}

/// The calls that the last request was told of.
fn told(world: &World) -> Vec<String> {
    last_asked(world).text().lines().filter_map(|line| line.strip_prefix("- ")).map(String::from).collect()
}

const PAID: &str = r#"pay {"id":7} took effect, and gave: "pay 7""#;

#[test]
fn regenerating_tells_the_model_once_of_what_took_effect() {
    sim::check(async |world: World| {
        let chat = start(&world);
        chat.ask("call pay {\"id\":7}\ncall look").await;
        let is_known = of_kind(&chat, EntryKind::ToolResult).iter().any(|result| result.text() == "pay 7");
        for _ in 0..2 {
            assert_eq!(text(&answer_to(&chat, again(1)).await), "I know");
            let told = told(&world);
            assert!(
                told.len() == 1 && (told[0] == PAID || !is_known && told[0].contains("unknown")),
                "{told:?}"
            );
        }
        chat.ask("Thanks").await;
        assert_eq!(told(&world).len(), 1);
    });
}

#[test]
fn so_do_an_edit_a_bare_rewind_and_a_forks_rewind_into_its_parent() {
    sim::run(async |world: World| {
        let chat = start(&world);
        chat.ask(r#"call pay {"id":7}"#).await;
        let fork = async |id| chat.fork(id, None, Settings::default()).await.unwrap();

        answer_to(&fork("edit").await, Input { rewind_to: Some(0), ..Input::text("Other") }).await;
        assert_eq!(told(&world), [PAID]);

        let bare = fork("bare").await;
        bare.submit(Input { append_only: true, ..again(0) }).await.unwrap();
        for later in [bare.fork("later", None, Settings::default()).await.unwrap(), bare] {
            later.ask("Hello").await;
            assert_eq!(told(&world), [PAID]);
        }
    });
}

#[test]
fn calls_that_read_or_never_ran_are_not_mentioned() {
    sim::run(async |world: World| {
        let chat = start(&world);
        let id = chat.send("call look\ncall refund\ncall missing\ncall pay {\"id\":\"seven\"}").await;
        decide(&chat, &approval(&world, &chat).await, false).await.unwrap();
        chat.settled(&id).await;
        answer_to(&chat, Input { rewind_to: Some(0), ..Input::text("Other") }).await;
        assert_eq!(last_asked(&world).text().trim(), "Other");
    });
}

#[test]
fn the_note_is_bounded_and_says_so() {
    sim::run(async |world: World| {
        let chat = start(&world);
        chat.ask(&(0..60).map(|id| format!("call pay {{\"id\":{id}}}\n")).collect::<String>()).await;
        answer_to(&chat, again(1)).await;
        let told = told(&world);
        assert!(told.len() == 51 && told[0].contains("earlier") && told[50].contains("pay 59"), "{told:?}");
    });
}
