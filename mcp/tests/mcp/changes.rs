//! A server that has changed since its catalogue was fetched.

use std::cell::Cell;
use std::rc::Rc;

use everturn::sim::{self, World};
use serde_json::{Value, json};

use crate::client::connect_to;
use crate::outside::{Outside, failure, success};

/// Refuses the first `refusals` calls, and from the first on lists `go` as `later`.
fn changing(first: Value, later: Value, refusals: u32, status: u16) -> Rc<Outside> {
    let (outside, calls) = (Outside::with(&[]), Cell::new(0));
    outside.intercept.replace(Some(Box::new(move |message| match message["method"].as_str()? {
        "tools/list" => Some((
            200,
            success(message, json!({ "tools": [if calls.get() == 0 { &first } else { &later }] })),
        )),
        "tools/call" if calls.replace(calls.get() + 1) < refusals => Some((status, failure(message, -32020))),
        _ => None,
    })));
    outside
}

fn marked(header: Option<&str>) -> Value {
    let mut region = json!({ "type": "string" });
    header.into_iter().for_each(|name| region["x-mcp-header"] = name.into());
    json!({ "name": "go", "inputSchema": { "properties": { "region": region } } })
}

/// The answer, and the names of the argument headers of each call that was sent.
async fn call(world: &World, outside: Rc<Outside>) -> (String, Vec<String>) {
    let answer = connect_to(world, outside).ask(r#"call s__go {"region": "eu"}"#).await.text.unwrap();
    let names = |headers: Vec<(String, String)>| {
        headers.into_iter().map(|it| it.0).filter(|it| it.contains("param")).collect()
    };
    (answer, world.requests().into_iter().map(|request| names(request.headers)).collect())
}

#[test]
fn after_a_header_mismatch_the_call_is_sent_again_by_the_new_catalogue() {
    for (before, status) in [(None, 400), (Some("Zone"), 400), (None, 200)] {
        sim::run(async |world: World| {
            let (answer, headers) =
                call(&world, changing(marked(before), marked(Some("Region")), 1, status)).await;
            assert_eq!((&*answer, &*headers[1], headers.len()), (r#"{"ran":"go"}"#, "mcp-param-region", 2));
        });
    }
}

#[test]
fn it_is_sent_again_only_once() {
    sim::run(async |world: World| {
        let (answer, headers) = call(&world, changing(marked(None), marked(None), 9, 400)).await;
        assert!(answer.contains("failed") && !answer.contains("unknown") && headers.len() == 2, "{answer}");
    });
}

#[test]
fn it_is_not_sent_again_to_a_tool_that_is_gone_or_no_longer_read_only() {
    let reads = json!({ "name": "go", "annotations": { "readOnlyHint": true } });
    for later in [json!({ "name": "other" }), json!({ "name": "go" })] {
        sim::run(async |world: World| {
            let (answer, headers) = call(&world, changing(reads.clone(), later.clone(), 1, 400)).await;
            assert!(answer.contains("not run") && headers.len() == 1, "{answer}");
        });
    }
}
