//! `POST /mcp`. Each reply travels on the request that asked for it, so equal JSON-RPC ids cannot cross.

use std::net::IpAddr;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use everturn::limits;
use everturn_mcp::server::{self, Call, Request as McpRequest, Responder};
use futures::channel::mpsc;
use futures::future::{Either, select};
use futures::stream::{self, LocalBoxStream};
use futures::{FutureExt, StreamExt};
use serde_json::Value;
use worker::{Env, Request};

use super::sessions::Sessions;
use crate::access::{Caller, Right};
use crate::input::{Received, read_json};
use crate::reply::{self, Refusal, Reply};
use crate::watch::server_sent_events;
use crate::{config, platform};

const PROGRESS_SECONDS: u8 = 10;
const PROBES: usize = 4;
const PROBE_PAUSE: Duration = Duration::from_millis(15);
const COMMENT: &str = ":\n\n";

pub async fn serve(request: &Request, env: &Env, caller: Caller) -> Reply {
    check_host(request, env)?;
    caller.require_right(Right::Read)?;
    let Received { bytes, permit } = read_json(request, 3 * limits::MESSAGE_TEXT).await?;
    let header = |name: &str| request.headers().get(name).ok().flatten();
    let received = server::receive(&header, &bytes);
    drop(bytes);
    let requests = match received {
        Ok(requests) if requests.is_empty() => return reply::empty(202),
        Ok(requests) => requests,
        Err(rejection) => return reply::json(rejection.status, &rejection.body),
    };
    let sessions = Sessions { env: env.clone(), caller, permit: permit.map(Rc::new) };
    let takes_events = header("accept").is_some_and(|accept| accept.contains("text/event-stream"));
    let requests = match <[_; 1]>::try_from(requests) {
        Ok([McpRequest::Answered(message)]) => return reply::json(200, &message),
        Ok([McpRequest::Call(call, responder)]) if !(takes_events && matches!(call, Call::Prompt(_))) => {
            return reply::json(200, &responder.finish(sessions.call(call, async {}).await));
        }
        Ok(prompt) => prompt.into(),
        Err(batch) => batch,
    };
    let events = requests.into_iter().map(|request| match request {
        McpRequest::Answered(message) => stream::iter([event(&message)]).boxed_local(),
        McpRequest::Call(call, responder) => with_progress(sessions.clone(), call, responder),
    });
    // The first comment sends the headers off.
    server_sent_events(stream::iter([COMMENT.to_owned()]).chain(stream::select_all(events)))
}

/// A client that asked for no progress gets comments, which keep proxies from closing the stream.
fn with_progress(sessions: Sessions, call: Call, responder: Responder) -> LocalBoxStream<'static, String> {
    let (sender, events) = mpsc::unbounded();
    let work = async move {
        let send = |text: String| _ = sender.unbounded_send(text);
        let ticks = async {
            for seconds in (u64::from(PROGRESS_SECONDS)..).step_by(PROGRESS_SECONDS.into()) {
                platform::sleep(Duration::from_secs(PROGRESS_SECONDS.into())).await;
                send(responder.progress(seconds).map_or_else(|| COMMENT.to_owned(), |note| event(&note)));
            }
        };
        // The runtime learns that a client has gone only when a write fails, and then ends this request.
        let probe = async {
            for _ in 0..PROBES {
                send(COMMENT.to_owned());
                platform::sleep(PROBE_PAUSE).await;
            }
        };
        if let Either::Left((result, _)) = select(pin!(sessions.call(call, probe)), pin!(ticks)).await {
            send(event(&responder.finish(result)));
        }
    };
    stream::select(events, work.into_stream().filter_map(async |()| None)).boxed_local()
}

fn event(message: &Value) -> String {
    format!("event: message\ndata: {message}\n\n")
}

/// A web page can reach a server on loopback under its own name, by DNS rebinding, and then looks like the
/// server's own page. A Worker cannot see where it listens, but Cloudflare always names a remote client.
fn check_host(request: &Request, env: &Env) -> Reply<()> {
    let is_loopback =
        |address: &str| address.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback());
    let (url, client) = (request.inner().url(), request.headers().get("cf-connecting-ip")?);
    let is_local = client.is_none_or(|client| is_loopback(&client));
    let Some(host) = url.strip_prefix("http://").and_then(|rest| rest.split('/').next()).filter(|_| is_local)
    else {
        return Ok(());
    };
    let name = host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(host, |(name, _)| name);
    if name == "localhost" || is_loopback(name.trim_matches(['[', ']'])) {
        return Ok(());
    }
    let allowed: Vec<String> = config::section(env, "allowed_origins")?.unwrap_or_default();
    if allowed
        .iter()
        .any(|origin| origin.split('/').nth(2).is_some_and(|other| other.eq_ignore_ascii_case(host)))
    {
        return Ok(());
    }
    Err(Refusal::new(
        403,
        "forbidden_origin",
        format!("the host {host:?} is not loopback or in allowed_origins"),
    ))
}
