//! Rows written and read. Users pay for each.

use everturn::sim::Rows;

use crate::support::*;

async fn rows_of<T>(chat: &Client, work: impl Future<Output = T>) -> Rows {
    let before = chat.rows();
    work.await;
    Rows { read: chat.rows().read - before.read, written: chat.rows().written - before.written }
}

/// A conversation with this many entries, of which the model sees none.
async fn with_history(world: &World, length: usize) -> Client {
    let chat = world.client(&format!("history-{length}"));
    chat.commit(|tx| (1..length).try_for_each(|n| tx.record("test.filler", &n).map(drop))).await.unwrap();
    chat.submit(Input::reset(None)).await.unwrap();
    world.sleep(HOUR).await;
    chat
}

#[test]
fn a_plain_turn_writes_five_rows() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        // The first turn also stores the conversation and its prompt.
        assert_eq!(rows_of(&chat, chat.ask("one")).await.written, 7);
        assert_eq!(rows_of(&chat, chat.ask("two")).await.written, 5);
    });
}

#[test]
fn a_turn_with_three_tools_writes_seventeen_rows() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        chat.ask("one").await;
        assert_eq!(rows_of(&chat, chat.ask("call lookup\ncall pay\ncall lookup")).await.written, 17);
    });
}

#[test]
fn a_stream_writes_a_row_a_second() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        chat.ask("one").await;
        world.script(|_| Response::text(words(1000)).over(ms(10_000)));
        assert_eq!(rows_of(&chat, chat.ask("two")).await.written, 5 + 10 + 1);
    });
}

#[test]
fn a_huge_stream_is_stored_in_bounded_rows() {
    sim::run(async |world: World| {
        world.model("model", |info| (info.max_output_tokens, info.context_window) = (None, None));
        world.script(|_| Response::text("nineteen-letter-bit ".repeat(25_000)).over(ms(100_000)));
        let chat = world.client("chat");
        let id = chat.send("go").await;
        world.sleep(ms(99_000)).await;
        let is_small =
            |write: &_| !matches!(write, everturn::storage::Write::Put { value, .. } if value.len() > 24_000);
        assert!(chat.storage().to_writes().iter().all(is_small));
        assert_eq!(text(&chat.settled(&id).await).len(), 500_000);
        assert!(chat.rows().written < 150);
    });
}

#[test]
fn waking_and_forking_cost_the_same_at_any_length() {
    sim::run(async |world: World| {
        let mut costs = Vec::new();
        for length in [10, 100, 100_000] {
            let chat = with_history(&world, length).await;
            let (id, fork) = (format!("fork-{length}"), world.client(&format!("fork-{length}")));
            let in_parent = rows_of(&chat, chat.fork(&id, None, Settings::default())).await;
            let in_fork = fork.rows();
            world.sleep(HOUR).await;
            costs.push((in_parent, in_fork, rows_of(&chat, chat.ask("hello")).await));
        }
        let [short, medium, long] = costs[..] else { panic!() };
        assert_eq!((medium, short.0.written, short.1), (long, long.0.written, long.1));
        assert!(long.0.read <= short.0.read && long.2.read <= short.2.read, "{costs:?}");
        assert_eq!((long.0.written, long.1.written), (1, 5));
    });
}

#[test]
fn contexts_share_one_bound_on_memory_though_no_conversation_is_dropped() {
    sim::run(async |world: World| {
        let mut config = Config::default();
        config.cache = everturn::ContextCache::new(100_000);
        world.deploy(config);
        world.script(|_| Response::text("Noted").over(Duration::ZERO));
        let chats: Vec<_> = (0..5).map(|n| world.client(&format!("chat-{n}"))).collect();
        for chat in &chats {
            chat.ask(&"x".repeat(40_000)).await;
        }
        let mut read = Vec::new();
        for chat in chats.iter().rev() {
            read.push(rows_of(chat, chat.ask("more")).await.read);
        }
        assert!(read[0] == read[1] && read[2..].iter().all(|rows| *rows > read[0]), "{read:?}");
    });
}
