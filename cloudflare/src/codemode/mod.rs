//! Code mode, on the engine that `everturn build` puts in the Worker.

mod guest;
mod quickjs;

use std::rc::Rc;

use everturn::{Error, Extension, Result};
pub use everturn_codemode::Options;
use everturn_codemode::Sandbox;

thread_local! {
    /// Shared by all objects of the isolate, since its memory is.
    static SANDBOX: Rc<Sandbox> = Rc::new(Sandbox::new(quickjs::QuickJs));
}

pub fn extension(options: Options, is_known: impl Fn(&str) -> bool) -> Result<Extension> {
    if i32::try_from(options.max_steps).is_err() {
        return Err(Error::invalid(format!("codemode.max_steps: expected at most {}", i32::MAX)));
    }
    let models = [&options.text_models, &options.classifier_models, &options.image_models];
    if let Some(model) = models.into_iter().flatten().find(|model| !is_known(model)) {
        return Err(Error::invalid(format!("codemode: {model:?} is not a model of a configured provider")));
    }
    Ok(everturn_codemode::extension(SANDBOX.with(Rc::clone), options))
}
