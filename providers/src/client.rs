use std::rc::Rc;

use everturn::http::{Http, Request};
use everturn::model::{Job, ModelInfo, ModelRequest, ModelStream, Provider};
use futures::{StreamExt, TryStreamExt};

use crate::catalogue::{Model, ModelOverrides};
use crate::endpoint::{Api, Endpoint, Host};
use crate::exchange::{Outgoing, exchange};
use crate::optional::Optional;
use crate::plan::Plan;
use crate::{anthropic, chat, content, jobs, responses};

/// The least that Ollama gives a model by default. It cuts a longer prompt and does not say so.
const OLLAMA_WINDOW: u64 = 4096;

/// The models behind one [`Endpoint`].
pub struct Client {
    endpoint: Endpoint,
    host: Host,
    is_ollama: bool,
    is_llama_cpp: bool,
    http: Rc<dyn Http>,
    overrides: Vec<(String, ModelOverrides)>,
}

impl Client {
    /// A client for the provider called `name`.
    ///
    /// It follows the ways of a [`Preset`](crate::Preset) whose address or name it has. Any other host is
    /// sent only what every compatible server accepts.
    pub fn new(name: &str, endpoint: Endpoint, http: Rc<dyn Http>) -> Self {
        Self {
            host: Host::of(name, &endpoint),
            is_ollama: name == "ollama",
            is_llama_cpp: name == "llama-cpp",
            endpoint,
            http,
            overrides: Vec::new(),
        }
    }

    /// Adds to or overrides what the catalogue says of one model.
    #[must_use]
    pub fn with_model(mut self, id: impl Into<String>, overrides: ModelOverrides) -> Self {
        self.overrides.push((id.into(), overrides));
        self
    }

    fn describe(&self, id: &str) -> Model {
        let mut model = Model::find(self.host, self.endpoint.api, id);
        if self.is_ollama {
            model.info.context_window = Some(OLLAMA_WINDOW);
            model.refused_image_type = Some("image/gif");
        } else if self.is_llama_cpp {
            model.refused_image_type = Some("image/webp");
        }
        for (_, overrides) in self.overrides.iter().filter(|(name, _)| name == id) {
            overrides.apply_to(&mut model);
        }
        model
    }

    fn http_request(&self, url: String, cache_key: &str, body: Vec<u8>, betas: &[&str]) -> Request {
        let Endpoint { api, api_key, headers, .. } = &self.endpoint;
        let mut outgoing = match api {
            Api::WorkersAi => Request { method: "POST", url, headers: Vec::new(), body },
            _ => Request::post_json(url, body),
        };
        if *api == Api::Anthropic {
            outgoing = outgoing.header("anthropic-version", anthropic::VERSION);
        }
        if let Some(key) = api_key.as_deref().map(str::trim).filter(|key| !key.is_empty()) {
            outgoing = outgoing.header("authorization", format!("Bearer {key}"));
        }
        outgoing = match self.host {
            _ if cache_key.is_empty() => outgoing,
            Host::Openrouter => outgoing.header("x-session-id", cache_key),
            Host::Cloudflare => outgoing.header("x-session-affinity", cache_key),
            _ => outgoing,
        };
        let mut betas = betas.to_vec();
        for (name, value) in headers {
            if name.eq_ignore_ascii_case("anthropic-beta") {
                betas.push(value);
            } else {
                outgoing = outgoing.header(name, value);
            }
        }
        if betas.is_empty() { outgoing } else { outgoing.header("anthropic-beta", betas.join(",")) }
    }
}

impl Provider for Client {
    fn model(&self, id: &str) -> ModelInfo {
        self.describe(id).info
    }

    fn stream(&self, request: &ModelRequest<'_>) -> ModelStream {
        let (model, optional) = (self.describe(request.model), Optional::new(&self.endpoint, request.model));
        let fitted = content::fit(request, &model);
        let plan =
            Plan::new(fitted.as_ref().unwrap_or(request), self.host, self.endpoint.api, model, &optional);
        let Outgoing { body, betas, decoder } = match self.endpoint.api {
            Api::OpenaiChat | Api::WorkersAi => chat::encode(&plan),
            Api::OpenaiResponses => responses::encode(&plan),
            Api::Anthropic => anthropic::encode(&plan),
        };
        let outgoing = self.http_request(self.endpoint.url(request.model), request.cache_key, body, &betas);
        let events = exchange(self.http.clone(), outgoing, self.host, decoder);
        events.map_err(move |error| optional.learn(error)).boxed_local()
    }

    fn perform(&self, model: &str, job: &Job) -> ModelStream {
        let encoded = jobs::encode(self.host, model, job).filter(|_| self.endpoint.api != Api::WorkersAi);
        let Some((path, body)) = encoded else { return job.unsupported() };
        let outgoing = self.http_request(self.endpoint.url_of(path), "", body.to_string().into_bytes(), &[]);
        jobs::exchange(self.http.clone(), outgoing, self.host, job.clone(), self.model(model).reports_cost)
    }
}
