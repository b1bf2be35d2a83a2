//! A model that declines to answer.

use everturn::Question;
use everturn_extensions::fallback;

use crate::support::*;

/// The model `strict` declines whenever it is shown the word "poison".
fn decline_poison(world: &World) {
    world.script(|asked| match asked.model != "lenient" && asked.text().contains("poison") {
        true => Response::reply(Reply { content: vec![Block::text("I will")], stop: Stop::Refusal }),
        false if asked.input().contains("<transcript>") => Response::text("the gist"),
        false => asked.obey(),
    });
}

fn with_fallbacks(world: &World, models: &[&str]) {
    let models = models.iter().map(|id| format!("sim:{id}")).collect();
    world.deploy(Config::default().model("safe").extension(fallback::extension("safe", models)));
    decline_poison(world);
}

#[test]
fn the_next_message_works_and_the_history_keeps_the_refused_one() {
    sim::check(async |world: World| {
        decline_poison(&world);
        let chat = world.client("chat");
        chat.ask("one").await;
        chat.ask("poison").await;
        assert_eq!(text(&chat.ask("two").await), "Re: two");
        let seen = last_asked(&world).text();
        assert!(
            seen.starts_with("one\nRe: one\n[A message is left out") && !seen.contains("I will"),
            "{seen}"
        );
        assert_eq!(said(&chat)[2..4], ["poison", "I will"]);
    });
}

#[test]
fn a_result_that_led_to_a_refusal_is_left_out_but_not_its_call() {
    sim::run(async |world: World| {
        decline_poison(&world);
        world.install(Extension::new("web").tool(Tool::new("fetch", async |_, _: Job| Ok("poison"))));
        let chat = world.client("chat");
        chat.ask("call fetch").await;
        assert_eq!(text(&chat.ask("two").await), "Re: two");
        let asked = last_asked(&world);
        assert_eq!(asked.messages[1].content[0].as_call().unwrap().name, "fetch");
        assert!(asked.messages[2].text().contains("Its result is left out"));
    });
}

#[test]
fn a_second_refusal_leaves_out_all_since_the_last_answer() {
    sim::run(async |world: World| {
        decline_poison(&world);
        let chat = world.client("chat");
        chat.ask("one").await;
        chat.submit(aside("poison")).await.unwrap();
        assert_eq!([text(&chat.ask("two").await), text(&chat.ask("three").await)], ["I will"; 2]);
        assert_eq!(text(&chat.ask("four").await), "Re: four");
        assert!(last_asked(&world).text().starts_with("one\nRe: one"));
    });
}

#[test]
fn a_summary_is_not_shown_what_was_refused() {
    sim::run(async |world: World| {
        decline_poison(&world);
        let chat = world.client("chat");
        for input in ["poison", "one", "two", "three"] {
            chat.ask(input).await;
        }
        chat.call(async |chat| chat.compact(None).await).await.unwrap();
        world.sleep(MINUTE).await;
        assert_eq!(of_kind(&chat, EntryKind::Compaction)[0].text(), "the gist");
    });
}

#[test]
fn a_fallback_answers_in_place_of_the_model_that_declined() {
    sim::check(async |world: World| {
        with_fallbacks(&world, &["strict", "lenient"]);
        let chat = world.client("chat");
        assert_eq!(text(&chat.ask("poison").await), "Re: poison");
        assert_eq!(said(&chat), ["poison", "Re: poison"]);
        assert!(chat.view().usage_by_model["sim:strict"].tokens() > 0);
    });
}

#[test]
fn each_fallback_is_tried_once() {
    sim::run(async |world: World| {
        with_fallbacks(&world, &["strict", "stricter"]);
        let chat = world.client("chat");
        chat.ask("poison").await;
        assert_eq!((world.asked().len(), chat.entries().pop().unwrap().stop), (2, Some(Stop::Refusal)));
        assert_eq!(text(&chat.ask("two").await), "Re: two");
    });
}

#[test]
fn a_side_request_falls_back_too() {
    sim::run(async |world: World| {
        with_fallbacks(&world, &["strict", "lenient"]);
        let consult = async |cx: Cx, _: Job| {
            let question = Question { model: "safe".into(), text: "poison".into(), ..Question::default() };
            Ok(cx.consult(question).await?.len())
        };
        world.install(Extension::new("side").tool(Tool::new("consult", consult)));
        assert_eq!(text(&world.client("chat").ask("call consult").await), "Re: poison".len().to_string());
    });
}
