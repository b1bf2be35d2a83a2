//! A shop with a tool that panics, and orders that wait for two signals.

use everturn::prelude::*;
use worker::{Context, Env, Request, Response, event};

const PAID: Signal<u32> = Signal::new("paid");
const SHIPPED: Signal<String> = Signal::new("shipped");

/// Order an item.
#[derive(Deserialize, JsonSchema)]
struct Purchase {
    item: String,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Placed(String),
    Paying(String),
    Shipping(String, u32),
}

impl Task for Order {
    const NAME: &str = "shop.order";
    type Output = String;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        Ok(match self {
            Self::Placed(item) => Next::wait(&PAID, Self::Paying(item)),
            Self::Paying(item) => {
                Next::wait(&SHIPPED, Self::Shipping(item, cx.signal(&PAID)?.unwrap_or_default()))
            }
            Self::Shipping(item, dollars) => {
                let carrier = cx.signal(&SHIPPED)?.unwrap_or_default();
                Next::done(format!("v1: {item} for {dollars} dollars by {carrier}"))
            }
        })
    }
}

/// Crash.
#[derive(Deserialize, JsonSchema)]
struct Crash {}

async fn crash(_: Cx, _: Crash) -> Result<String> {
    panic!("the tool has a bug")
}

fn shop() -> Extension {
    let order = async |_: Cx, purchase: Purchase| Ok(ToolOutput::task(Order::Placed(purchase.item)));
    Extension::new("shop")
        .tool(Tool::new("order", order))
        .tool(Tool::new("crash", crash))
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
