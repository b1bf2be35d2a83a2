//! The providers that are configured, or whose usual key is present.

use std::collections::BTreeMap;
use std::rc::Rc;

use everturn::http::Http;
use everturn::model::Provider;
use everturn::{Error, Result};
use everturn_providers::{Api, Client, Demo, Endpoint, PRESETS, Preset, WORKERS_AI_DEFAULT_MODEL};
use worker::Env;

use super::check_url;
use super::file::{self, File};
use super::variables::{Variables, missing, variable};
use crate::platform::{self, Fetch, WorkersAi};

const WORKERS_AI: &str = "workers-ai";
pub const DEMO: &str = "demo";
const ADDED_PATHS: [&str; 3] = ["/chat/completions", "/responses", "/v1/messages"];

type Providers = BTreeMap<String, Rc<dyn Provider>>;

/// Also returns the model to use if none is configured.
pub fn build(file: &File, env: &Env, variables: &mut Variables<'_>) -> Result<(Providers, String)> {
    let unconfigured = file::Provider::default();
    let mut endpoints: BTreeMap<&str, (Endpoint, Rc<dyn Http>)> = BTreeMap::new();
    let mut first_choice = None;
    for preset in PRESETS {
        let configured = file.providers.get(preset.name);
        let is_default = file
            .model
            .as_ref()
            .and_then(|model| model.split_once(':'))
            .is_some_and(|(name, _)| name == preset.name);
        let usual_key = preset.key_variable.and_then(|name| Some((name, variable(env, name)?)));
        usual_key.iter().try_for_each(|(name, key)| check_key(name, key))?;
        match endpoint(preset.name, Some(preset), configured.unwrap_or(&unconfigured), variables) {
            Ok(endpoint) => drop(endpoints.insert(preset.name, (endpoint, Rc::new(Fetch)))),
            Err(error) if configured.is_some() || is_default => return Err(error),
            Err(_) => continue,
        }
        let has_key = configured.is_some() || usual_key.is_some();
        first_choice = first_choice
            .or(preset.default_model.filter(|_| has_key).map(|model| format!("{}:{model}", preset.name)));
    }
    for (name, configured) in &file.providers {
        if name != WORKERS_AI && !endpoints.contains_key(name.as_str()) {
            endpoints.insert(name, (endpoint(name, None, configured, variables)?, Rc::new(Fetch)));
        }
    }
    let configured = file.providers.get(WORKERS_AI);
    match WorkersAi::bound(env, configured.and_then(|configured| configured.gateway.clone())) {
        Some(binding) => {
            let mut endpoint = Endpoint::new(Api::WorkersAi, "");
            endpoint.headers = configured.unwrap_or(&unconfigured).headers.clone().into_iter().collect();
            endpoints.insert(WORKERS_AI, (endpoint, Rc::new(binding)));
            first_choice = first_choice.or(Some(format!("{WORKERS_AI}:{WORKERS_AI_DEFAULT_MODEL}")));
        }
        None if configured.is_some() => {
            return Err(Error::invalid("providers.workers-ai: add `[ai] binding = \"AI\"` to wrangler.toml"));
        }
        None => {}
    }

    let is_known = |provider: &str| {
        endpoints.contains_key(provider) || PRESETS.iter().any(|preset| preset.name == provider)
    };
    if let Some(name) =
        file.models.keys().find(|name| !name.split_once(':').is_some_and(|(provider, _)| is_known(provider)))
    {
        return Err(Error::invalid(format!(
            "models.{name}: expected provider:model, with a configured provider"
        )));
    }
    let mut providers = Providers::from([(
        DEMO.to_owned(),
        Rc::new(Demo::new(Rc::new(platform::sleep))) as Rc<dyn Provider>,
    )]);
    for (name, (endpoint, http)) in endpoints {
        let own = file
            .models
            .iter()
            .filter_map(|(model, overrides)| Some((model.strip_prefix(name)?.strip_prefix(':')?, overrides)));
        let client = own.fold(Client::new(name, endpoint, http), |client, (id, overrides)| {
            client.with_model(id, overrides.clone())
        });
        providers.insert(name.to_owned(), Rc::new(client));
    }
    Ok((providers, first_choice.unwrap_or(format!("{DEMO}:scripted"))))
}

fn endpoint(
    name: &str,
    preset: Option<&Preset>,
    configured: &file::Provider,
    variables: &mut Variables<'_>,
) -> Result<Endpoint> {
    let required = |key| Error::invalid(format!("providers.{name}: `{key}` is missing"));
    let api = configured.api.or(preset.map(|preset| preset.api)).ok_or_else(|| required("api"))?;
    if api == Api::WorkersAi || configured.gateway.is_some() {
        return Err(Error::invalid(format!(
            "providers.{name}: the binding and its `gateway` belong to the provider \"{WORKERS_AI}\""
        )));
    }
    let key_variable = preset.and_then(|preset| preset.key_variable);
    let api_key = configured.api_key.clone().or_else(|| variables.secret(key_variable?));
    let base_url = match (&configured.base_url, preset, key_variable) {
        (Some(url), ..) => url.clone(),
        (None, _, Some(key_variable)) if api_key.is_none() => return Err(missing(key_variable)),
        (None, Some(preset), _) => variables.expand(preset.base_url, false)?,
        (None, None, _) => return Err(required("base_url")),
    };
    check_url(&format!("providers.{name}.base_url"), &base_url)?;
    let address = base_url.split('?').next().unwrap_or_default().trim_end_matches('/');
    if let Some(path) = ADDED_PATHS.into_iter().find(|path| address.ends_with(path)) {
        return Err(Error::invalid(format!(
            "providers.{name}.base_url: leave out {path}, which is added to it"
        )));
    }
    configured.api_key.iter().try_for_each(|key| check_key(&format!("providers.{name}.api_key"), key))?;
    api_key.iter().for_each(|key| variables.keep_secret(key));
    let mut endpoint = Endpoint::new(api, base_url);
    (endpoint.api_key, endpoint.headers) = (api_key, configured.headers.clone().into_iter().collect());
    Ok(endpoint)
}

/// The provider would only say that the key is wrong.
fn check_key(source: &str, key: &str) -> Result<()> {
    if key.trim().chars().all(|c| c.is_ascii_graphic() && c != '"' && c != '\'') {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{source} must be the key alone, with no quotes, spaces or unusual characters"
    )))
}
