//! A virtual model: a strong model plans, and a cheap one implements once there is a plan.
//!
//! `cargo run --example plan_and_implement`. It runs in the simulator, with scripted models.

use everturn::prelude::*;
use everturn::sim::{self, Response, World};
use serde_json::json;

/// Save the plan. Work starts once there is one.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Plan {
    steps: Vec<String>,
}

impl Document for Plan {
    const NAME: &str = "plan";
}

fn planning(planner: &'static str, implementer: &'static str) -> Extension {
    let save = async |cx: Cx, plan: Plan| {
        cx.on_commit(|tx| tx.update(|stored| *stored = plan));
        Ok("Saved. Now carry it out.")
    };
    Extension::new("planning").tool(Tool::new("save_plan", save).replay_safe()).virtual_model(
        "virtual:plan-then-implement",
        async move |cx, _| {
            Ok(if cx.document::<Plan>()?.steps.is_empty() { planner } else { implementer }.to_owned())
        },
    )
}

fn main() {
    sim::run(async |world: World| {
        world.deploy(
            Config::default()
                .model("virtual:plan-then-implement")
                .extension(planning("sim:strong", "sim:cheap")),
        );
        world.script(|asked| match asked.model.as_str() {
            "strong" => Response::call("save_plan", &json!({ "steps": ["Write the test", "Make it pass"] })),
            _ => Response::text("Both steps are done."),
        });
        let chat = world.client("chat");

        let answer = chat.ask("Fix the bug").await;

        let usage = chat.view().usage_by_model;
        usage.iter().for_each(|(model, usage)| println!("{model}: ${:.6}", usage.cost_usd));
        assert_eq!(answer.text.as_deref(), Some("Both steps are done."));
        assert_eq!(usage.keys().collect::<Vec<_>>(), ["sim:cheap", "sim:strong"]);
    });
}
