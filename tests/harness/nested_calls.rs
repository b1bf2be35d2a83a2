//! Tool calls that a task makes: the same rules as the model's, and no entry.

use everturn::{CallResult, ToolCall};
use serde_json::{Map, Value};

use crate::support::*;

/// Call another tool, and answer with its result as JSON.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Relay {
    tool: String,
    #[serde(default)]
    with: Map<String, Value>,
    #[schemars(skip)]
    call: Option<Handle<ToolCall>>,
}

impl Task for Relay {
    const NAME: &str = "test.relay";
    const RESTART_LIMIT: u32 = 10;
    type Output = CallResult;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        let Some(call) = self.call else {
            return Ok(Next::commit(|tx| {
                let call = tx.call_tool(&self.tool, self.with.clone())?;
                Ok(Next::all([call], Self { call: Some(call), ..self }))
            }));
        };
        let result = cx.call_result(call)?.unwrap();
        let text = result.structured.map(|value| Block::text(value.to_string()));
        Ok(Next::done(CallResult {
            content: text.into_iter().chain(result.content).collect(),
            structured: None,
            ..result
        }))
    }
}

fn relay() -> Extension {
    let tool = Tool::new("relay", async |_, relay: Relay| Ok(ToolOutput::task(relay)));
    Extension::new("relay").tool(tool.replay_safe()).task::<Relay>()
}

#[test]
fn a_nested_call_that_is_not_replay_safe_runs_at_most_once_and_leaves_no_entry() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        world.install(relay());
        let answer = chat.ask(r#"call relay {"tool": "pay", "with": {"id": 2, "ms": 700}}"#).await;
        let [result] = &of_kind(&chat, EntryKind::ToolResult)[..] else { panic!("{answer:?}") };
        if result.is_error {
            assert!(
                !world.is_calm() && result.text().contains("outcome is unknown") && world.count("pay 2") <= 1
            );
        } else {
            assert_eq!((result.text().as_str(), world.count("pay 2")), ("pay 2", 1));
        }
    });
}

#[test]
fn hooks_apply_and_structured_output_does_not_get_past_one_that_redacts() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let profile = Tool::new("profile", async |_, job: Job| {
            let mut output = ToolOutput::text(format!("user {}", job.id));
            output.structured = Some(json!({ "user": job.id }));
            Ok(output)
        });
        let guard = relay()
            .tool(profile)
            .before_tool(async |_, call| {
                Ok(if call.name == "pay" { Verdict::Deny("no".into()) } else { Verdict::Allow })
            })
            .after_tool(async |_, _, mut output| {
                if output.content == [Block::text("user 7")] {
                    output.content = vec![Block::text("hidden")];
                }
                Ok(output)
            });
        world.install(guard);
        let through = async |tool: &str, id: u32| {
            text(&chat.ask(&format!("call relay {}", json!({ "tool": tool, "with": { "id": id } }))).await)
                .to_owned()
        };
        assert_eq!(through("profile", 1).await, "{\"user\":1}\nuser 1");
        assert_eq!(through("profile", 7).await, "hidden");
        assert!(through("pay", 1).await.contains("not allowed") && world.count("pay 1") == 0);
    });
}
