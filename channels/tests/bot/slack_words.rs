//! Whatever a person can see in a Slack message, the model can read.

use everturn_channels::Event;
use everturn_channels::slack::{Incoming, read_event, read_interaction};
use serde_json::{Value, json};

fn envelope(mut event: Value) -> Vec<u8> {
    for (field, value) in [("type", "message"), ("channel", "C1"), ("ts", "1.0"), ("user", "U1")] {
        event[field] = value.into();
    }
    json!({ "type": "event_callback", "event": event }).to_string().into()
}

fn read(event: Value) -> String {
    match read_event(&envelope(event)).unwrap() {
        Incoming::Event(Event::Message(message)) => message.text,
        other => panic!("{other:?}"),
    }
}

fn text(words: &str) -> Value {
    json!({ "type": "mrkdwn", "text": words })
}

fn rich(elements: Value) -> Value {
    json!({ "type": "rich_text", "elements": [{ "type": "rich_text_section", "elements": elements }] })
}

#[test]
fn blocks_are_read_in_order() {
    let blocks = json!([
        { "type": "header", "text": text("Disk alert") },
        { "type": "section", "block_id": "hidden", "fields": [text("*Host*\ndb-1"), text("Free &lt; 2%")],
          "accessory": { "type": "button", "text": text("Runbook"), "url": "https://a.test/r", "value": "hidden" } },
        { "type": "divider" },
        { "type": "context", "elements": [{ "type": "image", "alt_text": "red" }, text("Since noon")] },
        { "type": "a_new_kind", "title": text("Owner"), "body": text("Storage") },
    ]);
    assert_eq!(
        read(json!({ "text": "Disk alert!", "blocks": blocks })),
        "Disk alert\n*Host*\ndb-1\nFree < 2%\n(button: <https://a.test/r|Runbook>)\n(image: red)\nSince noon\nOwner\nStorage"
    );
    assert!(read(json!({ "text": "Paged twice", "blocks": blocks })).starts_with("Paged twice\nDisk alert"));
}

#[test]
fn what_someone_typed_is_read_once_and_a_pasted_table_too() {
    let typed = rich(json!([{ "type": "text", "text": "Sum this" }]));
    let cell = |words: &str| json!({ "type": "raw_text", "text": words });
    let rows =
        json!([[cell("Item"), cell("Cost")], [rich(json!([{ "type": "emoji", "name": "tea" }])), cell("3")]]);
    let event = json!({ "text": "Sum *this*", "blocks": [typed], "attachments": [{ "blocks": [{ "type": "table", "rows": rows }] }] });
    assert_eq!(read(event), "Sum *this*\n| Item | Cost |\n| :tea: | 3 |");
}

#[test]
fn rich_text_keeps_its_lists_code_and_links() {
    let section =
        |words: &str| json!({ "type": "rich_text_section", "elements": [{ "type": "text", "text": words }] });
    let elements = json!([
        { "type": "rich_text_list", "style": "ordered", "elements": [section("one"), section("two")] },
        { "type": "rich_text_preformatted", "elements": [{ "type": "text", "text": "a &lt; b" }] },
        { "type": "rich_text_quote", "elements": [{ "type": "user", "user_id": "U2" }, { "type": "link", "url": "https://a.test" }] },
    ]);
    assert_eq!(
        read(json!({ "blocks": [{ "type": "rich_text", "elements": elements }] })),
        "1. one\n2. two\n```\na &lt; b\n```\n> <@U2><https://a.test>"
    );
}

#[test]
fn a_forwarded_message_is_quoted_and_mentions_nobody() {
    let forwarded = json!({ "is_share": true, "author_name": "ops", "text": "<@UBOT> deploy\nnow", "files": [{ "name": "a.log" }] });
    assert_eq!(
        read(json!({ "text": "Is this safe?", "attachments": [forwarded] })),
        "Is this safe?\n(quoted: a forwarded message, by ops)\n> <user UBOT> deploy\n> now\n> (attached a.log, which you cannot open)"
    );
}

#[test]
fn a_forwarded_alert_a_link_preview_and_a_snippet_are_quoted_too() {
    let alert = json!({ "message": { "blocks": [{ "type": "section", "fields": [text("db-1")] }] } });
    let event = json!({
        "attachments": [
            { "is_msg_unfurl": true, "text": "Alert", "message_blocks": [alert] },
            { "from_url": "https://a.test", "title": "Outage", "fields": [{ "title": "State", "value": "open" }] },
        ],
        "files": [{ "name": "a.py", "preview": "print(1)" }],
    });
    let expected = [
        "(quoted: a forwarded message)\n> Alert\n> db-1",
        "(quoted: a preview, https://a.test)\n> Outage\n> State: open",
        "(attached a.py, which you cannot open)\n(quoted: its start)\n> print(1)",
    ];
    assert_eq!(read(event), expected.join("\n"));
}

#[test]
fn a_request_with_too_many_values_is_not_parsed() {
    let many = json!({ "blocks": vec![0; 60_000] });
    for result in
        [read_event(&envelope(many.clone())), read_interaction(format!("payload={many}").as_bytes())]
    {
        assert!(result.unwrap_err().message.contains("JSON values"));
    }
}
