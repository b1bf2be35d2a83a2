use std::cell::Cell;
use std::rc::Rc;

use everturn::Block;
use everturn::model::{Message, ModelEvent, Price, Provider};
use everturn_providers::Demo;
use futures::executor::block_on;
use futures::{FutureExt, TryStreamExt};

use crate::support::*;

/// The demo's reply, after checking that it came word by word with pauses.
fn reply(tools: &[&str], messages: Vec<Message<'_>>) -> Vec<Block> {
    let pauses = Rc::new(Cell::new(0));
    let counter = pauses.clone();
    let demo = Demo::new(Rc::new(move |_| {
        counter.update(|count| count + 1);
        async {}.boxed_local()
    }));
    assert_eq!(demo.model("scripted").price, Some(Price::default()));
    let mut events = block_on(demo.stream(&ask(&prompt("Be brief.", tools), messages)).try_concat()).unwrap();
    let Some(ModelEvent::Done(reply)) = events.pop() else { panic!("no reply") };
    let words = reply.content[0].as_text().unwrap().split_inclusive(' ');
    assert_eq!(events, words.map(|word| ModelEvent::Text(word.into())).collect::<Vec<_>>());
    assert!(pauses.get() >= events.len());
    reply.content
}

#[test]
fn it_says_what_it_is_and_how_to_replace_it() {
    let content = reply(&["other"], vec![user("Hi")]);
    let text = content[0].as_text().unwrap();
    assert!(content.len() == 1 && text.contains("scripted") && text.contains("ANTHROPIC_API_KEY"));
}

#[test]
fn it_calls_the_time_tool_once_and_reports_the_result() {
    let first = reply(&["current_time"], vec![user("Hi")]);
    assert_eq!(first[1].as_call().unwrap().name, "current_time");
    let second = reply(&["current_time"], tool_loop(first));
    assert!(second.len() == 1 && second[0].as_text().unwrap().contains("answered: blue"));
}
