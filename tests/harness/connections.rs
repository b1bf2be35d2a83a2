//! Tools' requests queue for the few connections that a host allows.

use std::cell::Cell;
use std::rc::Rc;

use everturn::http::Request;

use crate::support::*;

/// Returns the most requests that the server has had at once. It takes `ms` to answer each.
fn start(world: &World) -> Rc<Cell<u32>> {
    let fetch = Tool::new("fetch", async |cx: Cx, job: Job| {
        Ok(cx.http().send(Request::post_json(job.ms.to_string(), Vec::new())).await?.status)
    });
    let mut config = Config::default().extension(Extension::new("web").tool(fetch.timeout(ms(5000))));
    config.max_connections = 6;
    world.deploy(config);
    let (clock, open, most) = (world.clone(), Cell::new(0), Rc::new(Cell::new(0)));
    let seen = Rc::clone(&most);
    world.serve(async move |request| {
        open.update(|open| open + 1);
        most.update(|most| most.max(open.get()));
        clock.sleep(ms(request.url.parse().unwrap())).await;
        open.update(|open| open - 1);
        Ok((200, String::new()))
    });
    seen
}

fn results(chat: &Client) -> Vec<String> {
    of_kind(chat, EntryKind::ToolResult).iter().map(Entry::text).collect()
}

#[test]
fn time_in_the_queue_is_not_part_of_a_deadline() {
    sim::run(async |world: World| {
        let (most, chat) = (start(&world), world.client("chat"));
        chat.ask(&"call fetch {\"ms\": 4000}\n".repeat(20)).await;
        assert_eq!((results(&chat), most.get()), (vec!["200".to_owned(); 20], 6));
    });
}

#[test]
fn only_a_call_that_was_sent_times_out_and_stop_frees_the_queue() {
    sim::run(async |world: World| {
        let (_, chat) = (start(&world), world.client("chat"));
        let stuck = "call fetch {\"ms\": 60000}\n".repeat(12);
        chat.ask(&format!("{stuck}call fetch")).await;
        let timed_out = results(&chat).iter().filter(|result| result.contains("timed out")).count();
        assert_eq!(
            (timed_out, world.requests().len(), results(&chat).last().unwrap().as_str()),
            (12, 13, "200")
        );

        let id = chat.send(&stuck).await;
        world.until(|| world.requests().len() == 13 + 6).await;
        stop(&chat).await;
        chat.settled(&id).await;
        let began = world.now();
        chat.ask(&"call fetch {\"ms\": 4000}\n".repeat(6)).await;
        assert!(world.now() - began < 7000);
    });
}
