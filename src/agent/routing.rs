//! Which model gets a request, and whether a failed one is sent again.

use std::rc::Rc;
use std::time::Duration;

use crate::core::Core;
use crate::host::millis;
use crate::model::{Fault, ModelInfo, Provider};
use crate::{Cx, Error, ErrorCode, Failure, Result, Routing, Settings};

/// How often one request is sent again because of [`Fault::Unsupported`].
pub const MOST_DROPPED_FIELDS: u32 = 4;
const MOST_VIRTUAL_HOPS: usize = 4;
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A provider that asks for a longer wait has, for the person waiting, refused.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// A real model.
pub struct Model {
    /// `provider:id`.
    pub name: String,
    pub id: String,
    pub provider: Rc<dyn Provider>,
    pub info: ModelInfo,
}

impl Model {
    pub fn check_priced(&self) -> Result<()> {
        if self.info.price.is_some() || self.info.reports_cost {
            return Ok(());
        }
        let message =
            format!("max_cost_usd cannot be enforced, as {} has no known price: configure one", self.name);
        Err(Error::new(ErrorCode::UnpricedModel, message))
    }
}

impl Core {
    pub fn model(&self, name: &str) -> Result<Model> {
        let unknown =
            |why: String| Error::new(ErrorCode::UnknownModel, format!("unknown model {name:?}: {why}"));
        let parts = name.split_once(':').filter(|(_, id)| !id.trim().is_empty());
        let (provider, id) = parts.ok_or_else(|| unknown("write it as provider:model".into()))?;
        let provider = self.config.providers.get(provider).ok_or_else(|| {
            let known: Vec<_> = self.config.providers.keys().map(String::as_str).collect();
            unknown(format!(
                "the provider {provider:?} is not configured, or has no key; there is {}",
                known.join(", ")
            ))
        })?;
        Ok(Model {
            name: name.to_owned(),
            id: id.to_owned(),
            provider: Rc::clone(provider),
            info: provider.model(id),
        })
    }

    /// What a virtual model picks can be checked only request by request.
    pub fn check_model(&self, settings: &Settings) -> Result<()> {
        let name = model_name(settings)?;
        if self.registry.router(name).is_some() {
            return Ok(());
        }
        let model = self.model(name)?;
        settings.max_cost_usd.map_or(Ok(()), |_| model.check_priced())
    }

    /// When `next` may be tried after these failures, or the error that ends the request.
    pub fn retry_at(&self, next: &str, failures: &[Failure]) -> Result<u64> {
        let now = self.host.now();
        let Some(latest) = failures.last() else { return Ok(now) };
        let give_up = || Err(latest.to_error(failures.len()));
        let own: Vec<_> = failures.iter().filter(|failure| failure.model == next).collect();
        let Some(last) = own.last() else {
            // A model that has not been tried needs no wait, but a router could name new ones for ever.
            return if failures.len() > self.config.max_retries as usize + 8 { give_up() } else { Ok(now) };
        };
        let asked = last.error.retry_after.unwrap_or_default();
        if last.error.fault != Fault::Transient
            || failures.len() > self.config.max_retries as usize
            || asked > LONGEST_RETRY_AFTER
        {
            return give_up();
        }
        Ok(last.at + millis(asked.max(self.backoff(own.len() as u32, LONGEST_BACKOFF))))
    }
}

pub fn model_name(settings: &Settings) -> Result<&str> {
    settings.model.as_deref().ok_or_else(|| Error::new(ErrorCode::UnknownModel, "no model is set"))
}

/// Asks virtual models until one names a real one.
pub async fn route(cx: &Cx, name: &str, routing: impl Fn() -> Routing) -> Result<Model> {
    let mut name = name.to_owned();
    for _ in 0..MOST_VIRTUAL_HOPS {
        let Some(router) = cx.core().registry.router(&name) else { break };
        name = router(cx.clone(), routing()).await?;
    }
    cx.core().model(&name)
}

impl Failure {
    pub(crate) fn to_error(&self, attempts: usize) -> Error {
        let code = if self.error.fault == Fault::Overflow {
            ErrorCode::ContextOverflow
        } else {
            ErrorCode::ModelError
        };
        let tries = if attempts > 1 { format!(" (after {attempts} attempts)") } else { String::new() };
        Error::new(code, format!("{} failed{tries}: {}", self.model, self.error.message))
    }
}
