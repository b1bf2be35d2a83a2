//! Guests and people of other workspaces.

use everturn::sim::{self, World};
use everturn_channels::{Options, Standing};

use crate::chat::Chat;
use crate::{APPROVED, MINUTE, heard, install_pay};

#[test]
fn an_outsider_is_heard_but_starts_and_stops_nothing() {
    for standing in [Standing::Guest, Standing::External] {
        sim::check(async |world: World| {
            let (chat, bot) = Chat::install(&world, Options::default());
            chat.standings.borrow_mut().insert("visitor", standing);
            let ignored = chat.say_as(&bot, "visitor", None, "+bot hi").await;
            let root = chat.say(&bot, None, "+bot hello").await;
            world.sleep(MINUTE * 10).await;
            for words in ["quiet", "more"] {
                chat.say_as(&bot, "visitor", Some(&root), words).await;
            }
            chat.say(&bot, Some(&root), "thanks").await;
            world.sleep(MINUTE * 30).await;

            assert_eq!((chat.said(Some(&ignored)).len(), chat.said(Some(&root)).len()), (0, 2));
            let thread = heard(&world, &format!("chat:general:{root}"));
            assert_eq!(thread, ["@assistant hi", "@assistant hello", "quiet", "more", "thanks"]);
            assert!(!world.is_calm() || (world.notes().len() == 1 && world.asked().len() == 2));
        });
    }
}

#[test]
fn allow_lets_in_only_those_that_it_names() {
    use Standing::{External, Guest};
    for (allow, expected) in
        [(vec![Guest], [1, 0]), (vec![External], [0, 1]), (vec![Guest, External], [1, 1])]
    {
        sim::run(async |world: World| {
            let (chat, bot) = Chat::install(&world, Options { allow: allow.clone(), ..Options::default() });
            chat.standings.borrow_mut().extend([("guest", Guest), ("partner", External)]);
            let roots = [
                chat.say_as(&bot, "guest", None, "+bot hi").await,
                chat.say_as(&bot, "partner", None, "+bot hi").await,
            ];
            world.sleep(MINUTE).await;
            assert_eq!(roots.map(|root| chat.said(Some(&root)).len()), expected);
        });
    }
}

#[test]
fn a_member_who_is_made_a_guest_is_refused_within_an_hour() {
    sim::run(async |world: World| {
        let (chat, bot) = Chat::install(&world, Options::default());
        let root = chat.say(&bot, None, "+bot hi").await;
        world.sleep(MINUTE).await;
        chat.standings.borrow_mut().insert("alice", Standing::Guest);
        world.sleep(MINUTE * 60).await;
        chat.say(&bot, Some(&root), "+bot again").await;
        world.sleep(MINUTE).await;
        assert_eq!(chat.said(Some(&root)).len(), 1);
        assert_eq!(world.notes(), ["I am not set up to work for guests of this workspace."]);
    });
}

#[test]
fn nobody_is_served_while_the_service_cannot_say_who_they_are() {
    sim::run(async |world: World| {
        let (chat, bot) = Chat::install(&world, Options::default());
        chat.say_as(&bot, "other", None, "morning").await;
        world.sleep(MINUTE).await;
        chat.is_down.set(true);
        let root = chat.say(&bot, None, "+bot hi").await;
        world.sleep(MINUTE * 10).await;
        assert!(world.asked().is_empty());
        chat.is_down.set(false);
        world.sleep(MINUTE * 10).await;
        assert_eq!(chat.said(Some(&root)).len(), 1);
    });
}

#[test]
fn a_click_counts_only_from_an_approver_who_is_served() {
    for (allow, expected) in [(vec![], vec!["Open"]), (vec![Standing::Guest], vec![APPROVED, "paid"])] {
        sim::run(async |world: World| {
            let (chat, bot) = Chat::install(&world, Options { allow: allow.clone(), ..Options::default() });
            chat.standings.borrow_mut().insert("boss", Standing::Guest);
            install_pay(&world);
            let root = chat.say(&bot, None, "+bot\ncall pay {}").await;
            chat.approve(&bot, Some(&root)).await;
            world.sleep(MINUTE).await;
            assert_eq!(chat.said(Some(&root)), expected);
        });
    }
}
