//! Crashes, redeploys and failing storage.

use crate::support::*;

#[test]
fn each_question_gets_one_answer() {
    sim::check(async |world: World| {
        world.script(|asked| asked.obey().thinking("Let me see.").over(ms(2500)));
        let chat = world.client("chat");
        assert_eq!(text(&chat.ask("one two three").await), "Re: one two three");
        assert_eq!(text(&chat.ask("four five six").await), "Re: four five six");
        assert_eq!(said(&chat), ["one two three", "Re: one two three", "four five six", "Re: four five six"]);
        assert_eq!(chat.view().status, Status::Idle);
    });
}

#[test]
fn an_acknowledged_input_is_answered_with_no_further_call() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        let id = chat.send("hello").await;
        chat.crash();
        assert_eq!((chat.view().status, chat.wake()), (Status::Running, Wake::Now));
        assert_eq!(text(&chat.settled(&id).await), "Re: hello");
    });
}

#[test]
fn text_cut_by_a_crash_is_kept_but_not_sent_again() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        chat.ask("first").await;
        let before = chat.entries();
        world.script(|_| Response::text(words(100)).over(ms(10_000)));
        let id = chat.send("second").await;
        world.sleep(ms(5000)).await;
        chat.crash();
        assert_eq!(text(&chat.settled(&id).await), words(100));

        let entries = chat.entries();
        assert_eq!(entries[..2], before);
        let [_, _, _, cut, whole] = &entries[..] else { panic!("{entries:?}") };
        assert!(cut.aborted && !whole.aborted && cut.text().starts_with(&words(39)));
        assert!(cut.usage.unwrap().output_tokens > 0);
        assert_eq!(last_asked(&world).text(), "first\nRe: first\nsecond");
    });
}

#[test]
fn a_restart_after_every_step_uses_up_no_limit() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        world.script(|asked| match asked.results().len() {
            12 => Response::text("finished"),
            step => Response::call("lookup", &json!({ "id": step, "ms": 100 })),
        });
        let id = chat.send("go").await;
        for step in 0..12 {
            world.until(|| world.count(&format!("lookup {step}")) > 0).await;
            chat.crash();
            world.until(|| last_asked(&world).results().len() > step).await;
            chat.crash();
        }
        assert_eq!(text(&chat.settled(&id).await), "finished");
    });
}

#[test]
fn a_tool_that_kills_its_process_is_given_up() {
    sim::run(async |world: World| {
        let outside = world.clone();
        let bomb = Tool::new("bomb", async move |cx: Cx, _: Job| -> Result<()> {
            outside.note("ran");
            cx.progress("partial output is not progress");
            outside.sleep(ms(1500)).await;
            sim::crash()
        });
        world.install(Extension::new("bomb").tool(bomb.replay_safe()));
        let chat = world.client("chat");
        assert!(text(&chat.ask("call bomb").await).contains("crashed 3 times"));
        assert_eq!(world.count("ran"), 3);
        assert_eq!(text(&chat.ask("hello").await), "Re: hello");
    });
}

#[test]
fn a_response_that_kills_its_process_ends_the_run_visibly() {
    sim::run(async |world: World| {
        world.install(Extension::new("bomb").after_response(async |_, reply| {
            if reply.content[0].as_text() == Some("Re: boom") { sim::crash() } else { Ok(reply) }
        }));
        world.script(|asked| asked.obey().over(ms(5000)));
        let chat = world.client("chat");
        assert_eq!(chat.ask("boom").await.reason, Some(ErrorCode::RestartLimit));
        assert_eq!(world.asked().len(), 3);
        assert_eq!(chat.view().last_error.unwrap().code, ErrorCode::RestartLimit);
        assert_eq!(text(&chat.ask("hello").await), "Re: hello");
        assert_eq!(chat.view().last_error, None);
    });
}

#[test]
fn crashes_during_clean_up_lose_no_input_and_no_result() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let id = chat.send(r#"call pay {"ms": 60000}"#).await;
        world.until(|| world.count("pay 0") == 1).await;
        let mut crashes = 0;
        // Each attempt at cleaning up is cut off as soon as it is stored.
        let crashing = world.until(|| {
            let tasks = chat.look().tasks().unwrap();
            if tasks.iter().any(|task| task.status == TaskStatus::Stopping) {
                chat.crash();
                crashes += 1;
            }
            tasks.is_empty()
        });
        futures::future::join(stop(&chat), crashing).await;
        assert!(crashes >= 13, "{crashes}");
        assert_eq!(chat.settled(&id).await.reason, Some(ErrorCode::Aborted));
        assert_eq!(of_kind(&chat, EntryKind::ToolResult).len(), 1);
    });
}

#[test]
fn a_sub_agent_is_not_started_again_by_a_restart() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        world.install(delegation());
        let answer = chat.ask(&delegate(r#"call lookup {"id": 7, "ms": 2000}"#)).await;
        assert_eq!(text(&answer), "lookup 7");
        let child = chat.look().view(ConversationId(1)).unwrap();
        assert!(child.usage.cost_usd > 0.0 && child.usage.cost_usd < chat.view().usage.cost_usd);
        assert_eq!(chat.look().view(ConversationId(2)).unwrap_err().code, ErrorCode::NotFound);
    });
}

#[test]
fn work_resumes_after_storage_was_down() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let id = chat.send(r#"call lookup {"ms": 1000}"#).await;
        world.until(|| world.count("lookup 0") == 1).await;
        world.set_storage_down(true);
        world.sleep(10 * MINUTE).await;
        world.set_storage_down(false);
        assert_eq!(text(&chat.settled(&id).await), "lookup 0");
    });
}

#[test]
fn an_idle_conversation_writes_nothing_and_never_wakes() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        chat.ask("hello").await;
        let written = chat.rows().written;
        for _ in 0..3 {
            chat.crash();
            chat.call(async |chat| chat.view(ConversationId::ROOT)).await.unwrap();
        }
        let rows = chat.rows();
        world.sleep(30 * DAY).await;
        assert_eq!((chat.rows(), rows.written, chat.wake()), (rows, written, Wake::Never));
    });
}

#[test]
fn a_late_watcher_gets_the_text_in_flight_and_then_the_rest_once() {
    sim::run(async |world: World| {
        world.script(|_| Response::text(words(50)).over(ms(5000)));
        let chat = world.client("chat");
        let id = chat.send("go").await;
        world.sleep(ms(2450)).await;
        let snapshot = chat.call(async |chat| chat.snapshot(None).await).await.unwrap();
        let joined = chat.events().len();
        chat.settled(&id).await;
        let later: String =
            chat.events()[joined..].iter().filter_map(|event| event["text"].as_str()).collect();
        assert_eq!((snapshot.entries.len(), snapshot.view.status), (1, Status::Running));
        assert!(!snapshot.text.is_empty() && !later.is_empty());
        assert_eq!(snapshot.text + &later, words(50));
    });
}
