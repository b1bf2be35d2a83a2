//! What a whole conversation reads. The simulator checks its promises after each input.

use everturn::prelude::*;
use everturn::sim::{self, World};
use everturn::storage::Write;
use everturn::{Image, Progress};
use everturn_extensions::{history, schedule, time, todos, tool_search, workspace};
use serde_json::Value;

/// A schema on the first line, and then calls of that tool and of the built-in ones.
pub fn tool_calls(data: &[u8]) {
    let Some((schema, calls)) = str::from_utf8(data).ok().and_then(|text| text.split_once('\n')) else {
        return;
    };
    let schema: Value = serde_json::from_str(schema).unwrap_or_default();
    sim::run(async |world: World| {
        let own = Tool::from_schema("own", "Any tool", schema.clone(), async |_, _| Ok("Done"));
        world.install(Extension::new("own").tool(own.exposure(everturn::Exposure::Deferred)));
        world.install(workspace::extension(Default::default()));
        for extension in [
            history::extension,
            schedule::extension,
            time::extension,
            todos::extension,
            tool_search::extension,
        ] {
            world.install(extension());
        }
        let chat = world.client("chat");
        for call in calls.lines().take(4) {
            chat.ask(&format!("call {call}")).await;
        }
        // Otherwise a schedule would keep the world busy.
        chat.delete().await.unwrap();
    });
}

/// A stored entry on each line. None can spoil the next turn.
pub fn entries(data: &[u8]) {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        chat.commit(|_| Ok(())).await.unwrap();
        let lines = data.split(|byte| *byte == b'\n').zip(1..);
        chat.tamper(lines.map(|(line, seq)| Write::Append { log: 0, seq, value: line.to_vec() }).collect());
        let submission = chat.ask("hello").await;
        assert_eq!(submission.status, Progress::Done, "{submission:?}");
    });
}

pub fn image(file: &[u8]) {
    sim::run(async |world: World| {
        let input = Input { content: vec![Block::Image(Image::new(file))], ..Input::default() };
        drop(world.client("chat").submit(input).await);
    });
}

/// A file that is accepted can be viewed, exported and deleted.
pub fn import(file: &[u8]) {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        if chat.call(async |chat| chat.import(None, file, true).await).await.is_ok() {
            drop(chat.look().view(ConversationId::ROOT));
            chat.call(async |chat| chat.export(None).await).await.unwrap();
            chat.delete().await.unwrap();
        }
    });
}
