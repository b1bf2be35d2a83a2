//! Connects the Slack bot to the Worker's routes and to the conversations' objects.

mod settings;

use everturn::{Conversation, Error, ErrorCode};
use everturn_channels::slack::{self, Incoming, Signature};
use everturn_channels::{Bot, Link};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::json;
use worker::{Env, Request, Response};

pub use self::settings::Settings;
use crate::access::Caller;
use crate::input::{MIB, read_body};
use crate::operation::Operation;
use crate::reply::{self, Refusal, Reply};
use crate::{config, platform, stub};

pub enum Route {
    Events,
    Interactions,
}

impl Route {
    pub fn of(target: &str) -> Option<Self> {
        match target.split('?').next()?.trim_end_matches('/') {
            "slack/events" => Some(Self::Events),
            "slack/interactions" => Some(Self::Interactions),
            _ => None,
        }
    }
}

/// Answers Slack, once what it sent is stored.
pub async fn receive(route: Route, request: &Request, env: &Env) -> Reply {
    if request.inner().method() != "POST" {
        return Err(Refusal::wrong_method("POST".to_owned()));
    }
    let unauthorized = |message: &str| Refusal::new(401, "unauthorized", message);
    let header = |name| request.headers().get(name).ok().flatten();
    let signature = Signature::from_headers(header, platform::now());
    let signature = signature.map_err(|error| unauthorized(&error.message))?;
    let settings: Settings = config::section(env, "slack")?
        .ok_or_else(|| unauthorized("this Worker has no `slack` in its configuration"))?;
    let received = read_body(request, MIB).await?;
    let body = &received.bytes;
    signature.verify(&settings.signing_secret, body).map_err(|error| unauthorized(&error.message))?;
    let incoming = match route {
        Route::Events => slack::read_event(body)?,
        Route::Interactions => slack::read_interaction(body)?,
    };
    match incoming {
        Incoming::Challenge(challenge) => return reply::json(200, &json!({ "challenge": challenge })),
        Incoming::Event(event) => settings.into_bot(env).map_err(Refusal::bad_config)?.accept(event).await?,
        Incoming::Other => {}
    }
    reply::empty(200)
}

/// The object's side of [`Objects`].
pub async fn serve(bot: Option<&Bot>, id: &str, conversation: &Conversation, message: &[u8]) -> Reply {
    // Old and new configurations overlap for some minutes after a deploy.
    let bot = bot.ok_or_else(|| Error::new(ErrorCode::Unavailable, "Slack is not configured here yet"))?;
    Ok(Response::from_bytes(bot.serve(id, conversation, message).await)?)
}

struct Objects(Env);

impl Link for Objects {
    fn call(&self, conversation: String, message: Vec<u8>) -> LocalBoxFuture<'_, everturn::Result<Vec<u8>>> {
        async move {
            let response = Operation::Slack.send(&self.0, &Caller::Owner, &conversation, &message).await;
            stub::read(response.map_err(Error::failed)?).await.map_err(Error::failed)
        }
        .boxed_local()
    }
}
