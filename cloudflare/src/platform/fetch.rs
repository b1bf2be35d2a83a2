use everturn::http::{Http, Request, Response};
use everturn::{Error, Result};
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt};
use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use worker::wasm_bindgen_futures::JsFuture;
use worker::web_sys::{self, Headers, RequestInit, RequestRedirect};

use super::body::{Body, Hangup};
use super::unavailable;

/// The runtime sends none, and GitHub and many firewalls refuse such a request.
const USER_AGENT: &str = concat!("everturn/", env!("CARGO_PKG_VERSION"));

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch)]
    fn fetch(request: &web_sys::Request) -> Result<Promise, JsValue>;
}

/// The runtime's `fetch`.
pub struct Fetch;

impl Http for Fetch {
    fn send(&self, request: Request) -> LocalBoxFuture<'static, Result<Response>> {
        async move {
            let (hangup, signal) = Hangup::new()?;
            // The runtime's own message would repeat the URL or the header, and either may hold a secret.
            let request = build(request, signal)
                .map_err(|_| Error::invalid("the request's URL or one of its headers is not valid"))?;
            receive(fetch(&request).map_err(unavailable)?, hangup).await
        }
        .boxed_local()
    }
}

fn build(request: Request, signal: JsValue) -> Result<web_sys::Request, JsValue> {
    let (init, headers) = (RequestInit::new(), Headers::new()?);
    headers.set("user-agent", USER_AGENT)?;
    request.headers.iter().try_for_each(|(name, value)| headers.set(name, value))?;
    init.set_method(request.method);
    init.set_headers(&headers);
    init.set_redirect(RequestRedirect::Manual);
    init.set_signal(Some(signal.unchecked_ref()));
    if !request.body.is_empty() {
        init.set_body(&Uint8Array::from(&*request.body));
    }
    web_sys::Request::new_with_str_and_init(&request.url, &init)
}

pub async fn receive(response: Promise, hangup: Hangup) -> Result<Response> {
    let response = JsFuture::from(response)
        .await
        .and_then(JsCast::dyn_into::<web_sys::Response>)
        .map_err(unavailable)?;
    let (status, body) = (response.status(), Body::new(response.body(), Some(hangup))?.boxed_local());
    Ok(Response { status, body, headers: Box::new(move |name| response.headers().get(name).ok().flatten()) })
}
