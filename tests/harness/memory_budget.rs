//! The one budget that a process's conversations share.

use std::cell::Cell;
use std::rc::Rc;

use everturn::{ContextCache, MemoryBudget};
use futures::future::join_all;

use crate::support::*;

const MIB: usize = 1024 * 1024;

#[test]
fn large_work_leaves_room_for_small_work_and_for_backlogs() {
    let budget = MemoryBudget::new(ContextCache::default());
    let (first, second) = (budget.permit(), budget.permit());
    assert!(first.try_hold(usize::MAX, 0) && !second.try_hold(MIB, 0));
    assert!(second.try_hold(1000, 0) && budget.backlog().try_hold(16 * MIB, 0));
    drop(first);
    assert!(second.try_hold(MIB, 0));
}

#[test]
fn an_abandoned_permit_is_taken_back_only_when_its_room_is_needed() {
    let (budget, freed) = (MemoryBudget::new(ContextCache::default()), Rc::new(Cell::new(false)));
    let flag = Rc::clone(&freed);
    let abandoned = budget.permit().on_lapse(move || flag.set(true));
    assert!(abandoned.try_hold(12 * MIB, 0));
    assert!(!budget.permit().try_hold(16 * MIB, 59_000));
    assert!(budget.permit().try_hold(MIB, 61_000) && !freed.get());
    assert!(budget.permit().try_hold(16 * MIB, 61_000) && freed.get());
}

#[test]
fn a_run_waits_for_room_and_loses_nothing() {
    sim::run(async |world: World| {
        let config = Config::default();
        let other = config.memory.permit();
        world.deploy(config);
        assert!(other.try_hold(usize::MAX, world.now()));
        let large: Vec<_> = (0..3).map(|n| world.client(&format!("large-{n}"))).collect();
        let ids = join_all(large.iter().map(async |chat| chat.send(&"x".repeat(300_000)).await)).await;
        world.script(|_| Response::text("Noted"));
        assert_eq!(text(&world.client("small").ask("Hello").await), "Noted");
        world.sleep(ms(5000)).await;
        assert_eq!(world.asked().len(), 1);

        drop(other);
        for (chat, id) in large.iter().zip(ids) {
            assert_eq!(text(&chat.settled(&id).await), "Noted");
        }
    });
}

#[test]
fn json_is_measured_before_it_is_parsed() {
    let refusal = |json: String| limits::check_json("it", json.as_bytes()).err().map(|error| error.code);
    assert_eq!(refusal(format!("[{}0]", "0,".repeat(limits::JSON_NODES))), Some(ErrorCode::TooLarge));
    assert_eq!(refusal(format!("\"{}\"", "\u{7f}".repeat(3 * MIB))), Some(ErrorCode::TooLarge));
    assert_eq!(refusal(format!("[\"\\\"{}\"]", "[0,{".repeat(MIB))), None);
    assert_eq!(refusal(json!("é\n".repeat(limits::MESSAGE_TEXT / 3)).to_string()), None);
}

#[test]
fn a_message_has_a_limit_on_its_blocks() {
    sim::run(async |world: World| {
        let content = vec![Block::text("a"); limits::MESSAGE_BLOCKS + 1];
        let refusal = world.client("chat").submit(Input { content, ..Input::default() }).await.unwrap_err();
        assert_eq!(refusal.code, ErrorCode::TooLarge);
    });
}
