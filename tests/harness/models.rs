//! Failing models, reasoning, virtual models and the prompt cache.

use everturn::{Question, Routing};

use crate::support::*;

fn has_reasoning(asked: &Asked) -> bool {
    asked.messages.iter().flat_map(|said| &said.content).any(|block| matches!(block, Block::Thinking { .. }))
}

#[test]
fn a_retry_waits_as_long_as_it_was_told_even_across_restarts() {
    sim::check(async |world: World| {
        let opens_at = world.now() + 600_000;
        world.script(move |asked| match opens_at.saturating_sub(asked.at) {
            0 => asked.obey(),
            wait => Response::fail(ModelError {
                retry_after: Some(ms(wait)),
                ..ModelError::new(Fault::Transient, "429")
            }),
        });
        assert_eq!(text(&world.client("chat").ask("hello").await), "Re: hello");
        assert!(!world.is_calm() || world.asked().len() == 2);
    });
}

#[test]
fn a_back_off_keeps_nothing_awake_and_survives_a_restart() {
    sim::run(async |world: World| {
        let limited =
            ModelError { retry_after: Some(10 * MINUTE), ..ModelError::new(Fault::Transient, "429") };
        world.script(move |_| Response::fail(limited.clone()));
        let chat = world.client("chat");
        chat.send("hello").await;
        world.sleep(MINUTE).await;
        world.deploy(Config::default());
        let view = chat.call(async |chat| chat.view(ConversationId::ROOT)).await.unwrap();
        world.script(Asked::obey);
        assert!(matches!(chat.wake(), Wake::At(_)) && view.status == Status::Running);
        world.until(|| world.asked().len() == 2).await;
        assert!(world.asked()[1].at >= world.asked()[0].at + 600_000);
    });
}

#[test]
fn retries_are_bounded_and_spent_credit_gets_none() {
    for (fault, requests) in
        [(Fault::Transient, 6), (Fault::Denied, 1), (Fault::Rejected, 1), (Fault::Unsupported, 5)]
    {
        sim::run(async |world: World| {
            world.script(move |_| fails(fault, "the provider's words"));
            let chat = world.client("chat");
            let answer = chat.ask("hello").await;
            assert_eq!((answer.reason, world.asked().len()), (Some(ErrorCode::ModelError), requests));
            assert!(
                answer.message.unwrap().contains("the provider's words") && chat.view().usage.tokens() == 0
            );
        });
    }
}

#[test]
fn a_stalled_or_cut_stream_is_retried_and_counted() {
    for spoil in [Response::stall, Response::cut] {
        sim::run(async |world: World| {
            let began = world.now();
            world.script(move |asked| {
                let response = Response::text(words(40));
                if asked.at < began + 100 { spoil(response) } else { response }
            });
            let chat = world.client("chat");
            assert_eq!(text(&chat.ask("hello").await), words(40));
            let billed: u64 = world.asked().iter().map(|asked| asked.billed.output_tokens).sum();
            assert!(chat.entries()[1].aborted && chat.view().usage.output_tokens >= billed);
        });
    }
}

#[test]
fn a_slow_stream_and_a_slow_tool_do_not_trip_the_idle_deadline() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        world.script(|asked| asked.obey().over(8 * MINUTE));
        assert_eq!(text(&chat.ask(r#"call pay {"ms": 500000}"#).await), "pay 0");
        assert_eq!(world.asked().len(), 2);
    });
}

#[test]
fn signed_reasoning_goes_back_unchanged_to_its_own_model_only() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        world.script(|asked| asked.obey().thinking("Hm."));
        chat.ask("call lookup").await;
        let stored = chat.entries().into_iter().find(|entry| entry.calls().count() > 0).unwrap();
        assert!(
            has_reasoning(&last_asked(&world)) && last_asked(&world).messages[1].content == stored.content
        );
        chat.configure(|settings| settings.model = Some("sim:other".into())).await.unwrap();
        chat.ask("hello").await;
        assert!(!has_reasoning(&last_asked(&world)));
    });
}

#[test]
fn refused_reasoning_and_images_are_left_out_from_then_on() {
    sim::check(async |world: World| {
        let chat = world.client("chat");
        world.script(|asked| asked.obey().thinking("Hm."));
        answer_to(&chat, Input { content: vec![Block::text("look"), png(10)], ..Input::default() }).await;
        world.script(|asked| match &asked.messages[0].content[1] {
            _ if has_reasoning(asked) => fails(Fault::Reasoning, "bad signature"),
            Block::Image(_) => fails(Fault::Rejected, "bad image"),
            _ => asked.obey(),
        });
        assert_eq!(text(&chat.ask("two").await), "Re: two");
        assert_eq!(text(&chat.ask("three").await), "Re: three");
        assert!(!world.is_calm() || world.asked().len() == 5);
    });
}

#[test]
fn only_the_newest_images_are_sent() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        for _ in 0..3 {
            answer_to(&chat, Input { content: vec![png(10); 9], ..Input::default() }).await;
        }
        assert_eq!(last_asked(&world).text().matches("An image was here").count(), 9);
    });
}

#[derive(Default, Serialize, Deserialize)]
struct Picks(u32);

impl Document for Picks {
    const NAME: &str = "picks";
}

#[test]
fn a_virtual_model_consults_keeps_state_and_is_billed_by_real_model() {
    sim::check(async |world: World| {
        let route = async |cx: Cx, routing: Routing| {
            if routing.failures.is_empty() {
                cx.on_commit(|tx| tx.update(|picks: &mut Picks| picks.0 += 1));
            }
            let question =
                Question { model: "sim:judge".into(), text: "hard?".into(), ..Question::default() };
            assert_eq!(cx.consult(question).await?, "Re: hard?");
            Ok(if routing.turn == Some(0) { "sim:planner" } else { "sim:builder" }.to_owned())
        };
        let auto = Extension::new("auto").virtual_model("virtual:auto", route);
        world.deploy(Config::default().model("virtual:auto").extension(auto));
        let chat = shopper(&world);
        assert_eq!(text(&chat.ask("call lookup").await), "lookup 0");
        let models: Vec<_> = chat.view().usage_by_model.into_keys().collect();
        assert_eq!(models, ["sim:builder", "sim:judge", "sim:planner"]);
        assert_eq!(chat.look().document::<Picks>().unwrap().0, 2);
    });
}

#[test]
fn the_cache_is_warmed_during_a_long_wait_a_bounded_number_of_times() {
    sim::check(async |world: World| {
        world.model("model", |info| info.cache_lifetime = Some(5 * MINUTE));
        let mut config = Config::default();
        config.cache_warmings = 2;
        world.deploy(config);
        let chat = shopper(&world);
        let id = chat.send("call refund").await;
        let held = approval(&world, &chat).await;
        let request = last_asked(&world);
        world.sleep(HOUR).await;
        decide(&chat, &held, false).await.unwrap();
        chat.settled(&id).await;

        let warmings: Vec<_> = world.asked().into_iter().filter(|asked| asked.warm_only).collect();
        assert!(warmings.len() == 2 || (warmings.len() < 2 && !world.is_calm()));
        assert!(warmings.iter().all(|warming| warming.messages == request.messages));
        assert!(!world.is_calm() || chat.view().usage.cache_read_tokens == 2 * request.billed.input_tokens);
    });
}

#[test]
fn the_cache_is_not_warmed_by_default_or_after_the_wait() {
    for (warmings, tool_ms) in [(0, 500_000), (5, 1000)] {
        sim::run(async |world: World| {
            world.model("model", |info| info.cache_lifetime = Some(5 * MINUTE));
            let mut config = Config::default();
            config.cache_warmings = warmings;
            world.deploy(config);
            shopper(&world).ask(&format!("call lookup {{\"ms\": {tool_ms}}}")).await;
            world.sleep(HOUR).await;
            assert_eq!(world.asked().len(), 2);
        });
    }
}
