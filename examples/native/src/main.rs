//! The same core with no Cloudflare: one conversation in a JSONL file, on Tokio.
//!
//! `cargo run -p everturn-example-native -- FILE [MESSAGE]`. Kill it in mid-answer and run it with no message,
//! and it finishes. With `MODEL_URL` and `MODEL` set it uses that chat completions server, not the demo model.

mod host;

use std::rc::Rc;
use std::time::Duration;

use everturn::{Config, Conversation, Error, Host, Input, Result, Wake};
use everturn_providers::{Api, Client, Demo, Endpoint};

use crate::host::Terminal;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let file = arguments.next().ok_or_else(|| Error::invalid("usage: FILE [MESSAGE]"))?;
    let host = Rc::new(Terminal::new()?);
    let config = Config::default().extension(everturn_extensions::time::extension());
    let config = match (std::env::var("MODEL_URL"), std::env::var("MODEL")) {
        (Ok(url), Ok(model)) => {
            let client = Client::new("local", Endpoint::new(Api::OpenaiChat, url), host.http());
            config.provider("local", client).model(format!("local:{model}"))
        }
        _ => config.provider("demo", Demo::new(Rc::new(host::sleep))).model("demo:scripted"),
    };
    let conversation = Conversation::open("chat", everturn_jsonl::open(file)?, host.clone(), config);

    if let Some(message) = arguments.next() {
        conversation.submit(Input::text(message)).await?;
    }
    loop {
        match conversation.wake() {
            Wake::Now => conversation.drive().await,
            Wake::At(at) => host.sleep(Duration::from_millis(at.saturating_sub(host.now()))).await,
            Wake::Never => return Ok(()),
        }
    }
}
