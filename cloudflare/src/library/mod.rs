//! Everturn inside a Worker that has routes, users and bindings of its own.

mod chat;
mod identity;

use std::rc::Rc;

use everturn::Cx;
use worker::{Env, Request, Response};

pub use self::chat::Chat;
pub use self::identity::Identity;
use crate::front::{self, Admission};
use crate::reply::Refusal;

/// Answers a request to the HTTP API. Every route needs the owner's token, which is the secret
/// `EVERTURN_TOKEN`, or an end user's token minted with it. Slack's routes need its signature instead.
pub async fn serve(request: Request, env: &Env) -> worker::Result<Response> {
    Routes::under("").serve(request, env).await
}

/// The HTTP API, under a prefix.
///
/// ```no_run
/// use everturn_cloudflare::{Identity, Routes};
/// use worker::{Env, Request, Response, Result};
///
/// const AGENT: Routes = Routes::under("/agent");
///
/// async fn handle(request: Request, env: Env) -> Result<Response> {
///     if AGENT.matches(&request) {
///         let who = async |request: &Request| Ok(signed_in(request).await?.map(Identity::user));
///         return AGENT.serve_with(request, &env, who).await;
///     }
///     Response::ok("The rest of the site")
/// }
/// # async fn signed_in(_: &Request) -> Result<Option<String>> { Ok(None) }
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Routes<'a> {
    prefix: &'a str,
}

impl<'a> Routes<'a> {
    /// With the prefix `/agent`, a conversation is at `/agent/v1/conversations/{id}`.
    pub const fn under(prefix: &'a str) -> Self {
        Self { prefix }
    }

    /// Whether a request's path is under the prefix.
    pub fn matches(&self, request: &Request) -> bool {
        self.target(&request.inner().url()).is_some()
    }

    /// Answers a request that has the owner's token, or one minted with it.
    pub async fn serve(&self, request: Request, env: &Env) -> worker::Result<Response> {
        self.admit(&request, env, Admission::Token).await
    }

    /// Answers a request as whoever `authenticate` says has sent it, and with 401 if that is nobody.
    /// Everturn's own tokens count for nothing here, and `EVERTURN_TOKEN` need not be set.
    ///
    /// `authenticate` is not asked about a CORS preflight, or about Slack's signed requests.
    pub async fn serve_with(
        &self,
        request: Request,
        env: &Env,
        authenticate: impl AsyncFnOnce(&Request) -> worker::Result<Option<Identity>>,
    ) -> worker::Result<Response> {
        let caller = async {
            let nobody = || Refusal::new(401, "unauthorized", "sign in first");
            // The author's error is not for the client, who may be anyone.
            let failed = |error| {
                worker::console_error!("authentication failed: {error}");
                Refusal::new(500, "failed", "authentication failed")
            };
            authenticate(&request).await.map_err(failed)?.ok_or_else(nobody)?.into_caller()
        };
        self.admit(&request, env, Admission::Own(Box::pin(caller))).await
    }

    async fn admit(&self, request: &Request, env: &Env, by: Admission<'_>) -> worker::Result<Response> {
        match self.target(&request.inner().url()) {
            Some(target) => front::answer(request, target, env, by).await,
            None => Refusal::new(404, "not_found", "there is no such route").into_response(),
        }
    }

    /// The path and query that follow the prefix.
    fn target<'u>(&self, url: &'u str) -> Option<&'u str> {
        let target = url.splitn(4, '/').nth(3).unwrap_or_default();
        match self.prefix.trim_matches('/') {
            "" => Some(target),
            prefix => target.strip_prefix(prefix)?.strip_prefix('/'),
        }
    }
}

/// Gives tools, hooks and tasks the Worker's bindings.
pub trait WorkerEnv {
    /// The Worker's `Env`, whether a request or an alarm woke the conversation. In another host, such as the
    /// simulator, this is an error.
    fn env(&self) -> everturn::Result<Rc<Env>>;
}

impl WorkerEnv for Cx {
    fn env(&self) -> everturn::Result<Rc<Env>> {
        self.resource()
    }
}
