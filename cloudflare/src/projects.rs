//! Projects on Workers. Each one's memory is in a shared object of its own.

use std::rc::Rc;

use everturn::{Extension, limits};
use everturn_extensions::memory::{self, Contents, Courier, Options, Request};
use futures::FutureExt;
use serde_json::{Value, json};
use worker::Env;

use crate::access::SEPARATOR;
use crate::reply::{self, Refusal, Reply};
use crate::shared::{Message, budget_object};
use crate::{json, stub};

pub fn extension(options: Options, conversation: &str, env: &Env) -> Extension {
    let env = env.clone();
    let courier: Courier = Rc::new(move |project, request| {
        let env = env.clone();
        async move { ask(&env, &project, &request).await.map_err(Refusal::into_error) }.boxed_local()
    });
    memory::extension(options, courier, conversation.contains(SEPARATOR))
}

/// The owner's routes.
pub async fn serve(env: &Env, project: &str, request: Request) -> Reply {
    let item = match &request {
        Request::RemoveNote(id) | Request::RemoveSummary(id) => id,
        _ => project,
    };
    if [project, item].iter().any(|name| name.len() > limits::NAME || name.contains(char::is_control)) {
        return Err(Refusal::invalid(format!("a name is one line of at most {} bytes", limits::NAME)));
    }
    let answer = ask(env, project, &request).await?;
    if !matches!(request, Request::Contents) {
        return reply::empty(204);
    }
    let Contents { notes, summaries, .. } = json::parse(&answer)?;
    let today: Value = Message::Spent.ask(env, &budget_object(&format!("project:{project}")), &[]).await?;
    reply::json(200, &json!({ "project": project, "today": today, "notes": notes, "summaries": summaries }))
}

/// The request holds what people said, so it goes in the body: URLs are logged.
async fn ask(env: &Env, project: &str, request: &Request) -> Reply<Vec<u8>> {
    let body = serde_json::to_vec(request).map_err(everturn::Error::from)?;
    stub::read(Message::Memory.send(env, &format!("project/{project}"), &body).await?).await
}
