//! A reviewer sub-agent, with a model, instructions and a cap of its own, and no tools.
//!
//! `cargo run --example reviewer`. It runs in the simulator, with scripted models.

use everturn::prelude::*;
use everturn::sim::{self, Response, World};
use everturn_extensions::subagent::{self, Agent};
use serde_json::json;

fn reviewer() -> Agent {
    let settings = Settings {
        model: Some("sim:careful".into()),
        instructions: Some("List the faults. Do not fix them.".into()),
        tools: Some(Vec::new()),
        max_cost_usd: Some(0.50),
        ..Settings::default()
    };
    Agent { description: "Finds faults in a draft".into(), settings }
}

fn main() {
    sim::run(async |world: World| {
        world.install(subagent::extension([("reviewer".into(), reviewer())].into()));
        world.script(|asked| match (asked.model.as_str(), asked.results().first()) {
            ("careful", _) => Response::text("The date is missing."),
            (_, None) => Response::call(
                "subagent",
                &json!({ "agent": "reviewer", "task": "Review: Come to my party!" }),
            ),
            (_, Some(review)) => Response::text(format!("The reviewer says: {review}")),
        });
        let chat = world.client("chat");

        let answer = chat.ask("Write an invitation, and have it checked").await;

        println!("{:?}", answer.text);
        assert_eq!(answer.text.as_deref(), Some("The reviewer says: The date is missing."));
        assert!(chat.view().usage_by_model.contains_key("sim:careful"));
    });
}
