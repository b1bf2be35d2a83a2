//! Deleting conversations that forks depend on.

use everturn::storage::Write;

use crate::forks::fork;
use crate::support::*;

fn holds(chat: &Client, text: &str) -> bool {
    chat.storage().to_writes().iter().any(|write| match write {
        Write::Append { value, .. } | Write::Put { value, .. } => {
            String::from_utf8_lossy(value).contains(text)
        }
        _ => false,
    })
}

#[test]
fn a_family_deleted_in_any_order_stays_whole_and_leaves_no_data() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        sim::check(async |world: World| {
            let mut family = vec![world.client("a")];
            for (parent, child) in [(0, "b"), (1, "c")] {
                family[parent].submit(aside(&format!("before {child}"))).await.unwrap();
                family.push(fork(&family[parent], child, None).await);
            }
            let histories: Vec<_> = family.iter().map(Client::entries).collect();
            for (step, deleted) in order.into_iter().enumerate() {
                family[deleted].delete().await.unwrap();
                assert!(order[step + 1..].iter().all(|left| family[*left].entries() == histories[*left]));
            }
            world.sleep(HOUR).await;
            assert!(family.iter().all(|member| member.storage().to_writes().is_empty()));
        });
    }
}

#[test]
fn a_deleted_parent_keeps_only_what_is_pinned() {
    sim::check(async |world: World| {
        let parent = shopper(&world);
        world.install(delegation());
        parent.ask("shared").await;
        let child = fork(&parent, "child", None).await;
        parent.send(&delegate(r#"call refund {"why": "private"}"#)).await;
        approval(&world, &parent).await;
        parent.send("private and queued").await;
        parent.delete().await.unwrap();

        assert_eq!(parent.submit(Input::text("hello")).await.unwrap_err().code, ErrorCode::Gone);
        child.ask("hello").await;
        assert!(last_asked(&world).text().starts_with("shared\nRe: shared\nhello"));
        world.sleep(HOUR).await;
        assert!(holds(&parent, "shared") && !holds(&parent, "private"));
    });
}

#[test]
fn deletion_ends_running_work_and_frees_the_id() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        let input = |text| Input { request_id: Some("r".into()), ..Input::text(text) };
        chat.submit(input(r#"call lookup {"ms": 60000}"#)).await.unwrap();
        world.until(|| world.count("lookup 0") > 0).await;
        chat.delete().await.unwrap();
        assert!(chat.storage().to_writes().is_empty());
        assert_eq!(text(&answer_to(&chat, input("hello")).await), "Re: hello");
        assert_eq!(last_asked(&world).text(), "hello");
    });
}

#[test]
fn a_late_message_from_a_deleted_fork_pins_nothing() {
    sim::check(async |world: World| {
        let parent = world.client("parent");
        parent.submit(aside("shared")).await.unwrap();
        for id in ["a", "b", "c"] {
            fork(&parent, id, None).await.delete().await.unwrap();
        }
        world.sleep(HOUR).await;
        parent.delete().await.unwrap();
        assert!(parent.storage().to_writes().is_empty());
    });
}
