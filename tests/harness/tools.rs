//! Tool calls: however one ends, the model gets a result that it can read.

use crate::support::*;

#[test]
fn only_replay_safe_tools_run_again() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        let calls = r#"call lookup {"id": 1, "ms": 1500}
call pay {"id": 2, "ms": 700}
call lookup {"id": 3}"#;
        let answer = chat.ask(calls).await;
        let [first, paid, third] = text(&answer).lines().collect::<Vec<_>>()[..] else {
            panic!("{answer:?}")
        };
        assert_eq!((first, third), ("lookup 1", "lookup 3"));
        if paid == "pay 2" {
            assert_eq!(world.count("pay 2"), 1);
        } else {
            assert!(!world.is_calm() && paid.contains("outcome is unknown") && world.count("pay 2") <= 1);
        }
    });
}

#[test]
fn the_calls_of_one_response_run_together() {
    sim::run(async |world: World| {
        let (chat, began) = (shopper(&world), world.now());
        chat.ask(&"call pay {\"ms\": 60000}\n".repeat(5)).await;
        assert_eq!((world.count("pay 0"), (world.now() - began) / 60_000, world.asked().len()), (5, 1, 2));
    });
}

#[test]
fn an_interrupted_call_tells_the_model_what_it_had_printed() {
    sim::run(async |world: World| {
        let outside = world.clone();
        world.install(Extension::new("shell").tool(Tool::new("build", async move |cx: Cx, _: Job| {
            cx.progress("compiling");
            outside.sleep(MINUTE).await;
            Ok(())
        })));
        let chat = world.client("chat");
        let id = chat.send("call build").await;
        world.sleep(ms(3000)).await;
        assert!(
            chat.events().iter().any(|event| event["type"] == "tool_output" && event["text"] == "compiling")
        );
        chat.crash();
        let answer = chat.settled(&id).await;
        assert!(text(&answer).contains("interrupted") && text(&answer).ends_with("compiling"));
    });
}

#[test]
fn bad_calls_are_not_run_and_the_model_is_told_why() {
    let cases = [
        ("call pay null", "must be a JSON object"),
        ("call pay [1]", "must be a JSON object"),
        (r#"call pay {"id": 1"#, "not valid JSON"),
        (r#"call pay {"id": "one"}"#, "id: invalid type"),
        ("call steal {}", "no tool named"),
    ];
    sim::run(async |world: World| {
        let chat = shopper(&world);
        for (call, why) in cases {
            assert!(text(&chat.ask(call).await).contains(why), "{call}");
        }
        assert!(world.notes().is_empty() && of_kind(&chat, EntryKind::ToolResult).iter().all(|r| r.is_error));
        assert_eq!(text(&chat.ask("call pay").await), "pay 0");
    });
}

#[test]
fn a_call_at_the_output_limit_is_not_run_even_if_it_parses() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let pay = |id| Block::ToolCall(Call::parse("", "pay", &json!({ "id": id }).to_string()));
        world.script(move |asked| match asked.results().len() {
            0 => Response::reply(Reply { content: vec![pay(1), pay(2)], stop: Stop::Length }),
            _ => asked.obey(),
        });
        assert!(text(&chat.ask("go").await).contains("output limit"));
        assert_eq!(world.notes(), ["pay 1"]);
    });
}

#[test]
fn the_calls_of_a_response_that_ends_its_run_get_results() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let content = vec![Block::ToolCall(Call::parse("", "pay", "{}"))];
        world.script(move |_| Response::reply(Reply { content: content.clone(), stop: Stop::Refusal }));
        assert_eq!(chat.ask("go").await.reason, Some(ErrorCode::ModelError));
        assert!(said(&chat)[1].contains("not run") && world.notes().is_empty());
    });
}

#[test]
fn failing_slow_and_verbose_tools_give_results() {
    sim::run(async |world: World| {
        let mut config = Config::default().extension(
            Extension::new("odd")
                .tool(Tool::new("fail", async |_, _: Job| Err::<(), _>(Error::failed("bad key hunter2"))))
                .tool(job(&world, "slow").timeout(ms(2000)))
                .tool(Tool::new("flood", async |_, _: Job| Ok("é".repeat(1_000_000)))),
        );
        config.secrets.push("hunter2".into());
        world.deploy(config);
        let chat = world.client("chat");
        chat.ask("call fail\ncall flood\ncall slow {\"ms\": 60000}").await;
        let results = last_asked(&world).results();
        assert_eq!(results[0], "bad key [secret]");
        assert!(results[1].len() < limits::TOOL_OUTPUT + 100 && results[1].contains("left out"));
        assert!(results[2].contains("timed out after 2 s"));
    });
}

#[test]
fn an_unusable_image_becomes_a_note() {
    sim::run(async |world: World| {
        let photos = async |_, _: Job| {
            Ok(ToolOutput::new(vec![png(10), png(9000), Block::Image(Image::new(b"not a picture"))]))
        };
        world.install(Extension::new("camera").tool(Tool::new("photos", photos)));
        let chat = world.client("chat");
        assert_eq!(text(&chat.ask("call photos").await).matches("An image is left out").count(), 2);
        let result = last_asked(&world).messages.pop().unwrap();
        assert!(matches!(&result.content[1..], [Block::Image(image)] if image.media_type == "image/png"));
        assert_eq!(text(&chat.ask("hello").await), "Re: hello");
    });
}

#[test]
fn a_tool_is_described_by_its_type_and_told_who_calls() {
    sim::run(async |world: World| {
        let whoami = async |cx: Cx, _: Job| Ok(format!("{} {:?}", cx.conversation_id(), cx.user()));
        world.install(Extension::new("me").tool(Tool::new("who am i", whoami)));
        let input =
            Input { user: Some("u1".into()), author: Some("Ann".into()), ..Input::text("call who_am_i") };
        assert_eq!(text(&answer_to(&world.client("chat"), input).await), r#"chat Some("u1")"#);
        let asked = last_asked(&world);
        let tool = &asked.prompt.tools[0];
        assert_eq!(
            (&*tool.description, &tool.parameters["properties"]["id"]["type"]),
            ("Do a job.", &json!("integer"))
        );
        assert!(asked.input().starts_with("[Ann]"));
    });
}

#[test]
fn a_model_that_never_stops_calling_reaches_max_turns() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        world.script(|_| Response::call("lookup", &json!({})));
        assert_eq!(chat.ask("go").await.reason, Some(ErrorCode::TurnLimit));
        assert_eq!(world.asked().len(), limits::DEFAULT_MAX_TURNS as usize);
        chat.configure(|settings| settings.max_turns = Some(2)).await.unwrap();
        assert_eq!(chat.ask("again").await.reason, Some(ErrorCode::TurnLimit));
        assert_eq!(world.asked().len(), limits::DEFAULT_MAX_TURNS as usize + 2);
    });
}
