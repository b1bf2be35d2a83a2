//! Serves the web chat. Its files are compiled in, so the Worker needs no assets binding.

use worker::{Request, Response, ResponseBuilder};

const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));
const INDEX: &str = "index.html";

/// The page runs its own script only, talks to its own origin only, and loads no image from the network.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types dompurify";

/// Answers a request for the page or one of its files, and no other. None of them holds a secret.
pub fn serve(request: &Request) -> Option<worker::Result<Response>> {
    let method = request.inner().method();
    if method != "GET" && method != "HEAD" {
        return None;
    }
    let path = request.path();
    let name =
        if path == "/" { INDEX } else { path.strip_prefix("/assets/").filter(|name| *name != INDEX)? };
    Some(match FILES.iter().find(|(file, _)| *file == name) {
        Some((_, bytes)) => file(name, bytes),
        None if name == INDEX => {
            Response::error("This Worker was built without its page: use `npm run build`.", 503)
        }
        None => Response::error("There is no such file.", 404),
    })
}

fn file(name: &str, bytes: &[u8]) -> worker::Result<Response> {
    // The name of a script or a style sheet holds a hash of its content.
    const FOREVER: &str = "public, max-age=31536000, immutable";
    let (content_type, cache_control) = match name.rsplit('.').next() {
        Some("js") => ("text/javascript; charset=utf-8", FOREVER),
        Some("css") => ("text/css; charset=utf-8", FOREVER),
        Some("txt") => ("text/plain; charset=utf-8", "no-cache"),
        _ => ("text/html; charset=utf-8", "no-cache"),
    };
    Ok(ResponseBuilder::new()
        .with_header("content-type", content_type)?
        .with_header("cache-control", cache_control)?
        .with_header("content-security-policy", CONTENT_SECURITY_POLICY)?
        .with_header("x-content-type-options", "nosniff")?
        .with_header("referrer-policy", "no-referrer")?
        .with_header("cross-origin-opener-policy", "same-origin")?
        .fixed(bytes.to_vec()))
}
