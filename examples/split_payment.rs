//! A payment split over several cards. If one is declined, the rest are refunded.
//!
//! `cargo run --example split_payment`. The simulator crashes it around every commit, and each time the
//! bank must end up holding nothing.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use everturn::http::Request;
use everturn::prelude::*;
use everturn::sim::{self, World};

/// Pay for the order with these cards.
#[derive(Deserialize, JsonSchema)]
struct Pay {
    cards: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum Payment {
    Split(Vec<String>),
    Collect(Vec<Handle<Charge>>),
}

impl Task for Payment {
    const NAME: &str = "shop.payment";
    type Output = String;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        match self {
            Self::Split(cards) => Ok(Next::commit(|tx| {
                let charges: Vec<_> =
                    cards.into_iter().map(|card| tx.spawn(Charge { card })).collect::<Result<_>>()?;
                Ok(Next::fail_fast(charges.clone(), Self::Collect(charges)))
            })),
            Self::Collect(charges) => {
                for charge in charges {
                    cx.outcome(charge)?.transpose()?;
                }
                Ok(Next::done("Paid.".to_owned()))
            }
        }
    }

    /// Every charge has ended by now. One that was cut short may still have reached the bank, so all are refunded.
    async fn clean_up(self, cx: Cx, _: Error) -> Result<()> {
        let Self::Collect(charges) = self else { return Ok(()) };
        for charge in charges.iter().map(|charge| charge.id().to_string()) {
            cx.step(&charge, async |_| bank(&cx, "refund", &charge, "").await).await?;
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Charge {
    card: String,
}

impl Task for Charge {
    const NAME: &str = "shop.charge";
    type Output = ();

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        bank(&cx, "charge", &cx.task_id().to_string(), &self.card).await.map(Next::done)
    }
}

/// A charge is named by its task, so the bank makes or refunds it once however often it is asked.
async fn bank(cx: &Cx, action: &str, charge: &str, card: &str) -> Result<()> {
    let request =
        Request::post_json(format!("https://bank.example/{action}"), serde_json::to_vec(&(charge, card))?);
    if cx.http().send(request).await?.is_success() {
        Ok(())
    } else {
        Err(Error::failed("a card was declined"))
    }
}

fn main() {
    let report = sim::check(async |world: World| {
        // By charge: whether the bank holds its money.
        let held = Rc::new(RefCell::new(BTreeMap::new()));
        let books = Rc::clone(&held);
        world.serve(async move |request| {
            let (charge, card): (String, String) = serde_json::from_slice(&request.body)?;
            if card == "expired" {
                return Ok((402, String::new()));
            }
            *books.borrow_mut().entry(charge).or_insert(true) &= request.url.ends_with("/charge");
            Ok((200, String::new()))
        });
        let pay = Tool::new("pay", async |_, pay: Pay| Ok(ToolOutput::task(Payment::Split(pay.cards))));
        world.install(Extension::new("shop").tool(pay.replay_safe()).task::<Payment>().task::<Charge>());

        let answer = world.client("chat").ask(r#"call pay {"cards": ["blue", "gold", "expired"]}"#).await;

        assert_ne!(answer.text.as_deref(), Some("Paid."));
        assert!(held.borrow().values().all(|is_held| !is_held));
        assert!(!world.is_calm() || held.borrow().len() >= 2);
    });
    println!("The bank was left holding nothing in each of {} runs.", report.runs);
}
