use std::rc::Rc;

use everturn_mcp::client::{Inquiry, Server, Topic};
use futures::FutureExt;
use serde_json::{Value, json};

use crate::outside::{Outside, failure, server, success};

fn ask(outside: &Rc<Outside>, server: Server, topic: Topic) -> Value {
    let inquiry = Inquiry { server, secrets: Vec::new(), topic };
    serde_json::from_slice(&outside.keeper().answer(inquiry).now_or_never().unwrap().unwrap()).unwrap()
}

/// The seconds, of those given, at which asking made the keeper try the server.
fn tried_at(outside: &Rc<Outside>, seconds: &[u64]) -> Vec<u64> {
    let tries = |second: &u64| {
        let before = outside.attempts.get();
        outside.now.set(second * 1000);
        ask(outside, server(), Topic::Catalogue(None));
        outside.attempts.get() > before
    };
    seconds.iter().copied().filter(tries).collect()
}

#[test]
fn a_catalogue_lasts_for_refresh_seconds() {
    assert_eq!(tried_at(&Outside::with(&["a"]), &[0, 1, 299, 300, 301]), [0, 300]);
}

#[test]
fn a_servers_own_lifetime_shortens_that_but_not_to_nothing() {
    let outside = Outside::with(&["a"]);
    outside.ttl_ms.set(Some(0));
    assert_eq!(tried_at(&outside, &[0, 29, 30]), [0, 30]);
}

#[test]
fn a_failing_server_is_tried_every_reconnect_seconds_and_keeps_its_last_ten_errors() {
    let outside = Outside::with(&["a"]);
    outside.is_down.set(true);
    assert_eq!(tried_at(&outside, &[0, 14, 15, 29, 30]), [0, 15, 30]);
    tried_at(&outside, &(1..=20).map(|minute| minute * 60).collect::<Vec<_>>());
    let errors = &ask(&outside, server(), Topic::Status)["errors"];
    assert_eq!(errors.as_array().unwrap().len(), 10);
    assert_eq!(errors[0], json!({ "at": 1_200_000, "message": "HTTP 503: down" }));
}

#[test]
fn a_new_token_or_an_announced_change_is_followed_at_once() {
    let outside = Outside::with(&["a"]);
    ask(&outside, server(), Topic::Status);
    outside.tools.replace(vec!["b"]);
    assert_eq!(ask(&outside, server(), Topic::Status)["tools"], json!(["a"]));
    ask(&outside, server(), Topic::Changed);
    assert_eq!(ask(&outside, server(), Topic::Status)["tools"], json!(["b"]));
    outside.tools.replace(vec!["c"]);
    let rotated = Server { headers: [("key".into(), "new".into())].into(), ..server() };
    assert_eq!(ask(&outside, rotated, Topic::Status)["tools"], json!(["c"]));
}

#[test]
fn the_same_tools_in_another_order_are_not_sent_again() {
    let outside = Outside::with(&["a", "b"]);
    let digest = ask(&outside, server(), Topic::Catalogue(None))["digest"].as_str().map(String::from);
    outside.tools.replace(vec!["b", "a"]);
    ask(&outside, server(), Topic::Refresh);
    assert_eq!(ask(&outside, server(), Topic::Catalogue(digest))["catalogue"], Value::Null);
}

/// The tools of a server whose pages are `(cursor, tools, next cursor)`, and which refuses any other cursor.
fn listed(pages: Value) -> Value {
    let outside = Outside::answering("tools/list", move |request| {
        let page = pages.as_array().unwrap().iter().find(|page| page[0] == request["params"]["cursor"]);
        let Some(page) = page else { return (200, failure(request, -32602)) };
        let tools: Vec<_> = page[1].as_array().unwrap().iter().map(|name| json!({ "name": name })).collect();
        (200, success(request, json!({ "tools": tools, "nextCursor": page[2] })))
    });
    let status = ask(&outside, server(), Topic::Status);
    assert_eq!(status["state"], "ready", "{status}");
    status["tools"].clone()
}

#[test]
fn pages_are_followed_past_an_empty_one_and_an_empty_cursor() {
    let both = json!(["a", "b"]);
    assert_eq!(listed(json!([[null, ["a"], "1"], ["1", [], "2"], ["2", ["b"], null]])), both);
    assert_eq!(listed(json!([[null, ["a"], ""], ["", ["b"], null]])), both);
}

#[test]
fn a_server_may_mean_the_end_by_an_empty_cursor() {
    let both = json!(["a", "b"]);
    assert_eq!(listed(json!([[null, ["a", "b"], ""]])), both);
    assert_eq!(listed(json!([[null, ["a"], "1"], ["1", ["b"], ""], ["", ["a"], "1"]])), both);
}

#[test]
fn a_server_with_no_tools_is_not_failing() {
    for status in [200, 404] {
        let outside = Outside::answering("tools/list", move |request| (status, failure(request, -32601)));
        let state = ask(&outside, server(), Topic::Status);
        assert_eq!((&state["state"], &state["tools"]), (&json!("ready"), &json!([])));
    }
}

#[test]
fn an_answer_may_come_in_a_batch() {
    let outside = Outside::answering("tools/list", |request| {
        let note = json!({ "jsonrpc": "2.0", "method": "notifications/message" });
        (200, json!([note, success(request, json!({ "tools": [{ "name": "a" }] }))]))
    });
    assert_eq!(ask(&outside, server(), Topic::Status)["tools"], json!(["a"]));
}

fn status_of(page: impl Fn(Option<&str>) -> Value + 'static) -> Value {
    let outside = Outside::answering("tools/list", move |request| {
        (200, success(request, page(request["params"]["cursor"].as_str())))
    });
    ask(&outside, server(), Topic::Status)
}

#[test]
fn a_list_that_never_ends_gives_the_tools_seen_and_a_warning() {
    let same = |_: Option<&str>| "1".to_owned();
    let circling = |cursor: Option<&str>| if cursor == Some("1") { "2" } else { "1" }.to_owned();
    let counting = |cursor: Option<&str>| format!("{}+", cursor.unwrap_or_default());
    for (next, why) in
        [(same as fn(Option<&str>) -> String, "repeats"), (circling, "repeats"), (counting, "200 pages")]
    {
        let status = status_of(
            move |cursor| json!({ "tools": [{ "name": if cursor.is_none() { "a" } else { "b" } }], "nextCursor": next(cursor) }),
        );
        assert_eq!((&status["state"], &status["tools"]), (&json!("ready"), &json!(["a", "b"])));
        assert!(status["warnings"][0].as_str().unwrap().contains(why), "{status}");
    }
}

#[test]
fn a_tool_that_no_call_could_use_is_left_out_with_a_warning() {
    let task = |support: &str| json!({ "name": support, "execution": { "taskSupport": support } });
    let for_apps = json!({ "name": "app", "_meta": { "ui": { "visibility": ["app"] } } });
    let huge = json!({ "name": "huge", "inputSchema": { "enum": vec![0; 60_000] } });
    let tools = json!({ "tools": [task("required"), task("optional"), task("forbidden"), for_apps, huge] });
    let status = status_of(move |_| tools.clone());
    assert_eq!(status["tools"], json!(["forbidden", "optional"]));
    for (index, why) in ["not for models", "JSON values", "only as a task"].into_iter().enumerate() {
        assert!(status["warnings"][index].as_str().unwrap().contains(why), "{status}");
    }
}

#[test]
fn a_page_may_have_more_values_than_one_tree_but_a_catalogue_has_a_limit() {
    for (count, state) in [(70, "ready"), (110, "failing")] {
        let tool = |n| json!({ "name": format!("t{n}"), "inputSchema": { "enum": vec![0; 1000] } });
        let tools = json!({ "tools": (0..count).map(tool).collect::<Value>() });
        assert_eq!(status_of(move |_| tools.clone())["state"], state);
    }
}
