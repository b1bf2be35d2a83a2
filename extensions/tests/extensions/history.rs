use everturn::sim::{self, World};
use everturn::{Input, Settings};
use everturn_extensions::history;
use serde_json::json;

use crate::{answer, call};

fn note(text: &str) -> Input {
    Input { append_only: true, ..Input::text(text) }
}

/// Escaped, so that the input which orders the search does not match it.
fn search(query: &str) -> String {
    let escaped: String = query.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
    format!("call search_history {{\"query\": \"{escaped}\"}}\n")
}

#[test]
fn it_finds_what_a_reset_hid_in_any_script_and_in_ancestors() {
    sim::check(async |world: World| {
        world.install(history::extension());
        let parent = world.client("parent");
        parent.submit(note("我们下周去北京开会")).await.unwrap();
        parent.submit(note("The ΟΔΥΣΣΕΥΣ code is 4711")).await.unwrap();
        parent.submit(Input::reset(None)).await.unwrap();
        let chat = parent.fork("chat", None, Settings::default()).await.unwrap();

        let found = answer(&chat, &(search("北京") + &search("code οδυσσευς"))).await;
        let expected =
            "[1 2027-01-04 user] 我们下周去北京开会\n\n\n[2 2027-01-04 user] The ΟΔΥΣΣΕΥΣ code is 4711\n\n";
        // The model is told when the parent could not be reached.
        let is_excused = !world.is_calm() && found.contains("did not answer");
        assert!(found == expected || is_excused, "{found}");
    });
}

#[test]
fn a_long_history_is_searched_newest_first_and_read_by_number() {
    sim::run(async |world: World| {
        world.install(history::extension());
        let chat = world.client("chat");
        let line = |n| if n % 100 == 0 { format!("needle {n}") } else { format!("hay {n}") };
        chat.commit(|tx| (1..=2500).try_for_each(|n| tx.submit(note(&line(n))).map(drop))).await.unwrap();
        chat.submit(Input::reset(None)).await.unwrap();

        let found = answer(&chat, &search("needle")).await;
        assert!(found.starts_with("[2500 ") && found.ends_with("before = 501."), "{found}");
        let rest = answer(&chat, &call("search_history", json!({ "query": "needle", "before": 501 }))).await;
        assert_eq!(rest.matches("needle").count(), 5);
        let read = answer(&chat, &call("read_history", json!({ "from": 99, "count": 2 }))).await;
        assert_eq!(read, "[99 2027-01-04 user] hay 99\n\n[100 2027-01-04 user] needle 100\n\n");
        assert_eq!(answer(&chat, &search("thimble")).await, "Nothing matches.");
    });
}
