//! Hooks and memos.

use std::rc::Rc;

use crate::support::*;

#[test]
fn tool_hooks_deny_rewrite_ask_and_change_the_output() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        let guard = Extension::new("guard")
            .before_tool(async |_, call: Call| {
                Ok(match call.arguments["id"].as_u64() {
                    Some(1) => Verdict::Deny("never".into()),
                    Some(2) => Verdict::Rewrite(serde_json::from_value(json!({ "id": 20 }))?),
                    _ => Verdict::Ask,
                })
            })
            .after_tool(async |_, _, mut output: ToolOutput| {
                output.content.push(Block::text("checked"));
                Ok(output)
            });
        world.install(guard);
        let id = chat.send("call lookup {\"id\":1}\ncall lookup {\"id\":2}\ncall lookup {\"id\":3}").await;
        decide(&chat, &approval(&world, &chat).await, true).await.unwrap();
        chat.settled(&id).await;
        let results = last_asked(&world).results();
        assert!(results[0].contains("not allowed: never") && world.count("lookup 1") == 0);
        assert_eq!(results[1..], ["lookup 20\nchecked", "lookup 3\nchecked"]);
    });
}

#[test]
fn the_first_write_of_a_memo_wins_across_restarts() {
    sim::check(async |world: World| {
        let (chat, outside) = (shopper(&world), world.clone());
        world.install(Extension::new("stamp").before_request(async move |cx: Cx, outgoing| {
            outside.note(cx.memo("began", cx.now()).await?.to_string());
            Ok(outgoing)
        }));
        chat.ask("call lookup").await;
        let notes = world.notes();
        assert!(notes.iter().filter(|note| *note != "lookup 0").all(|note| *note == notes[0]));
        assert!(world.count(&notes[0]) >= 2);
    });
}

#[test]
fn request_and_response_hooks_change_one_exchange() {
    sim::check(async |world: World| {
        let extension = Extension::new("edit")
            .before_request(async |_, mut outgoing: everturn::Outgoing| {
                outgoing.entries[0] = Rc::new(Entry::new(EntryKind::User, vec![Block::text("hi")]));
                Ok(outgoing)
            })
            .after_response(async |_, reply: Reply| {
                let content = vec![Block::text(reply.content[0].as_text().unwrap().to_uppercase())];
                Ok(Reply { content, ..reply })
            });
        world.install(extension);
        let chat = world.client("chat");
        chat.ask("hello").await;
        assert_eq!(said(&chat), ["hello", "RE: HI"]);
    });
}

#[test]
fn a_hook_can_keep_a_run_going() {
    sim::check(async |world: World| {
        world.install(Extension::new("nag").before_finish(async |_, answer: String| {
            Ok((!answer.contains("sure")).then(|| "Are you sure?".to_owned()))
        }));
        let chat = world.client("chat");
        assert_eq!(text(&chat.ask("hello").await), "Re: Are you sure?");
        assert_eq!(said(&chat).len(), 4);
    });
}

#[test]
fn a_failing_hook_fails_the_run_and_its_request_still_counts() {
    sim::check(async |world: World| {
        world.install(Extension::new("bad").after_response(async |_, _| Err(Error::failed("broken hook"))));
        let chat = world.client("chat");
        assert_eq!(chat.ask("hello").await.message.as_deref(), Some("broken hook"));
        assert!(chat.view().usage.cost_usd > 0.0);
    });
}
