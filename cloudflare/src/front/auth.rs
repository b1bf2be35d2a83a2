use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use subtle::ConstantTimeEq;
use worker::{Env, Request};

use crate::config::{OWNER_TOKEN, variable};
use crate::reply::{Refusal, Reply};

/// The one check, before a request is even routed.
pub fn check(request: &Request, env: &Env) -> Reply<()> {
    let Some(expected) = variable(env, OWNER_TOKEN) else {
        let message = format!(
            "this Worker serves nothing until it has a token: run `npx wrangler secret put {OWNER_TOKEN}`"
        );
        return Err(Refusal::new(503, "not_configured", message));
    };
    match presented(request) {
        Some(token) if token.ct_eq(expected.as_bytes()).into() => Ok(()),
        Some(_) => Err(Refusal::new(401, "unauthorized", "the token is not valid")),
        None => Err(Refusal::new(401, "unauthorized", "send the header `Authorization: Bearer TOKEN`")),
    }
}

/// Browsers cannot set headers on a WebSocket, but can offer a subprotocol, which keeps the token out of URLs.
fn presented(request: &Request) -> Option<Vec<u8>> {
    let header = |name| request.headers().get(name).ok().flatten();
    if let Some(authorization) = header("authorization") {
        let (scheme, token) = authorization.split_once(' ')?;
        return scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into());
    }
    let protocols = header("sec-websocket-protocol")?;
    URL_SAFE_NO_PAD
        .decode(protocols.split(',').find_map(|protocol| protocol.trim().strip_prefix("bearer."))?)
        .ok()
}
