//! A typed tool that changes a document.
//!
//! `cargo run --example custom_tool`. It runs in the simulator, whose model does as it is told.

use everturn::prelude::*;
use everturn::sim::{self, World};

#[derive(Debug, Default, Serialize, Deserialize)]
struct Basket {
    items: Vec<String>,
}

impl Document for Basket {
    const NAME: &str = "shop.basket";
}

/// Put an item in the basket.
#[derive(Deserialize, JsonSchema)]
struct Add {
    /// As it is named in the catalogue.
    item: String,
}

async fn add(cx: Cx, Add { item }: Add) -> Result<String> {
    let answer = format!("Added {item}.");
    // Stored together with the result, so running this twice cannot add the item twice.
    cx.on_commit(|tx| tx.update(|basket: &mut Basket| basket.items.push(item)));
    Ok(answer)
}

fn main() {
    sim::run(async |world: World| {
        world.install(Extension::new("shop").tool(Tool::new("add", add).replay_safe()));
        let chat = world.client("chat");

        let answer = chat.ask(r#"call add {"item": "tea"}"#).await;

        println!("{:?}", answer.text);
        assert_eq!(chat.look().document::<Basket>().map(|basket| basket.items), Ok(vec!["tea".into()]));
    });
}
