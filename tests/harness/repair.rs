//! Whatever is in a history, the request built from it is valid. The simulator's model refuses any other.

use everturn::storage::Write;
use serde_json::Value;

use crate::support::*;

fn pick(random: &mut fastrand::Rng, choices: &[Value]) -> Value {
    random.choice(choices).unwrap().clone()
}

fn call_id(random: &mut fastrand::Rng) -> Value {
    pick(random, &[json!("a"), json!("b"), json!(""), json!("a|b"), json!("call_n1"), json!("é".repeat(50))])
}

fn block(random: &mut fastrand::Rng, model: &str) -> Value {
    let replay = pick(random, &[Value::Null, json!({ "signed_by": model })]);
    let text = pick(random, &[json!(""), json!(" \n"), json!("words")]);
    let name = pick(random, &[json!("lookup"), json!(""), json!("not a name"), json!("n".repeat(99))]);
    let image = |data: Value| json!({ "type": "image", "media_type": "image/png", "data": data });
    match random.u8(0..8) {
        0..3 => json!({ "type": "text", "text": text, "replay": replay }),
        3 => json!({ "type": "thinking", "text": text, "replay": replay }),
        4 => image(json!(png(10))["data"].clone()),
        _ => {
            json!({ "type": "tool_call", "id": call_id(random), "name": name, "arguments": {}, "replay": replay })
        }
    }
}

fn entry(random: &mut fastrand::Rng, seq: u64) -> Vec<u8> {
    let kinds = "user user assistant assistant assistant tool_result tool_result system compaction reset rewind error x.y";
    let kind = random.choice(kinds.split(' ').collect::<Vec<_>>()).unwrap();
    let model = random.choice(["model", "other"]).unwrap();
    let content: Vec<_> = (0..random.u8(0..5)).map(|_| block(random, model)).collect();
    let prompt = json!({ "sections": [{ "name": "s", "text": random.u8(0..2).to_string() }], "tools": [] });
    let bound = |random: &mut fastrand::Rng| {
        let near = random.u64(0..seq + 3);
        pick(random, &[Value::Null, json!(near), json!(near), json!(u64::MAX)])
    };
    let entry = json!({
        "seq": seq, "kind": kind, "at": 0, "content": content,
        "model": format!("sim:{model}"),
        "aborted": random.u8(0..4) == 0, "stopped": random.u8(0..4) == 0,
        "omitted": { "reasoning": random.u8(0..9) == 0, "images": random.u8(0..9) == 0 },
        "call_id": call_id(random),
        "prompt": pick(random, &[Value::Null, prompt]),
        "to": bound(random), "keep_from": bound(random),
    });
    let mut bytes = entry.to_string().into_bytes();
    if random.u8(0..20) == 0 {
        bytes.truncate(random.usize(..bytes.len()));
    }
    bytes
}

#[test]
fn any_damaged_history_gives_valid_requests() {
    for seed in 0..seeds(150) {
        println!("history {seed}");
        sim::run(async |world: World| {
            let random = &mut fastrand::Rng::with_seed(seed);
            let chat = shopper(&world);
            chat.commit(|_| Ok(())).await.unwrap();
            let length = random.u64(1..25);
            chat.tamper(
                (1..=length).map(|seq| Write::Append { log: 0, seq, value: entry(random, seq) }).collect(),
            );

            let fork = chat.fork("fork", Some(random.u64(0..=length)), Settings::default()).await.unwrap();
            for chat in [&chat, &fork] {
                assert_eq!(text(&chat.ask("hello").await), "Re: hello");
                let regenerate =
                    Input { rewind_to: Some(random.u64(0..=chat.view().last_seq)), ..Input::default() };
                assert_eq!(answer_to(chat, regenerate).await.reason, None);
                chat.call(async |chat| chat.compact(None).await).await.unwrap();
                world.sleep(MINUTE).await;
                assert_eq!(text(&chat.ask("call lookup").await), "lookup 0");
            }
        });
    }
}
