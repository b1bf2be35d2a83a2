//! Files whose bytes are not what a model takes them for.

use std::cell::RefCell;

use everturn::sim::{self, World};
use serde_json::{Value, json};

use crate::workspace::{install_machine, working_in};
use crate::{answer, call};

/// What the model is told, and the file afterwards.
fn on_file(content: &[u8], tool: &str, mut arguments: Value) -> (String, Vec<u8>) {
    arguments["path"] = "a.txt".into();
    let outcome = RefCell::default();
    sim::run(async |world: World| {
        let machine = install_machine(&world);
        machine.files.borrow_mut().insert("/src/a.txt".into(), content.into());
        let told = answer(&working_in(&world, "machine:/src").await, &call(tool, arguments.clone())).await;
        outcome.replace((told, machine.files.borrow()["/src/a.txt"].clone()));
    });
    outcome.take()
}

fn edit(content: &[u8], old: &str, new: &str) -> (String, Vec<u8>) {
    on_file(content, "edit", json!({ "old_text": old, "new_text": new }))
}

#[test]
fn text_that_is_not_utf8_is_searched_and_read() {
    let utf16: Vec<u8> = "\u{feff}café\r\nneedle\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [&b"caf\xe9\nneedle\n"[..], b"\xef\xbb\xbfcaf\nneedle\n\xe6\x97", &utf16] {
        assert_eq!(on_file(content, "grep", json!({ "pattern": "^needle$" })).0, "a.txt:2: needle\n");
        assert!(on_file(content, "read", json!({})).0.starts_with("caf"));
    }
}

#[test]
fn a_binary_file_is_passed_over_in_so_many_words() {
    let zip = b"PK\x03\x04\0\0needle";
    assert_eq!(
        on_file(zip, "grep", json!({ "pattern": "needle" })).0,
        "Nothing matches. [Binary files not searched: 1.]"
    );
    assert!(on_file(zip, "read", json!({})).0.contains("is binary"));
    assert_eq!(edit(zip, "needle", "pin").1, zip);
}

#[test]
fn an_edit_changes_no_byte_but_those_that_were_meant() {
    let cases: [(&[u8], &str, &str, &[u8]); 16] = [
        (b"a\nb\r\nc\r\nd\n", "b\nc\nd", "b\nC\nd", b"a\nb\r\nC\r\nd\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "A\nB\nC\n", b"A\r\nB\nC\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "a\nc\n", b"a\r\nc\r\n"),
        (b"a\nb\r\nc\n", "b", "b\nnew", b"a\nb\r\nnew\r\nc\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\nb", "ab", b"ab\r\n"),
        (b"a\nb\n", "a\r\nb", "a\r\nc", b"a\nc\n"),
        (b"\xe9\nold\n", "old", "new", b"\xe9\nnew\n"),
        (b"caf\xe9 = 1\n", "caf\u{fffd} = 1", "caf\u{fffd} = 2", b"caf\xe9 = 2\n"),
        (b"a  \nb\t\nc\n", "a\nb\nc", "a\nb\nC", b"a  \nb\t\nC\n"),
        (b"a\nb\n", "a \nb", "A\nb", b"A\nb\n"),
        ("5\u{a0}kg of tea".as_bytes(), "5 kg of tea", "5 kg of rice", "5\u{a0}kg of rice".as_bytes()),
        ("it’s\u{200b} old".as_bytes(), "it's old", "it's new", "it’s\u{200b} new".as_bytes()),
        ("it’s, it's".as_bytes(), "it's", "it is", "it’s, it is".as_bytes()),
        (b"aa\n", "aa", "aaa", b"aaa\n"),
    ];
    for (before, old, new, after) in cases {
        let (told, content) = edit(before, old, new);
        assert_eq!(content.escape_ascii().to_string(), after.escape_ascii().to_string(), "{told}");
    }
}

#[test]
fn every_match_keeps_its_own_line_ends() {
    let arguments = json!({ "old_text": "a\nb", "new_text": "a\nx\nb", "replace_all": true });
    assert_eq!(on_file(b"a\r\nb a\nb", "edit", arguments).1, b"a\r\nx\r\nb a\nx\nb");
}

#[test]
fn an_edit_that_cannot_be_made_says_where_to_look() {
    let cases: [(&[u8], &str, &str, &str); 5] = [
        (b"a\r\nb a\nb", "a\nb", "c", "2 times"),
        (b"top\n\tif x:\n\t\ty\n", "    if x:\n        y", "z", "is at line 2 with other white space"),
        (b"a\nthe long line\nb\n", "the long line\nc", "z", "its longest line is line 2"),
        (b"key=hunter2", "key=[secret]", "z", "only stands for"),
        (b"a \xe9 b", "a \u{fffd} b", "A \u{fffd} B", "would be lost"),
    ];
    for (before, old, new, hint) in cases {
        let (told, content) = edit(before, old, new);
        assert!(told.contains(hint) && content == before, "{told}");
    }
}

#[test]
fn any_edit_of_a_file_with_plain_line_ends_is_a_plain_replacement() {
    let texts: Vec<String> =
        (0..81).map(|n: usize| (0..4).map(|at| ["", "a", "\n"][n / 3usize.pow(at) % 3]).collect()).collect();
    let texts: std::collections::BTreeSet<_> = texts.into_iter().filter(|text| text.len() < 4).collect();
    sim::run(async |world: World| {
        let machine = install_machine(&world);
        for (old, new) in texts.iter().skip(1).flat_map(|old| texts.iter().map(move |new| (old, new))) {
            machine.files.borrow_mut().insert("/a".into(), format!("<{old}>").into());
            let chat = working_in(&world, &format!("machine:/{}", world.asked().len())).await;
            answer(&chat, &call("edit", json!({ "path": "/a", "old_text": old, "new_text": new }))).await;
            assert_eq!(machine.files.borrow()["/a"], format!("<{new}>").as_bytes(), "{old:?} to {new:?}");
        }
    });
}
