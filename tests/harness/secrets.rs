use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use everturn::prelude::*;
use everturn::sim::{self, World};
use everturn::storage::{SEQ_END, Scan, Storage};
use everturn::{Question, Secrets};
use serde_json::json;

const SECRET: &str = "zebra+/\"quag\\ga %é&\n7";

fn masked(text: &str) -> String {
    Secrets::new([SECRET]).mask(text).into_owned()
}

#[test]
fn each_way_of_escaping_is_masked() {
    let forms = [
        SECRET,
        r#"zebra+/\"quag\\ga %é&\n7"#,
        r#"zebra\u002B\/\u0022quag\\ga %\u00e9\u0026\n7"#,
        r#"zebra+/\\\"quag\\\\ga %é&\\n7"#,
        "zebra%2B%2F%22quag%5Cga%20%25%C3%A9%26%0A7",
        "zebra%2b/%22quag%5cga+%25%c3%a9%26%0a7",
        "zebra%252B%252F%2522quag%255Cga%2520%2525%25C3%25A9%2526%250A7",
        "zebra&#43;&#x2F;&quot;quag\\ga %é&amp;\r\n7",
    ];
    for form in forms {
        assert_eq!(masked(&format!("é zebra {form}{form}.")), "é zebra [secret][secret].");
    }
    let nested = (0..6).fold(SECRET.to_owned(), |text, _| json!(text).to_string());
    assert_eq!(masked(&nested).trim_matches(['"', '\\']), "[secret]");
    assert_eq!(masked("zebra+/\"quag"), "zebra+/\"quag");
}

#[test]
fn base64_is_masked_at_every_offset() {
    for user in ["a:", "ab:", "abc:"] {
        for engine in [STANDARD, URL_SAFE] {
            let text = masked(&engine.encode(format!("{user}{SECRET}")));
            assert!(text.contains("[secret]") && text.len() <= "[secret]".len() + 10, "{text}");
        }
    }
}

#[test]
fn overlapping_secrets_leave_no_part() {
    let secrets = Secrets::new(["abcdefgh", "efghijkl", "abcdefghXY", ""]);
    assert_eq!(secrets.mask("abcdefghijkl abcdefghXY abcdefg"), "[secret] [secret] abcdefg");
    let many = Secrets::new((0..100).map(|number| format!("key-{number:03}-value")));
    assert!((0..100).all(|number| many.mask(&format!("key-{number:03}-value")) == "[secret]"));
}

/// Does something.
#[derive(Deserialize, JsonSchema)]
struct Split {
    #[serde(default)]
    size: usize,
}

fn deploy(world: &World, extension: Extension) {
    let mut config = Config::default().extension(extension);
    config.secrets.push(SECRET.into());
    world.deploy(config);
}

#[test]
fn running_output_is_masked_wherever_it_is_split() {
    sim::run(async |world: World| {
        let print = async |cx: Cx, Split { size }| {
            let text: Vec<char> = format!("a zebra, {SECRET}, {} and z", json!(SECRET)).chars().collect();
            text.chunks(size).for_each(|piece| cx.progress(&String::from_iter(piece)));
            Ok(())
        };
        deploy(&world, Extension::new("shell").tool(Tool::new("print", print)));
        for size in 1..40 {
            let chat = world.client(&format!("chat{size}"));
            chat.ask(&format!("call print {{\"size\": {size}}}")).await;
            let events = chat.events().into_iter().filter(|event| event["type"] == "tool_output");
            let shown: String = events.map(|event| event["text"].as_str().unwrap().to_owned()).collect();
            let shown = ["zeb[", "ze[", "z["].iter().fold(shown, |shown, start| shown.replace(start, "["));
            assert_eq!(shown, "a zebra, [secret], \"[secret]\" and z", "{size}");
        }
    });
}

#[derive(Default, Serialize, Deserialize)]
struct Page(String);

impl Document for Page {
    const NAME: &str = "page";
}

#[derive(Serialize, Deserialize)]
struct Fetch(bool);

impl Task for Fetch {
    const NAME: &str = "leaky.fetch";
    type Output = Vec<String>;

    async fn run(self, _: Cx) -> Result<Next<Self>> {
        if self.0 { Ok(Next::done(vec![SECRET.into()])) } else { Err(Error::failed(SECRET)) }
    }
}

async fn spread(cx: Cx, _: Split) -> Result<String> {
    cx.progress(SECRET);
    let question =
        Question { model: cx.settings()?.model.clone().unwrap(), text: SECRET.into(), ..Question::default() };
    cx.consult(question).await?;
    cx.on_commit(|tx| {
        tx.update(|page: &mut Page| page.0 = SECRET.into())?;
        tx.record("leaky.seen", &json!({ SECRET: [SECRET] }))?;
        tx.set_file("page.txt", Some(format!("<{SECRET}>").into()), SECRET)?;
        tx.submit(Input { append_only: true, ..Input::text(SECRET) }).map(drop)
    });
    Ok(SECRET.into())
}

#[test]
fn nothing_that_a_tool_puts_out_holds_a_secret() {
    sim::check(async |world: World| {
        let leaky = Extension::new("leaky")
            .section("key", async |_| Ok(SECRET.into()))
            .tool(Tool::new("spread", spread).replay_safe())
            .tool(Tool::new("hand_over", async |_, split: Split| Ok(ToolOutput::task(Fetch(split.size > 0)))))
            .task::<Fetch>();
        deploy(&world, leaky);
        let chat = world.client("chat");
        chat.ask("call spread\ncall hand_over\ncall hand_over {\"size\": 1}").await;

        let entries = chat.storage().entries(0, 0..SEQ_END, Scan::ALL).unwrap().into_iter().map(|it| it.1);
        let records = chat.storage().records(""..&char::MAX.to_string(), Scan::ALL).unwrap();
        let stored = entries.chain(records.into_iter().map(|it| it.1)).collect::<Vec<_>>().concat();
        let seen = format!("{} {:?} {:?}", String::from_utf8_lossy(&stored), chat.events(), world.asked());
        assert!(!seen.contains("quag"), "{seen}");
        if world.is_calm() {
            assert_eq!(chat.view().documents["page"], "[secret]");
            assert!(seen.contains("<[secret]>"));
        }
    });
}

#[test]
fn a_document_that_masking_would_break_is_not_written() {
    #[derive(Default, Serialize, Deserialize)]
    enum Stage {
        #[default]
        Test,
        Production,
    }
    impl Document for Stage {
        const NAME: &str = "stage";
    }
    sim::run(async |world: World| {
        let mut config = Config::default();
        config.secrets.push("Production".into());
        world.deploy(config);
        let written = world.client("chat").commit(|tx| tx.update(|stage| *stage = Stage::Production)).await;
        assert!(written.unwrap_err().message.contains("secret"));
    });
}
