//! Input: once per id, and while the conversation is busy, stopped or paused.

use crate::support::*;

/// Holds a round of tools open until the scenario approves it, whatever faults delay the scenario.
const HELD_ROUND: &str = "call refund {\"id\": 1}\ncall lookup {\"id\": 2}";

#[test]
fn a_request_id_runs_once_and_other_content_conflicts() {
    sim::check(async |world: World| {
        let chat = world.client("chat");
        let input = |text| Input { request_id: Some("r".into()), ..Input::text(text) };
        chat.submit(input("hello")).await.unwrap();
        chat.submit(input("hello")).await.unwrap();
        let answer = chat.settled("r").await;
        assert_eq!(chat.submit(input("hello")).await.unwrap(), answer);
        assert_eq!(chat.submit(input("other")).await.unwrap_err().code, ErrorCode::Conflict);
        assert_eq!(said(&chat), ["hello", "Re: hello"]);
    });
}

#[test]
fn steers_join_after_the_round_and_follow_ups_get_their_own_runs() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        let first = chat.send(HELD_ROUND).await;
        let held = approval(&world, &chat).await;
        let later = chat.send("later").await;
        let steered = chat.submit(steer("sooner")).await.unwrap();
        chat.submit(aside("by the way")).await.unwrap();
        let refused = chat.submit(Input { when_busy: WhenBusy::Reject, ..Input::text("now") }).await;
        assert_eq!((steered.status, refused.unwrap_err().code), (Progress::Queued, ErrorCode::Busy));
        world.until(|| of_kind(&chat, EntryKind::ToolResult).len() == 1).await;
        decide(&chat, &held, false).await.unwrap();

        assert_eq!(text(&chat.settled(&later).await), "Re: later");
        assert_eq!(chat.settled(&first).await.seq, chat.settled(&steered.id).await.seq);
        assert_eq!(said(&chat)[3..], ["sooner", "Re: sooner", "later", "Re: later", "by the way"]);
        // The results were stored in the opposite order.
        let asked = last_asked(&world);
        assert!(asked.messages[2].text().contains("denied") && asked.messages[3].text() == "lookup 2");
    });
}

#[test]
fn a_steer_from_another_user_waits_for_a_run_of_its_own() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let first = chat.send(r#"call lookup {"ms": 5000}"#).await;
        let other = answer_to(&chat, Input { user: Some("u2".into()), ..steer("mine") }).await;
        assert_eq!((text(&chat.settled(&first).await), text(&other)), ("lookup 0", "Re: mine"));
    });
}

#[test]
fn stop_ends_the_tools_and_withdraws_the_queue() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        let running = chat.send("call lookup {\"ms\": 590000}\ncall pay {\"ms\": 590000}").await;
        world.until(|| world.count("lookup 0") > 0).await;
        let queued = chat.send("never").await;
        stop(&chat).await;
        assert_eq!(chat.settled(&running).await.reason, Some(ErrorCode::Aborted));
        let withdrawn = chat.settled(&queued).await;
        assert_eq!(
            (withdrawn.reason, withdrawn.content),
            (Some(ErrorCode::Aborted), vec![Block::text("never")])
        );
        assert_eq!(text(&chat.ask("hello").await), "Re: hello");
        assert!(!last_asked(&world).text().contains("never"));
    });
}

#[test]
fn stop_closes_the_stream_and_the_model_sees_the_text_that_was_stopped() {
    sim::check(async |world: World| {
        world.script(|asked| match &*asked.input() {
            "talk" => Response::text(words(600)).over(4 * MINUTE),
            _ => asked.obey(),
        });
        let chat = world.client("chat");
        let id = chat.send("talk").await;
        world.until(|| chat.events().iter().any(|event| event["text"] == "w3 ")).await;
        stop(&chat).await;
        assert!(world.asked().iter().all(|asked| asked.closed_at.is_some()));
        assert_eq!(chat.settled(&id).await.reason, Some(ErrorCode::Aborted));
        chat.ask("hello").await;
        assert!(!world.is_calm() || last_asked(&world).text() == format!("talk\n{}\nhello", words(4)));
    });
}

#[test]
fn stop_reaches_sub_agents() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        world.install(delegation());
        let id = chat.send(&delegate(&delegate("call refund"))).await;
        approval(&world, &chat).await;
        stop(&chat).await;
        assert_eq!(chat.settled(&id).await.reason, Some(ErrorCode::Aborted));
        assert!(chat.look().tasks().unwrap().is_empty() && chat.view().approvals.is_empty());
        assert!(chat.entries_of(ConversationId(2)).pop().unwrap().text().contains("stopped before it ran"));
    });
}

#[test]
fn a_pause_holds_everything_until_it_is_lifted() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        let first = chat.send("call refund").await;
        let held = approval(&world, &chat).await;
        set_paused(&chat, true).await;
        decide(&chat, &held, false).await.unwrap();
        let second = chat.send("hello").await;
        let asked = world.asked().len();
        world.sleep(DAY).await;
        assert_eq!(
            (chat.view().status, chat.wake(), world.asked().len()),
            (Status::Paused, Wake::Never, asked)
        );
        set_paused(&chat, false).await;
        assert!(text(&chat.settled(&first).await).contains("denied"));
        assert_eq!(text(&chat.settled(&second).await), "Re: hello");
    });
}

#[test]
fn rewind_and_reset_change_what_the_model_sees_and_not_what_is_stored() {
    sim::check(async |world: World| {
        let chat = world.client("chat");
        let first = chat.ask("one").await;
        chat.ask("two").await;
        answer_to(&chat, Input { rewind_to: first.seq, ..Input::text("edited") }).await;
        assert_eq!(last_asked(&world).text(), "one\nRe: one\nedited");
        answer_to(&chat, Input { rewind_to: Some(1), ..Input::default() }).await;
        assert_eq!(last_asked(&world).text(), "one");
        answer_to(&chat, Input::reset(Some("a note".into()))).await;
        chat.ask("three").await;
        assert!(
            last_asked(&world).text().ends_with("a note\nthree") && last_asked(&world).messages.len() == 2
        );
        assert_eq!(said(&chat)[..4], ["one", "Re: one", "two", "Re: two"]);
    });
}

#[test]
fn bad_input_is_refused_and_stores_nothing() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        let cases = [
            (Input::text(" "), ErrorCode::Invalid),
            (Input::text("x".repeat(limits::MESSAGE_TEXT + 1)), ErrorCode::TooLarge),
            (Input { content: vec![png(9000)], ..Input::default() }, ErrorCode::TooLarge),
            (Input { rewind_to: Some(5), ..Input::default() }, ErrorCode::Invalid),
            (Input { request_id: Some("a\0".into()), ..Input::text("x") }, ErrorCode::Invalid),
        ];
        for (input, code) in cases {
            assert_eq!(chat.submit(input).await.unwrap_err().code, code);
        }
        let unknown = chat.configure(|settings| settings.model = Some("nobody:x".into())).await;
        assert_eq!((unknown.unwrap_err().code, chat.rows().written), (ErrorCode::UnknownModel, 0));
    });
}

#[test]
fn the_queue_has_a_bound() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        chat.send("call refund").await;
        for _ in 0..limits::INBOX_LENGTH {
            chat.send("more").await;
        }
        assert_eq!(chat.submit(Input::text("more")).await.unwrap_err().code, ErrorCode::QueueFull);
    });
}
