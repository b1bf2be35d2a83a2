//! `everturn chat` and `everturn resume`.

mod actions;
mod editor;
mod follow;
mod interactive;
mod piped;
mod screen;
mod transcript;

use std::io::{self, IsTerminal};

use anyhow::Result;
use serde::Deserialize;

use crate::Session;
use crate::exit::Exit;
use crate::refusal::Refusal;
use crate::server::conversation;
use crate::settings::{Settings, new_id};
use crate::wire::View;

#[derive(clap::Args)]
pub struct Options {
    /// The conversation, which is created if need be [default: a new one]
    id: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct ResumeOptions {
    /// The conversation
    id: Option<String>,
    /// The conversation that was active last
    #[arg(long)]
    last: bool,
}

pub fn run(session: &Session, options: Options) -> Result<()> {
    let id = options.id.map_or_else(|| new_id(&session.server), Ok)?;
    options.settings.apply(&session.server, &id)?;
    let exists = match session.server.get::<View>(&conversation(&id, "")) {
        Err(error) if error.downcast_ref().is_some_and(|refusal: &Refusal| refusal.status == 404) => false,
        view => view.map(|_| true)?,
    };
    talk(session, id, exists)
}

pub fn resume(session: &Session, options: ResumeOptions) -> Result<()> {
    #[derive(Deserialize)]
    struct Listing {
        conversations: Vec<View>,
    }
    let id = match options.id {
        Some(id) => id,
        None => {
            let last = session.server.get::<Listing>("/v1/conversations?limit=1")?.conversations.pop();
            last.ok_or_else(|| Exit::NotFound.because("there is no conversation yet"))?.id
        }
    };
    session.server.get::<View>(&conversation(&id, ""))?;
    talk(session, id, true)
}

fn talk(session: &Session, id: String, exists: bool) -> Result<()> {
    let (sender, happenings) = follow::channel();
    let chat = actions::Chat::new(session.server.clone(), id, exists, sender.clone());
    let is_dumb = std::env::var("TERM").is_ok_and(|term| term == "dumb");
    if io::stdin().is_terminal() && io::stdout().is_terminal() && !session.json && !is_dumb {
        interactive::run(chat, sender, &happenings)
    } else {
        piped::run(chat, &happenings, session.json)
    }
}
