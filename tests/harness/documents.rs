//! Typed state that is committed with entries.

use crate::support::*;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Basket(pub Vec<u32>);

impl Document for Basket {
    const NAME: &str = "basket";
}

fn add() -> Extension {
    let add = async |cx: Cx, job: Job| {
        cx.on_commit(move |tx| {
            tx.record("shop.added", &job.id)?;
            tx.update(|basket: &mut Basket| basket.0.push(job.id))
        });
        if job.id == 0 { Err(Error::failed("sold out")) } else { Ok("added") }
    };
    Extension::new("basket").tool(Tool::new("add", add).replay_safe())
}

#[test]
fn a_document_changes_once_and_together_with_the_result() {
    sim::check(async |world: World| {
        world.install(add());
        let chat = world.client("chat");
        let id = chat.send("call add {\"id\": 1}\ncall add {\"id\": 0}\ncall add {\"id\": 2}").await;
        world
            .until(|| {
                let added = said(&chat).iter().filter(|text| *text == "added").count();
                assert_eq!(chat.look().document::<Basket>().unwrap().0.len(), added);
                chat.look().submission(&id).unwrap().is_settled()
            })
            .await;
        let mut basket = chat.look().document::<Basket>().unwrap().0;
        basket.sort_unstable();
        assert_eq!((basket, of_kind(&chat, EntryKind::Custom("shop.added".into())).len()), (vec![1, 2], 2));
    });
}

#[test]
fn clients_follow_a_document_by_patches() {
    sim::run(async |world: World| {
        world.install(add());
        let chat = world.client("chat");
        chat.ask(r#"call add {"id": 1}"#).await;
        chat.ask(r#"call add {"id": 2}"#).await;
        let patches = chat.events().into_iter().filter(|event| event["type"] == "document");
        assert_eq!(
            patches.map(|event| event["patch"].clone()).collect::<Vec<_>>(),
            [
                json!([{ "op": "replace", "path": "", "value": [1] }]),
                json!([{ "op": "add", "path": "/1", "value": 2 }])
            ]
        );
        assert_eq!(chat.view().documents["basket"], json!([1, 2]));
    });
}

#[test]
fn a_commit_that_fails_changes_nothing() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        chat.ask("hello").await;
        let (view, events) = (chat.view(), chat.events());
        let failed = chat.commit(|tx| {
            tx.update(|basket: &mut Basket| basket.0.push(1))?;
            tx.record("shop.added", &1)?;
            tx.submit(Input::text("lost"))?;
            Err::<(), _>(Error::failed("no"))
        });
        assert!(failed.await.is_err());
        assert_eq!(chat.call(async |chat| chat.view(ConversationId::ROOT)).await.unwrap(), view);
        assert_eq!(chat.events(), events);
        chat.ask("again").await;
        assert_eq!(last_asked(&world).text(), "hello\nRe: hello\nagain");
    });
}
