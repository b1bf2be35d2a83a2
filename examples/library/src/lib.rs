//! A shop's Worker. Its customers sign in with a cookie, and each has an agent under `/agent`.

mod orders;

use everturn::Input;
use everturn_cloudflare::{Chat, Identity, Routes};
use worker::{Context, Env, Method, Request, Response, Result, event};

const AGENT: Routes = Routes::under("/agent");

everturn_cloudflare::export_objects!(|config, _env| Ok(config.extension(orders::extension())));

#[event(fetch)]
async fn fetch(request: Request, env: Env, _context: Context) -> Result<Response> {
    if AGENT.matches(&request) {
        return AGENT.serve_with(request, &env, async |request| signed_in(request, &env).await).await;
    }
    match (request.method(), request.path().as_str()) {
        (Method::Post, "/support") => support(request, &env).await,
        _ => Response::ok("Welcome to the shop"),
    }
}

async fn signed_in(request: &Request, env: &Env) -> Result<Option<Identity>> {
    let cookies = request.headers().get("cookie")?.unwrap_or_default();
    let Some(session) = cookies.split("; ").find_map(|cookie| cookie.strip_prefix("session=")) else {
        return Ok(None);
    };
    let query =
        env.d1("DB")?.prepare("SELECT customer FROM sessions WHERE id = ?").bind(&[session.into()])?;
    Ok(query.first::<String>(Some("customer")).await?.map(Identity::user))
}

/// The shop's own contact form, which the agent answers.
async fn support(mut request: Request, env: &Env) -> Result<Response> {
    let Some(customer) = signed_in(&request, env).await? else {
        return Response::error("Sign in first", 401);
    };
    let question = Input::text(request.text().await?);
    let ask = async { Chat::new(env, customer.own("support"), customer)?.ask(question).await };
    match ask.await {
        Ok(submission) => Response::ok(submission.text.or(submission.message).unwrap_or_default()),
        Err(error) => {
            Response::error(error.message, if error.code == everturn::ErrorCode::Invalid { 400 } else { 503 })
        }
    }
}
