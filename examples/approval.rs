//! A hook that has a person approve large refunds, however long they take to answer.
//!
//! `cargo run --example approval`. It runs in the simulator, whose model does as it is told.

use everturn::prelude::*;
use everturn::sim::{self, World};
use everturn::{Answer, Call, Wake};

/// Refund the customer.
#[derive(Deserialize, JsonSchema)]
struct Refund {
    dollars: u32,
}

async fn guard(_: Cx, call: Call) -> Result<Verdict> {
    let dollars = call.arguments.get("dollars").and_then(|dollars| dollars.as_u64());
    Ok(if call.name == "refund" && dollars > Some(100) { Verdict::Ask } else { Verdict::Allow })
}

fn main() {
    sim::run(async |world: World| {
        let refund =
            Tool::new("refund", async |_, refund: Refund| Ok(format!("Refunded ${}.", refund.dollars)));
        world.install(Extension::new("shop").tool(refund).before_tool(guard));
        let chat = world.client("chat");

        let small = chat.ask(r#"call refund {"dollars": 20}"#).await;
        assert_eq!(small.text.as_deref(), Some("Refunded $20."));

        let large = chat.send(r#"call refund {"dollars": 500}"#).await;
        world.until(|| !chat.view().approvals.is_empty()).await;
        // Nothing runs meanwhile. The only wake-up is the day that the request lapses.
        chat.crash();
        world.sleep(Duration::from_secs(2 * 24 * 3600)).await;

        for approval in chat.view().approvals {
            assert_eq!(Some(chat.wake()), approval.expires_at.map(Wake::At));
            println!("Approving {} {}", approval.tool, serde_json::json!(approval.arguments));
            let yes = Answer { approved: true, ..Answer::default() };
            assert_eq!(chat.call(async |chat| chat.decide(approval.id, &yes).await).await, Ok(()));
        }
        assert_eq!(chat.settled(&large).await.text.as_deref(), Some("Refunded $500."));
    });
}
