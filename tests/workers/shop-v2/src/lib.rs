//! The shop's next release. An order is now a struct, and counts cents.

use everturn::prelude::*;
use worker::{Context, Env, Request, Response, event};

const PAID: Signal<u32> = Signal::new("paid");
const SHIPPED: Signal<String> = Signal::new("shipped");

#[derive(Serialize, Deserialize)]
struct Order {
    item: String,
    phase: Phase,
}

#[derive(Serialize, Deserialize)]
enum Phase {
    Placed,
    Paying,
    Shipping { cents: u64 },
}

#[derive(Deserialize)]
enum OrderV1 {
    Placed(String),
    Paying(String),
    Shipping(String, u32),
}

fn shipping(dollars: u32) -> Phase {
    Phase::Shipping { cents: u64::from(dollars) * 100 }
}

impl Task for Order {
    const NAME: &str = "shop.order";
    const VERSION: u32 = 2;
    type Output = String;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        Ok(match self.phase {
            Phase::Placed => Next::wait(&PAID, Self { phase: Phase::Paying, ..self }),
            Phase::Paying => {
                Next::wait(&SHIPPED, Self { phase: shipping(cx.signal(&PAID)?.unwrap_or_default()), ..self })
            }
            Phase::Shipping { cents } => {
                let carrier = cx.signal(&SHIPPED)?.unwrap_or_default();
                Next::done(format!("v2: {} for {cents} cents by {carrier}", self.item))
            }
        })
    }

    fn migrate(_version: u32, state: serde_json::Value) -> Result<Self> {
        let (item, phase) = match serde_json::from_value(state)? {
            OrderV1::Placed(item) => (item, Phase::Placed),
            OrderV1::Paying(item) => (item, Phase::Paying),
            OrderV1::Shipping(item, dollars) => (item, shipping(dollars)),
        };
        Ok(Self { item, phase })
    }
}

/// Order an item.
#[derive(Deserialize, JsonSchema)]
struct Purchase {
    item: String,
}

/// Crash.
#[derive(Deserialize, JsonSchema)]
struct Crash {}

async fn crash(_: Cx, _: Crash) -> Result<String> {
    panic!("the tool has a bug")
}

fn shop() -> Extension {
    let order = async |_: Cx, Purchase { item }| Ok(ToolOutput::task(Order { item, phase: Phase::Placed }));
    Extension::new("shop")
        .tool(Tool::new("order", order))
        .tool(Tool::new("crash_again", crash).replay_safe())
        .task::<Order>()
        .signal(&PAID)
        .signal(&SHIPPED)
}

everturn_cloudflare::export_objects!(|config, _env| Ok(config.extension(shop())));

#[event(fetch)]
async fn fetch(request: Request, env: Env, _context: Context) -> worker::Result<Response> {
    everturn_cloudflare::serve(request, &env).await
}
