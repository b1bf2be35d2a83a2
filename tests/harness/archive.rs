//! Export and import.

use everturn::storage::{Scan, Storage, Write};

use crate::documents::Basket;
use crate::forks::fork;
use crate::support::*;

async fn export(chat: &Client) -> String {
    let (mut file, mut cursor) = (Vec::new(), None::<String>);
    loop {
        let page = chat.call(async |chat| chat.export(cursor.as_deref()).await).await.unwrap();
        file.extend(page.lines);
        cursor = page.next;
        if cursor.is_none() {
            return String::from_utf8(file).unwrap();
        }
    }
}

/// Sends all but the empty last piece.
async fn upload(chat: &Client, file: &[u8], piece_bytes: usize) -> Result<Option<String>> {
    let mut cursor = None::<String>;
    for piece in file.chunks(piece_bytes) {
        cursor = chat.call(async |chat| chat.import(cursor.as_deref(), piece, false).await).await?.next;
    }
    Ok(cursor)
}

async fn import(world: &World, id: &str, file: &[u8], piece_bytes: usize) -> Result<Client> {
    let chat = world.client(id);
    // A first piece that is sent again replaces the one before.
    chat.expect_erasure();
    let cursor = upload(&chat, file, piece_bytes).await?;
    chat.call(async |chat| chat.import(cursor.as_deref(), &[], true).await).await.map(|_| chat)
}

/// Imports it, and checks that the copy's export is the same but for the id.
async fn copy_of(world: &World, chat: &Client) -> Client {
    let file = export(chat).await;
    let copy = import(world, "copy", file.as_bytes(), file.len() / 3).await.unwrap();
    let renamed = file.replacen(&format!(r#""id":"{}""#, chat.view().id), r#""id":"copy""#, 1);
    assert_eq!(export(&copy).await, renamed);
    assert_eq!(copy.entries(), chat.entries());
    copy
}

async fn write(chat: &Client, item: u32, content: Option<&[u8]>) {
    let change = |tx: &mut everturn::Tx<'_>| {
        tx.set_file(&format!("/f{}", item % 2), content.map(Vec::from), "written")?;
        tx.update(|basket: &mut Basket| basket.0.push(item))
    };
    chat.commit(change).await.unwrap();
}

async fn file(chat: &Client, path: &str) -> Option<Vec<u8>> {
    let read = async |chat: &Conversation| match chat.file(path).await? {
        Some(file) => chat.file_content(&file).await.map(Some),
        None => Ok(None),
    };
    chat.call(read).await.unwrap()
}

#[test]
fn a_copy_arrives_paused_and_then_finishes_what_was_pending() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        world.install(delegation());
        write(&chat, 1, Some(b"\xff\0binary")).await;
        let waiting = chat.send(&delegate("call refund {}")).await;
        let asked = approval(&world, &chat).await;
        let queued = chat.send("afterwards").await;

        let copy = copy_of(&world, &chat).await;
        world.sleep(DAY).await;
        assert_eq!((copy.view().status, copy.wake()), (Status::Paused, Wake::Never));
        assert_eq!((copy.view().usage, copy.view().documents), (chat.view().usage, chat.view().documents));
        assert_eq!(copy.entries_of(ConversationId(1)), chat.entries_of(ConversationId(1)));
        assert_eq!(file(&copy, "/f1").await.unwrap(), b"\xff\0binary");

        chat.delete().await.unwrap();
        set_paused(&copy, false).await;
        decide(&copy, &asked, true).await.unwrap();
        text(&copy.settled(&waiting).await);
        assert_eq!(text(&copy.settled(&queued).await), "Re: afterwards");
        assert_eq!(world.count("refund 0"), 1);
    });
}

#[test]
fn an_import_outlasts_a_crash_at_any_point() {
    sim::check(async |world: World| {
        let chat = world.client("chat");
        chat.submit(aside("stored")).await.unwrap();
        set_paused(&chat, true).await;
        let queued = chat.send("queued").await;
        let copy = copy_of(&world, &chat).await;
        chat.delete().await.unwrap();
        set_paused(&copy, false).await;
        assert_eq!(text(&copy.settled(&queued).await), "Re: queued");
    });
}

#[test]
fn a_call_that_was_running_is_not_run_again() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let id = chat.send(r#"call pay {"ms": 60000}"#).await;
        world.until(|| world.count("pay 0") == 1).await;
        let copy = copy_of(&world, &chat).await;
        set_paused(&copy, false).await;
        copy.settled(&id).await;
        assert!(of_kind(&copy, EntryKind::ToolResult)[0].text().contains("unknown"));
        assert_eq!(world.count("pay 0"), 1);
    });
}

#[derive(Clone, Serialize, Deserialize)]
struct Booking;

impl Task for Booking {
    const NAME: &str = "test.booking";
    type Output = ();

    async fn run(self, _: Cx) -> Result<Next<Self>> {
        Ok(Next::sleep(DAY, Self))
    }

    async fn clean_up(self, cx: Cx, _: Error) -> Result<()> {
        post(&cx, "cancel").await
    }
}

#[test]
fn a_clean_up_waits_for_the_pause_to_end_and_keeps_its_idempotency_key() {
    sim::run(async |world: World| {
        world.install(Extension::new("travel").task::<Booking>());
        accept_posts(&world);
        let chat = world.client("chat");
        spawn(&chat, Booking).await;
        world.sleep(MINUTE).await;
        stop(&chat).await;
        world.until(|| world.requests().len() == 1).await;
        let file = export(&chat).await;

        let copy = import(&world, "copy", file.as_bytes(), 100).await.unwrap();
        world.sleep(HOUR).await;
        assert_eq!(world.requests().len(), 1);
        set_paused(&copy, false).await;
        world.sleep(HOUR).await;
        assert_eq!((world.requests().len(), posted(&world)), (2, vec!["cancel".to_owned()]));
    });
}

#[test]
fn a_fork_is_exported_with_all_that_it_inherits_and_nothing_later() {
    sim::run(async |world: World| {
        let first = shopper(&world);
        // More versions than one step reads.
        for item in 0..250 {
            write(&first, item, Some(b"old")).await;
        }
        let narrowed = Settings { tools: Some(vec!["lookup".into()]), ..Settings::default() };
        let second = first.fork("second", None, narrowed).await.unwrap();
        write(&first, 666, Some(b"private")).await;
        write(&second, 251, None).await;
        second.ask("hello").await;
        let third = fork(&second, "third", None).await;
        first.delete().await.unwrap();
        assert!(!export(&third).await.contains("private"));

        let copy = copy_of(&world, &third).await;
        for chat in [third, second] {
            chat.delete().await.unwrap();
        }
        assert_eq!((file(&copy, "/f0").await, file(&copy, "/f1").await), (Some(b"old".into()), None));
        assert_eq!((copy.view().parent, copy.view().usage.tokens()), (None, 0));
        let checkup = copy.call(async |copy| copy.check(None, false).await).await.unwrap();
        assert_eq!(checkup.findings, []);

        let early = fork(&copy, "early", Some(2)).await;
        assert_eq!(early.look().document::<Basket>().unwrap(), Basket(vec![0, 1]));
        assert_eq!(file(&early, "/f1").await.unwrap(), b"old");
        assert_eq!(early.view().settings.tools.unwrap(), ["lookup"]);
    });
}

#[test]
fn an_export_is_of_one_moment() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        let page =
            async |cursor: Option<String>| chat.call(async |chat| chat.export(cursor.as_deref()).await).await;
        for _ in 0..3 {
            chat.submit(aside(&"x".repeat(600_000))).await.unwrap();
        }
        let whole = export(&chat).await;
        let first = page(None).await.unwrap();
        write(&chat, 1, Some(b"later")).await;
        assert_eq!([first.lines, page(first.next).await.unwrap().lines].concat(), whole.as_bytes());

        // Now its state alone takes more than a page.
        chat.commit(|tx| (0..3).try_for_each(|n| tx.set_note(&format!("n{n}"), &"x".repeat(600_000))))
            .await
            .unwrap();
        let first = page(None).await.unwrap();
        chat.submit(aside("meanwhile")).await.unwrap();
        assert_eq!(page(first.next).await.unwrap_err().code, ErrorCode::Conflict);
    });
}

#[test]
fn an_unfinished_import_is_no_conversation_and_erases_itself() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        chat.send("call refund {}").await;
        approval(&world, &chat).await;
        let (file, copy) = (export(&chat).await, world.client("copy"));
        let cursor = upload(&copy, file.as_bytes(), 500).await.unwrap();
        copy.crash();
        assert_eq!(copy.look().view(ConversationId::ROOT).unwrap_err().code, ErrorCode::NotFound);
        assert_eq!(copy.submit(Input::text("hello")).await.unwrap_err().code, ErrorCode::Busy);

        copy.expect_erasure();
        world.sleep(HOUR).await;
        assert!(copy.storage().to_writes().is_empty());
        let late = copy.call(async |copy| copy.import(cursor.as_deref(), &[], true).await).await;
        assert_eq!(late.unwrap_err().code, ErrorCode::Conflict);
    });
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused_and_leaves_nothing() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        chat.submit(aside("naïve 🎉")).await.unwrap();
        let (file, copy) = (export(&chat).await, world.client("copy"));
        for length in 1..file.trim_end().len() {
            copy.expect_erasure();
            let cut = &file.as_bytes()[..length];
            let error = copy.call(async |copy| copy.import(None, cut, true).await).await.unwrap_err();
            assert!(error.message.contains("cut short") || length < 22, "{length}: {error}");
            world.sleep(ms(50)).await;
            assert!(copy.storage().to_writes().is_empty());
        }
    });
}

#[test]
fn a_file_with_any_one_entry_removed_goes_on() {
    for removed in 1..=7 {
        sim::run(async |world: World| {
            let chat = shopper(&world);
            chat.ask("call lookup").await;
            chat.ask("hello").await;
            assert_eq!(chat.entries().len(), 7);
            let (file, entry) = (export(&chat).await, format!(r#"{{"type":"entry","seq":{removed},"#));
            let mut lines: Vec<_> = file.lines().filter(|line| !line.starts_with(&entry)).collect();
            lines.pop();
            let edited = format!("{}\n{{\"type\":\"end\",\"lines\":{}}}", lines.join("\n"), lines.len());

            let copy = import(&world, "copy", edited.as_bytes(), 1000).await.unwrap();
            assert_eq!(copy.entries().len(), 6);
            set_paused(&copy, false).await;
            assert_eq!(text(&copy.ask("again").await), "Re: again", "without entry {removed}");
        });
    }
}

#[test]
fn a_conversation_that_cannot_be_loaded_is_rescued_by_its_export() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        chat.ask("hello").await;
        let (entries, head) = (chat.entries(), chat.storage().entries(0, 0..99, Scan::LAST).unwrap()[0].0);
        let damaged = Write::Append { log: 0, seq: head + 1, value: b"\xff{".into() };
        chat.tamper(vec![Write::Put { key: "root".into(), value: b"{".into() }, damaged]);
        let file = export(&chat).await;
        assert!(file.lines().next().unwrap().contains("damage") && file.contains(r#""base64":"/3s=""#));

        chat.delete().await.unwrap();
        let copy = import(&world, "chat", file.as_bytes(), 1000).await.unwrap();
        assert_eq!(copy.entries()[..entries.len()], entries);
        set_paused(&copy, false).await;
        assert_eq!(text(&copy.ask("again").await), "Re: again");
    });
}
