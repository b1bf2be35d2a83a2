//! Checking a conversation, and deleting it once it is idle.

use everturn::storage::{Scan, Storage, Write};
use everturn::{Finding, InUse};

use crate::documents::Basket;
use crate::forks::fork;
use crate::support::*;

async fn check(chat: &Client, repair: bool) -> Vec<Finding> {
    let (mut findings, mut cursor) = (Vec::new(), None::<String>);
    loop {
        let checkup = chat.call(async |chat| chat.check(cursor.as_deref(), repair).await).await.unwrap();
        findings.extend(checkup.findings);
        cursor = checkup.next;
        if cursor.is_none() {
            return findings;
        }
    }
}

async fn lived_in(world: &World) -> Client {
    let chat = shopper(world);
    world.install(delegation());
    chat.commit(|tx| tx.update(|basket: &mut Basket| basket.0.push(7))).await.unwrap();
    for _ in 0..12 {
        chat.ask(&delegate("call lookup {}")).await;
    }
    chat.submit(Input::reset(None)).await.unwrap();
    chat.ask("hello").await;
    chat
}

#[test]
fn a_sound_conversation_and_its_fork_have_no_findings_and_are_not_written_to() {
    sim::run(async |world: World| {
        let chat = lived_in(&world).await;
        for chat in [fork(&chat, "early", Some(3)).await, fork(&chat, "empty", Some(0)).await, chat] {
            let before = chat.rows().written;
            assert_eq!(check(&chat, true).await, []);
            assert_eq!(chat.rows().written, before);
        }
    });
}

#[test]
fn any_wrong_checkpoint_is_rebuilt_as_it_was() {
    let faults: [fn(String) -> Option<String>; 6] = [
        |_| None,
        |_| Some("{".into()),
        |head| Some(head.replacen(r#""last_seq":"#, r#""last_seq":99"#, 1)),
        |head| Some(head.replacen(r#""usage":"#, r#""lost":"#, 1)),
        |head| Some(head.replacen(r#""documents":"#, r#""lost":"#, 1)),
        |_| Some("{}".into()),
    ];
    for fault in faults {
        sim::run(async |world: World| {
            let chat = lived_in(&world).await;
            let (before, key) = (chat.view(), "c/00000".to_owned());
            let head = String::from_utf8(chat.storage().record(&key).unwrap().unwrap()).unwrap();
            chat.tamper(vec![match fault(head) {
                Some(head) => Write::Put { key, value: head.into() },
                None => Write::Delete { key },
            }]);
            for (repair, expected) in [(false, vec![false]), (true, vec![true]), (false, vec![])] {
                let repaired: Vec<_> =
                    check(&chat, repair).await.iter().map(|found| found.repaired).collect();
                assert_eq!(repaired, expected);
            }
            let after = chat.view();
            assert_eq!((after.last_seq, after.usage.tokens()), (before.last_seq, before.usage.tokens()));
            assert_eq!(after.documents, before.documents);
        });
    }
}

#[test]
fn what_cannot_be_derived_is_named_and_left_alone() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        chat.ask("hello").await;
        let (last, entry) = chat.storage().entries(0, 0..99, Scan::LAST).unwrap().remove(0);
        chat.tamper(vec![
            Write::Append { log: 0, seq: last + 1, value: b"{".into() },
            Write::Append { log: 0, seq: last + 4, value: entry },
            Write::Put { key: "t/1".into(), value: b"{}".into() },
        ]);
        let findings = check(&chat, true).await;
        assert_eq!(
            findings.iter().map(|found| found.part).collect::<Vec<_>>(),
            ["task", "entry", "sequence"]
        );
        assert_eq!(findings[2].message, format!("entries {} to {} are missing", last + 2, last + 3));
        assert_eq!(check(&chat, true).await, findings);
        chat.delete().await.unwrap();
    });
}

#[test]
fn only_what_nothing_needs_is_idle() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let collect = async |chat: &Client| {
            chat.call(async |chat| chat.delete_if_idle(world.now() - HOUR.as_millis() as u64).await)
                .await
                .unwrap()
        };
        chat.send("call refund {}").await;
        let asked = approval(&world, &chat).await;
        assert_eq!(collect(&chat).await, Some(InUse::Recent));
        world.sleep(DAY).await;
        assert_eq!(collect(&chat).await, Some(InUse::Tasks));

        decide(&chat, &asked, true).await.unwrap();
        world.sleep(MINUTE).await;
        let child = fork(&chat, "child", None).await;
        set_paused(&chat, true).await;
        world.sleep(DAY).await;
        assert_eq!(collect(&chat).await, Some(InUse::Paused));
        set_paused(&chat, false).await;
        assert_eq!(collect(&chat).await, Some(InUse::Recent));
        world.sleep(DAY).await;
        assert_eq!(collect(&chat).await, Some(InUse::Forks { forks: 1 }));

        for idle in [child, chat] {
            idle.expect_erasure();
            assert_eq!(collect(&idle).await, None);
            assert!(idle.storage().to_writes().is_empty());
        }
    });
}

#[test]
fn deletion_hooks_run_only_for_a_conversation_that_then_goes() {
    sim::run(async |world: World| {
        let outside = world.clone();
        world.install(Extension::new("elsewhere").before_delete(async move |_| {
            outside.note("removed");
            outside.sleep(MINUTE).await;
            Ok(())
        }));
        let chat = world.client("chat");
        chat.ask("old").await;
        world.sleep(DAY).await;
        chat.expect_erasure();
        let collect = chat.call(async |chat| chat.delete_if_idle(world.now() - 1000).await);
        let come_back = async {
            world.until(|| world.count("removed") == 1).await;
            chat.ask("new").await
        };
        let (in_use, _) = futures::future::join(collect, come_back).await;
        assert_eq!((in_use.unwrap(), said(&chat)), (None, vec!["new".to_owned(), "Re: new".to_owned()]));
    });
}
