//! Which web pages may call the API: the Worker's own, and those that `allowed_origins` lists.

use worker::{Env, Request, Response, ResponseBuilder};

use crate::config;
use crate::reply::{Refusal, Reply};

/// The page that sent a request, if it is another site's and is allowed.
pub fn check(request: &Request, env: &Env, takes_wildcard: bool) -> Reply<Option<String>> {
    let Some(origin) = request.headers().get("origin")? else { return Ok(None) };
    if request.inner().url().strip_prefix(&origin).is_some_and(|path| path.starts_with('/')) {
        return Ok(None);
    }
    let allowed: Vec<String> = config::section(env, "allowed_origins")?.unwrap_or_default();
    if allowed.iter().any(|allowed| {
        (takes_wildcard && allowed == "*") || allowed.trim_end_matches('/').eq_ignore_ascii_case(&origin)
    }) {
        return Ok(Some(origin));
    }
    Err(Refusal::new(403, "forbidden_origin", format!("the origin {origin:?} is not in allowed_origins")))
}

/// Browsers send no token with this, and it tells nothing.
pub fn preflight(request: &Request) -> Reply {
    let headers = request.headers().get("access-control-request-headers")?.unwrap_or_default();
    let response =
        ResponseBuilder::new().with_status(204).with_header("access-control-allow-headers", &headers)?;
    Ok(response
        .with_header("access-control-allow-methods", "GET, PUT, POST, DELETE")?
        .with_header("access-control-max-age", "7200")?
        .empty())
}

pub fn share(response: Response, origin: &str) -> worker::Result<Response> {
    // The headers of an object's response cannot be changed.
    let headers = response.headers().clone();
    headers.set("access-control-allow-origin", origin)?;
    headers.set("access-control-expose-headers", "*")?;
    headers.append("vary", "origin")?;
    Ok(response.with_headers(headers))
}
