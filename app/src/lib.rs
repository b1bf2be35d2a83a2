//! The ready-made Worker. Everything about it comes from the `EVERTURN` variable.

use worker::{Context, Env, Request, Response, event};

// To add tools and tasks of your own: `|config, _env| Ok(config.extension(shop()))`.
everturn_cloudflare::export_objects!(|config, _env| Ok(config));

#[event(fetch)]
async fn fetch(request: Request, env: Env, _context: Context) -> worker::Result<Response> {
    match everturn_web::serve(&request) {
        Some(page) if everturn_cloudflare::is_configured(&env) => page,
        _ => everturn_cloudflare::serve(request, &env).await,
    }
}
