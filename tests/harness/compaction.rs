//! Keeping the context within the model's window.

use crate::support::*;

fn is_summary(asked: &Asked) -> bool {
    asked.input().contains("<transcript>")
}

/// A model with a window of 2,000 tokens, and the tool `read`, whose result is about 300.
fn small(world: &World, summarise: impl Fn(&Asked) -> Response + 'static) -> Client {
    world.model("model", |info| info.context_window = Some(2000));
    world.install(
        Extension::new("files").tool(Tool::new("read", async |_, _: Job| Ok(words(260))).replay_safe()),
    );
    world.script(move |asked| match asked.results().len() {
        _ if is_summary(asked) => summarise(asked),
        0 => asked.obey(),
        _ => Response::text("read it"),
    });
    world.client("chat")
}

async fn fill(chat: &Client, tokens: usize) {
    for _ in 0..tokens / 100 {
        chat.submit(aside(&"old ".repeat(100))).await.unwrap();
    }
}

async fn compact(world: &World, chat: &Client, focus: &str) {
    chat.call(async |chat| chat.compact(Some(focus.into())).await).await.unwrap();
    world.until(|| chat.look().tasks().unwrap().iter().all(|task| task.kind != "everturn.compaction")).await;
}

fn summaries(world: &World) -> usize {
    world.asked().iter().filter(|asked| is_summary(asked)).count()
}

#[test]
fn it_starts_before_the_window_is_full_and_holds_up_no_request() {
    sim::check(async |world: World| {
        let chat = small(&world, |_| Response::text("the gist").over(MINUTE));
        let began = world.now();
        chat.submit(aside(&"old ".repeat(1150))).await.unwrap();
        chat.ask("one").await;
        assert!(!world.is_calm() || world.now() - began < 1000);
        world.until(|| !of_kind(&chat, EntryKind::Compaction).is_empty()).await;
        chat.ask("two").await;
        assert!(last_asked(&world).text().ends_with("the gist\none\nRe: one\ntwo"));
        assert_eq!(said(&chat)[0].len(), 4600);
    });
}

#[test]
fn a_request_that_would_not_fit_waits_for_a_summary_made_in_portions() {
    sim::check(async |world: World| {
        let chat = small(&world, |_| Response::text("the gist"));
        chat.commit(|tx| (0..25).try_for_each(|_| tx.submit(aside(&"old ".repeat(100))).map(drop)))
            .await
            .unwrap();
        assert_eq!(text(&chat.ask("hello").await), "Re: hello");
        let asked = world.asked();
        assert!(asked.iter().all(|asked| is_summary(asked) || asked.text().contains("the gist")));
        assert!(
            summaries(&world) >= 3 && asked.iter().any(|asked| asked.input().contains("<earlier_summary>"))
        );
    });
}

#[test]
fn one_long_tool_loop_is_compacted_and_carries_on() {
    sim::check(async |world: World| {
        let chat = small(&world, Asked::obey);
        let progress = chat.clone();
        world.script(move |asked| match of_kind(&progress, EntryKind::ToolResult).len() {
            _ if is_summary(asked) => Response::text("the gist"),
            8 => Response::text("finished"),
            _ => Response::call("read", &json!({})),
        });
        assert_eq!(text(&chat.ask("read everything").await), "finished");
        assert!(!of_kind(&chat, EntryKind::Compaction).is_empty());
        assert_eq!(last_asked(&world).tools(), ["read"]);
    });
}

#[test]
fn an_overflow_is_compacted_and_retried() {
    sim::check(async |world: World| {
        let chat = world.client("chat");
        world.script(|asked| match asked.text().len() {
            2500.. => fails(Fault::Overflow, "too long"),
            _ if is_summary(asked) => Response::text("the gist"),
            _ => asked.obey(),
        });
        fill(&chat, 700).await;
        assert_eq!(text(&chat.ask("hello").await), "Re: hello");
        assert_eq!(of_kind(&chat, EntryKind::Compaction).len(), 1);
    });
}

#[test]
fn an_overflow_that_compaction_cannot_cure_ends_the_run_after_one_try() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        world.script(
            |asked| if is_summary(asked) { Response::text("gist") } else { fails(Fault::Overflow, "no") },
        );
        fill(&chat, 700).await;
        assert_eq!(chat.ask("hello").await.reason, Some(ErrorCode::ContextOverflow));
        assert_eq!((world.asked().len(), summaries(&world)), (3, 1));
    });
}

#[test]
fn one_input_that_is_too_long_does_not_spoil_the_next() {
    sim::run(async |world: World| {
        let chat = small(&world, |_| Response::text("the gist"));
        assert_eq!(chat.ask(&"big ".repeat(5000)).await.reason, Some(ErrorCode::ContextOverflow));
        assert_eq!(text(&chat.ask("hello").await), "Re: hello");
    });
}

#[test]
fn another_refusal_compacts_nothing() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        world.script(|_| fails(Fault::Rejected, "400"));
        fill(&chat, 700).await;
        assert_eq!((chat.ask("hello").await.reason, world.asked().len()), (Some(ErrorCode::ModelError), 1));
    });
}

#[test]
fn usage_from_before_a_summary_does_not_start_another() {
    sim::run(async |world: World| {
        let chat = small(&world, |_| Response::text("the gist"));
        fill(&chat, 1200).await;
        for _ in 0..4 {
            chat.ask("hello").await;
            world.sleep(MINUTE).await;
        }
        assert_eq!(of_kind(&chat, EntryKind::Compaction).len(), 1);
    });
}

#[test]
fn a_summary_that_is_empty_or_fails_keeps_the_context_and_is_reported() {
    for response in [Response::text(" "), fails(Fault::Denied, "no credit")] {
        sim::run(async |world: World| {
            let response = response.clone();
            let chat = small(&world, move |_| response.clone());
            fill(&chat, 500).await;
            compact(&world, &chat, "").await;
            assert_eq!(chat.view().last_error.unwrap().code, ErrorCode::ModelError);
            chat.ask("hello").await;
            assert_eq!(last_asked(&world).messages.len(), 6);
        });
    }
}

#[test]
fn a_manual_summary_takes_a_focus_leaves_out_reasoning_and_waits_for_the_round() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        world.script(|asked| {
            if is_summary(asked) { Response::text("the gist") } else { asked.obey().thinking("private") }
        });
        chat.ask(&words(200)).await;
        let id = chat.send("call refund").await;
        let held = approval(&world, &chat).await;
        compact(&world, &chat, "order numbers").await;
        let asked = last_asked(&world);
        assert!(asked.prompt.text().ends_with("order numbers") && !asked.text().contains("private"));
        assert!(of_kind(&chat, EntryKind::Compaction).is_empty());
        decide(&chat, &held, false).await.unwrap();
        assert!(text(&chat.settled(&id).await).contains("denied"));
        assert!(last_asked(&world).messages[0].text().ends_with("the gist"));
    });
}

#[test]
fn a_summary_begun_before_a_reset_is_dropped() {
    sim::check(async |world: World| {
        let chat = small(&world, |_| Response::text("the gist").over(MINUTE));
        fill(&chat, 300).await;
        chat.call(async |chat| chat.compact(None).await).await.unwrap();
        world.until(|| summaries(&world) > 0).await;
        chat.submit(Input::reset(None)).await.unwrap();
        world.sleep(HOUR).await;
        chat.ask("hello").await;
        assert_eq!(last_asked(&world).text(), "hello");
    });
}

#[test]
fn a_hook_can_write_the_summary() {
    sim::run(async |world: World| {
        world.install(
            Extension::new("own")
                .before_compaction(async |_, entries| Ok(Some(format!("{} entries", entries.len())))),
        );
        let chat = world.client("chat");
        fill(&chat, 600).await;
        compact(&world, &chat, "").await;
        assert_eq!(
            (of_kind(&chat, EntryKind::Compaction)[0].text(), world.asked().len()),
            ("2 entries".into(), 0)
        );
    });
}

fn cut_off() -> Response {
    Response::reply(Reply { content: vec![Block::text("The people want")], stop: Stop::Length })
}

#[test]
fn a_summary_that_is_cut_off_is_asked_for_again_shorter_and_with_more_room() {
    sim::check(async |world: World| {
        let chat = small(&world, |asked| match asked.prompt.text().contains("at most 166 words") {
            true => cut_off(),
            false => Response::text("the gist"),
        });
        fill(&chat, 600).await;
        compact(&world, &chat, "").await;
        assert_eq!(of_kind(&chat, EntryKind::Compaction)[0].text(), "the gist");
        assert_eq!(last_asked(&world).max_output_tokens, Some(666));
    });
}

#[test]
fn a_summary_that_is_always_cut_off_replaces_nothing() {
    let only_thinking = || Response::reply(Reply { content: Vec::new(), stop: Stop::Length }).thinking("Hm");
    for response in [cut_off(), only_thinking(), Response::text(words(2000))] {
        sim::run(async |world: World| {
            let response = response.clone();
            let chat = small(&world, move |_| response.clone());
            fill(&chat, 600).await;
            compact(&world, &chat, "").await;
            assert!(of_kind(&chat, EntryKind::Compaction).is_empty() && summaries(&world) == 3);
            assert!(chat.entries().pop().unwrap().error.unwrap().message.contains("output limit"));
        });
    }
}

#[test]
fn a_summary_is_asked_for_again_without_a_field_that_the_host_refused() {
    sim::run(async |world: World| {
        let is_first = std::cell::Cell::new(true);
        let chat = small(&world, move |_| match is_first.replace(false) {
            true => fails(Fault::Unsupported, "not verified"),
            false => Response::text("the gist"),
        });
        fill(&chat, 600).await;
        compact(&world, &chat, "").await;
        assert_eq!(of_kind(&chat, EntryKind::Compaction)[0].text(), "the gist");
    });
}
