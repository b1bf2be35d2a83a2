use everturn::Settings;
use everturn::sim::{self, World};
use everturn_extensions::todos;
use serde_json::json;

use crate::{answer, call};

#[test]
fn the_list_is_stored_shown_and_inherited() {
    sim::check(async |world: World| {
        world.install(todos::extension());
        let chat = world.client("chat");
        let list = json!({ "items": [{ "text": "plan", "status": "done" }, { "text": "build", "status": "pending" }] });
        assert_eq!(answer(&chat, &call("write_todos", list.clone())).await, "Saved: 1 of 2 done.");
        assert_eq!(chat.view().documents["todos"], list);
        let fork = chat.fork("fork", None, Settings::default()).await.unwrap();
        assert_eq!(answer(&fork, "call read_todos").await, list.to_string());
    });
}

#[test]
fn a_list_that_is_too_long_is_refused() {
    sim::run(async |world: World| {
        world.install(todos::extension());
        let chat = world.client("chat");
        let items = vec![json!({ "text": "x", "status": "done" }); 201];
        assert!(answer(&chat, &call("write_todos", json!({ "items": items }))).await.contains("at most 200"));
        assert!(chat.view().documents.is_empty());
    });
}
