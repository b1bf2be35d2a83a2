use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use subtle::ConstantTimeEq;
use worker::{Env, Request};

use crate::access::{Caller, token};
use crate::config::{OWNER_TOKEN, variable};
use crate::platform;
use crate::reply::{Refusal, Reply};

/// An end user's token lets its holder test guesses at the owner's, offline and at any speed.
const SHORTEST_OWNER_TOKEN: usize = 16;

pub fn owner_token(env: &Env) -> Reply<String> {
    variable(env, OWNER_TOKEN).filter(|token| token.len() >= SHORTEST_OWNER_TOKEN).ok_or_else(|| {
        let message = format!(
            "this Worker serves nothing until it has a token of {SHORTEST_OWNER_TOKEN} or more random \
             characters: run `npx wrangler secret put {OWNER_TOKEN}`"
        );
        Refusal::new(503, "not_configured", message).retry_after(60)
    })
}

/// The one check of who is calling, before a request is even routed.
pub fn authenticate(request: &Request, env: &Env) -> Reply<Caller> {
    let owner_token = owner_token(env)?;
    let unauthorized = |message| Refusal::new(401, "unauthorized", message);
    let presented =
        presented(request).ok_or_else(|| unauthorized("send the header `Authorization: Bearer TOKEN`"))?;
    if presented.as_bytes().ct_eq(owner_token.as_bytes()).into() {
        return Ok(Caller::Owner);
    }
    let caller = Caller::User(
        token::verify(&presented, &owner_token).ok_or_else(|| unauthorized("the token is not valid"))?,
    );
    if caller.has_expired(platform::now()) {
        return Err(Refusal::token_expired());
    }
    Ok(caller)
}

/// Browsers cannot set headers on a WebSocket, but can offer a subprotocol, which keeps the token out of URLs.
fn presented(request: &Request) -> Option<String> {
    let header = |name| request.headers().get(name).ok().flatten();
    if let Some(authorization) = header("authorization") {
        let (scheme, token) = authorization.split_once(' ')?;
        return scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into());
    }
    let protocols = header("sec-websocket-protocol")?;
    let encoded = protocols.split(',').find_map(|protocol| protocol.trim().strip_prefix("bearer."))?;
    String::from_utf8(URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
}
