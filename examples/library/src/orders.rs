//! Tools and a task that use the Worker's D1 database and R2 bucket.

use everturn::prelude::*;
use everturn_cloudflare::WorkerEnv;

pub fn extension() -> Extension {
    Extension::new("orders")
        .tool(Tool::new("list_orders", async |cx: Cx, _: ListOrders| orders(&cx).await).read_only())
        .tool(Tool::new("send_invoice", send_invoice).replay_safe())
        .task::<Invoice>()
}

/// List the customer's orders.
#[derive(Deserialize, JsonSchema)]
struct ListOrders {}

#[derive(Serialize, Deserialize)]
struct Order {
    id: u32,
    item: String,
    invoice: Option<String>,
}

/// The customer is the verified user, so the model cannot ask for another's orders.
async fn orders(cx: &Cx) -> Result<Vec<Order>> {
    let customer = cx.user().ok_or_else(|| Error::invalid("no customer is signed in"))?;
    let query = cx.env()?.d1("DB")?.prepare("SELECT id, item, invoice FROM orders WHERE customer = ?");
    Ok(query.bind(&[customer.into()])?.all().await?.results()?)
}

/// Write an order's invoice, now or later.
#[derive(Deserialize, JsonSchema)]
struct SendInvoice {
    order: u32,
    #[serde(default)]
    in_seconds: u32,
}

async fn send_invoice(cx: Cx, SendInvoice { order, in_seconds }: SendInvoice) -> Result<&'static str> {
    let order = orders(&cx).await?.into_iter().find(|own| own.id == order);
    let order = order.ok_or_else(|| Error::invalid("the customer has no such order"))?;
    let (name, due) = (format!("invoice {}", order.id), cx.now() + u64::from(in_seconds) * 1000);
    cx.on_commit(move |tx| tx.spawn_background(&name, Invoice { order, due }).map(drop));
    Ok("The invoice is on its way.")
}

/// Sleeps until it is due. An alarm then wakes the conversation, with no request.
#[derive(Serialize, Deserialize)]
struct Invoice {
    order: Order,
    due: u64,
}

impl Task for Invoice {
    const NAME: &str = "orders.invoice";
    type Output = ();

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        if cx.now() < self.due {
            return Ok(Next::sleep_until(self.due, self));
        }
        // Both writes may be made twice, so neither needs a step.
        let (env, key) = (cx.env()?, format!("{}.txt", self.order.id));
        env.bucket("INVOICES")?.put(&key, format!("Invoice for {}", self.order.item)).execute().await?;
        let update = env.d1("DB")?.prepare("UPDATE orders SET invoice = ? WHERE id = ?");
        update.bind(&[key.into(), self.order.id.into()])?.run().await?;
        Ok(Next::done(()))
    }
}
