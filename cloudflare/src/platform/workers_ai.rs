use everturn::Result;
use everturn::http::{Http, Request, Response};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use js_sys::{JSON, Promise, Reflect};
use wasm_bindgen::prelude::*;
use worker::Env;

use super::body::Hangup;
use super::fetch::receive;
use super::{object, unavailable};

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    type Binding;
    #[wasm_bindgen(method, catch)]
    fn run(this: &Binding, model: &str, inputs: &JsValue, options: &JsValue) -> Result<Promise, JsValue>;
}

/// The `AI` binding, as an HTTP client whose URLs are model ids.
#[derive(Clone)]
pub struct WorkersAi {
    binding: Binding,
    gateway: Option<String>,
}

impl WorkersAi {
    pub fn bound(env: &Env, gateway: Option<String>) -> Option<Self> {
        let binding = Reflect::get(env, &"AI".into()).ok().filter(JsValue::is_object)?;
        Some(Self { binding: binding.unchecked_into(), gateway })
    }

    fn run(&self, request: &Request, signal: &JsValue) -> Result<Promise, JsValue> {
        let values: Vec<JsValue> = request.headers.iter().map(|(_, value)| value.into()).collect();
        let headers: Vec<_> = request.headers.iter().map(|(name, _)| name.as_str()).zip(&values).collect();
        let gateway = self.gateway.as_ref().map_or(JsValue::UNDEFINED, |id| object(&[("id", &id.into())]));
        let options = [
            ("returnRawResponse", &JsValue::TRUE),
            ("signal", signal),
            ("extraHeaders", &object(&headers)),
            ("gateway", &gateway),
        ];
        self.binding.run(
            &request.url,
            &JSON::parse(&String::from_utf8_lossy(&request.body))?,
            &object(&options),
        )
    }
}

impl Http for WorkersAi {
    fn send(&self, request: Request) -> LocalBoxFuture<'static, Result<Response>> {
        let this = self.clone();
        async move {
            let (hangup, signal) = Hangup::new()?;
            let response = this.run(&request, &signal).map_err(unavailable)?;
            drop(request);
            receive(response, hangup).await
        }
        .boxed_local()
    }
}
