//! Forks, each in an object of its own.

use crate::documents::Basket;
use crate::support::*;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Scratch(u32);

impl Document for Scratch {
    const NAME: &str = "scratch";
    const INHERITED: bool = false;
}

pub async fn fork(parent: &Client, id: &str, at: Option<u64>) -> Client {
    parent.fork(id, at, Settings::default()).await.unwrap()
}

async fn put(chat: &Client, item: u32) {
    chat.commit(|tx| {
        tx.update(|scratch: &mut Scratch| scratch.0 = item)?;
        tx.update(|basket: &mut Basket| basket.0.push(item))
    })
    .await
    .unwrap();
}

#[test]
fn a_fork_starts_with_the_history_settings_and_documents_of_its_entry() {
    sim::check(async |world: World| {
        let parent = world.client("parent");
        parent.configure(|settings| settings.instructions = Some("Early.".into())).await.unwrap();
        put(&parent, 1).await;
        let at = parent.ask("one").await.seq;
        parent.ask("two").await;
        parent.configure(|settings| settings.instructions = Some("Late.".into())).await.unwrap();
        put(&parent, 2).await;

        let child = fork(&parent, "child", at).await;
        child.ask("three").await;
        let asked = last_asked(&world);
        assert_eq!((asked.text(), asked.prompt.text()), ("one\nRe: one\nthree".into(), "Early.".into()));
        assert_eq!(said(&child), ["one", "Re: one", "three", "Re: three"]);
        assert_eq!((child.look().document(), child.look().document()), (Ok(Basket(vec![1])), Ok(Scratch(0))));
        assert_eq!(said(&parent).len(), 4);
    });
}

#[test]
fn forks_of_forks_work_at_own_and_inherited_entries() {
    sim::check(async |world: World| {
        let a = world.client("a");
        put(&a, 1).await;
        let early = a.ask("a1").await.seq;
        a.ask("a2").await;
        put(&a, 2).await;
        let b = fork(&a, "b", None).await;
        b.ask("b1").await;
        let (c, d) = (fork(&b, "c", None).await, fork(&b, "d", early).await);
        c.ask("c1").await;
        assert_eq!(last_asked(&world).text(), "a1\nRe: a1\na2\nRe: a2\nb1\nRe: b1\nc1");
        d.ask("d1").await;
        assert_eq!(last_asked(&world).text(), "a1\nRe: a1\nd1");
        assert_eq!((c.look().document(), d.look().document()), (Ok(Basket(vec![1, 2])), Ok(Basket(vec![1]))));
        answer_to(&c, Input { rewind_to: early, ..Input::text("c2") }).await;
        assert_eq!(last_asked(&world).text(), "a1\nRe: a1\nc2");
    });
}

#[test]
fn a_fork_narrows_its_tools_and_runs_beside_a_busy_parent() {
    sim::check(async |world: World| {
        let parent = shopper(&world);
        parent.send("call refund").await;
        approval(&world, &parent).await;
        let settings = Settings { tools: Some(vec!["lookup".into()]), ..Settings::default() };
        let child = parent.fork("child", None, settings).await.unwrap();
        assert!(text(&child.ask("call pay").await).contains("no tool named"));
        assert!(last_asked(&world).text().contains("This call has no result"));
        let grandchild = fork(&child, "grandchild", Some(1)).await;
        assert_eq!(grandchild.view().settings.tools, Some(vec!["lookup".into()]));
        assert_eq!((parent.view().status, child.view().approvals.len()), (Status::Waiting, 0));
    });
}

#[test]
fn after_its_first_run_a_fork_needs_no_other_object() {
    sim::run(async |world: World| {
        let parent = world.client("parent");
        parent.ask("one").await;
        let child = fork(&parent, "child", None).await;
        child.ask("two").await;
        let rows = parent.rows();
        world.sleep(HOUR).await;
        child.ask("three").await;
        assert_eq!((last_asked(&world).messages.len(), parent.rows()), (5, rows));
    });
}

#[test]
fn a_fork_takes_the_compacted_view_and_compacts_further_if_it_must() {
    sim::check(async |world: World| {
        world.model("tiny", |info| info.context_window = Some(1000));
        world.script(|asked| match &*asked.model {
            _ if !asked.input().contains("<transcript>") => asked.obey(),
            model => Response::text(format!("gist by {model}")),
        });
        let parent = world.client("parent");
        parent
            .commit(|tx| (0..4).try_for_each(|_| tx.submit(aside(&"old ".repeat(900))).map(drop)))
            .await
            .unwrap();
        parent.call(async |parent| parent.compact(None).await).await.unwrap();
        world.until(|| !of_kind(&parent, EntryKind::Compaction).is_empty()).await;
        let settings = Settings { model: Some("sim:tiny".into()), ..Settings::default() };
        let thread = parent.fork("thread", Some(5), settings).await.unwrap();
        assert_eq!(text(&thread.ask("hello").await), "Re: hello");
        assert!(
            world.asked().iter().any(|asked| asked.model == "tiny" && asked.text().contains("gist by model"))
        );
        assert!(last_asked(&world).text().ends_with("gist by tiny\nhello"));
    });
}

#[test]
fn a_fork_that_cannot_be_made_leaves_nothing() {
    sim::check(async |world: World| {
        let parent = world.client("parent");
        let code = async |id, at| parent.fork(id, at, Settings::default()).await.err().unwrap().code;
        // After a fault, the retry can meet what the first attempt is still taking back.
        let is = |code, expected| code == expected || (code == ErrorCode::Conflict && !world.is_calm());
        assert!(is(code("orphan", None).await, ErrorCode::NotFound));
        parent.ask("one").await;
        assert!(is(code("beyond", Some(99)).await, ErrorCode::Invalid));
        world.client("taken").ask("mine").await;
        assert_eq!(code("taken", None).await, ErrorCode::Conflict);
        world.sleep(HOUR).await;
        assert!(["orphan", "beyond"].iter().all(|id| world.client(id).storage().to_writes().is_empty()));
    });
}
