//! A virtual model that moves on to another model when one fails.

use everturn::Routing;
use everturn::model::Fault;
use everturn::prelude::*;

/// An extension that adds the model `name`. Each request goes to the first of `models`, and after a failure
/// to the next. When all have failed, those whose fault may pass are tried again in turn.
pub fn extension(name: &str, models: Vec<String>) -> Extension {
    Extension::new(name).virtual_model(name, async move |_, routing: Routing| {
        let rank = |model: &&String| {
            let failures = || routing.failures.iter().filter(|failure| failure.model == **model);
            (failures().any(|failure| failure.error.fault != Fault::Transient), failures().count())
        };
        models
            .iter()
            .min_by_key(rank)
            .cloned()
            .ok_or_else(|| Error::invalid("the list of fallback models is empty"))
    })
}
