//! The bot under the simulator. A test that calls `sim::check` holds with a crash around every commit.
#![cfg(test)]

mod chat;
mod outsiders;
mod slack_words;

use everturn::prelude::*;
use everturn::sim::{self, Response, World};
use everturn::{EntryKind, Wake};
use everturn_channels::{Options, ReplyIn};

use crate::chat::Chat;

const MINUTE: Duration = Duration::from_secs(60);
const APPROVED: &str = "Closed(\"Approved by +boss.\")";

/// Pay.
#[derive(Deserialize, JsonSchema)]
struct Pay {}

fn install_pay(world: &World) {
    let pay = Tool::new("pay", async |_, _: Pay| Ok("paid")).replay_safe();
    world.install(Extension::new("bank").tool(pay).before_tool(async |_, _| Ok(Verdict::Ask)));
}

fn heard(world: &World, conversation: &str) -> Vec<String> {
    let entries = world.client(conversation).entries().into_iter();
    entries.filter(|entry| entry.kind == EntryKind::User).map(|entry| entry.text()).collect()
}

#[test]
fn a_thread_gets_each_answer_once_and_in_order() {
    sim::check(async |world: World| {
        let (chat, bot) = Chat::install(&world, Options::default());
        install_pay(&world);
        let pieces = ["a".repeat(50), "b".repeat(50)];
        let long = pieces.join(" ");
        world.script(move |asked| match (asked.input().lines().last(), asked.results().is_empty()) {
            (Some("@assistant pay"), true) => Response::call("pay", &serde_json::json!({})),
            (Some("@assistant pay"), false) => Response::text(&long).over(MINUTE / 10),
            _ => Response::text("welcome"),
        });
        chat.lost_responses.set(1);
        let root = chat.say(&bot, None, "root").await;
        let thread = Some(&*root);
        chat.say(&bot, thread, "aside").await;
        chat.say(&bot, thread, "+bot pay").await;
        chat.say(&bot, thread, "thanks").await;
        chat.approve(&bot, thread).await;
        world.sleep(MINUTE * 30).await;

        assert_eq!(chat.said(thread), [APPROVED, &pieces[0], &pieces[1], "welcome"]);
        assert_eq!(heard(&world, "chat:general:00000"), ["root", "aside", "@assistant pay", "thanks"]);
        assert_eq!(world.client("chat:general:00000").wake(), Wake::Never);
    });
}

#[test]
fn a_mention_opens_a_thread_that_can_be_hushed() {
    sim::check(async |world: World| {
        let (chat, bot) = Chat::install(&world, Options::default());
        world.script(|_| Response::text("hello"));
        let root = chat.say(&bot, None, "+bot hi").await;
        let thread = Some(&*root);
        world.until(|| !chat.said(thread).is_empty()).await;
        world.sleep(MINUTE * 10).await;
        chat.say(&bot, thread, "quiet").await;
        chat.say(&bot, thread, "between us").await;
        world.sleep(MINUTE * 10).await;

        assert_eq!(chat.said(thread), ["hello", "I will be quiet here until someone mentions me."]);
        assert_eq!(heard(&world, "chat:general:00000"), ["@assistant hi", "quiet", "between us"]);
    });
}

#[test]
fn a_thread_forks_at_an_answer_in_the_channel() {
    sim::check(async |world: World| {
        let (chat, bot) = Chat::install(&world, Options { reply_in: ReplyIn::Channel, ..Options::default() });
        world.script(|_| Response::text("hello"));
        chat.say(&bot, None, "+bot hi").await;
        chat.say(&bot, None, "later").await;
        world.sleep(MINUTE * 10).await;
        let answer = chat.posts(None).remove(0).0;
        chat.say(&bot, Some(&answer), "why?").await;
        world.sleep(MINUTE * 10).await;

        assert_eq!([chat.said(None), chat.said(Some(&answer))], [["hello"], ["hello"]]);
        assert_eq!(heard(&world, &format!("chat:general:{answer}")), ["@assistant hi", "why?"]);
    });
}

#[test]
fn days_of_waiting_for_approval_cost_nothing() {
    sim::run(async |world: World| {
        let (chat, bot) = Chat::install(&world, Options::default());
        install_pay(&world);
        let root = chat.say(&bot, None, "+bot\ncall pay {}").await;
        world.sleep(MINUTE * 10).await;
        let cost = || (world.client("chat:general:00000").rows(), world.requests().len());
        let before = cost();
        world.sleep(MINUTE * 60 * 24 * 6).await;
        assert_eq!(cost(), before);

        chat.approve(&bot, Some(&root)).await;
        world.sleep(MINUTE).await;
        assert_eq!(chat.said(Some(&root)), [APPROVED, "paid"]);
    });
}

#[test]
fn more_messages_than_the_queue_holds_wait_their_turn() {
    sim::run(async |world: World| {
        let (chat, bot) = Chat::install(&world, Options { reply_in: ReplyIn::Channel, ..Options::default() });
        install_pay(&world);
        chat.say(&bot, None, "+bot\ncall pay {}").await;
        let texts: Vec<String> = (0..everturn::limits::INBOX_LENGTH + 10).map(|n| n.to_string()).collect();
        for text in &texts {
            chat.say(&bot, None, text).await;
        }
        chat.approve(&bot, None).await;
        world.sleep(MINUTE * 10).await;
        assert_eq!(heard(&world, "chat:general")[1..], texts);
    });
}

#[test]
fn a_reply_outlasts_an_outage_of_hours_but_not_of_days() {
    for (hours, delivered) in [(20, 1), (30, 0)] {
        sim::run(async |world: World| {
            let (chat, bot) = Chat::install(&world, Options::default());
            chat.say(&bot, None, "first").await;
            world.sleep(MINUTE).await;
            chat.is_down.set(true);
            let root = chat.say(&bot, None, "+bot hi").await;
            world.sleep(MINUTE * 60 * hours).await;
            chat.is_down.set(false);
            world.sleep(MINUTE * 10).await;

            let entries = world.client("chat:general:00001").entries();
            let given_up =
                entries.iter().filter(|entry| entry.kind == EntryKind::Custom("chat.undelivered".into()));
            assert_eq!((chat.said(Some(&root)).len(), given_up.count()), (delivered, 1 - delivered));
        });
    }
}

#[test]
fn a_run_that_the_chat_did_not_ask_for_stays_private_when_a_message_queues_behind_it() {
    sim::run(async |world: World| {
        let (chat, bot) = Chat::install(&world, Options { reply_in: ReplyIn::Channel, ..Options::default() });
        world.script(|asked| {
            Response::text(if asked.input() == "psst" { "private" } else { "public" }).over(MINUTE)
        });
        world.client("chat:general").send("psst").await;
        chat.say(&bot, None, "+bot hi").await;
        world.sleep(MINUTE * 10).await;
        assert_eq!(chat.said(None), ["public"]);
    });
}

#[test]
fn a_long_answer_is_edited_no_more_often_than_the_service_allows() {
    sim::check(async |world: World| {
        let (chat, bot) = Chat::install(&world, Options::default());
        let long = "a ".repeat(45);
        let answer = long.clone();
        world.script(move |_| Response::text(&answer).over(MINUTE / 4));
        let root = chat.say(&bot, None, "+bot hi").await;
        world.sleep(MINUTE * 30).await;

        let edits = chat.edited_at.borrow();
        assert!(edits.windows(2).all(|pair| pair[1] - pair[0] >= 3000), "{edits:?}");
        assert!(edits.len() > 2 || !world.is_calm());
        assert_eq!(chat.said(Some(&root)).join(" ").trim(), long.trim());
    });
}
