use std::cell::RefCell;
use std::rc::Rc;

use serde_json::value::RawValue;

use super::{Callback, DeletionHook, Extension, Routing};
use crate::state::record::TaskRecord;
use crate::task::kind::Kind;
use crate::{Error, ErrorCode, Result, Settings};

/// The extensions installed now. Work that has begun keeps the ones it began with.
pub struct Registry {
    built_in: &'static [Kind],
    installed: RefCell<Vec<Rc<Extension>>>,
}

impl Registry {
    pub fn new(built_in: &'static [Kind], extensions: Vec<Extension>) -> Self {
        let registry = Self { built_in, installed: RefCell::default() };
        extensions.into_iter().for_each(|extension| registry.install(extension));
        registry
    }

    pub fn install(&self, extension: Extension) {
        let mut installed = self.installed.borrow_mut();
        match installed.iter_mut().find(|existing| existing.name == extension.name) {
            Some(existing) => *existing = Rc::new(extension),
            None => installed.push(Rc::new(extension)),
        }
    }

    pub fn extension_names(&self) -> Vec<String> {
        self.installed.borrow().iter().map(|extension| extension.name.clone()).collect()
    }

    /// `None` if these settings select a source of tools, whose names are not known beforehand.
    pub fn tool_names(&self, settings: &Settings) -> Option<Vec<String>> {
        let installed = self.installed.borrow();
        let names =
            installed.iter().flat_map(|extension| &extension.tools).map(|tool| tool.name().to_owned());
        self.selected(settings)
            .iter()
            .all(|extension| extension.tool_sources.is_empty())
            .then(|| names.collect())
    }

    pub fn selected(&self, settings: &Settings) -> Vec<Rc<Extension>> {
        let is_listed = |name| settings.extensions.as_ref().is_none_or(|names| names.contains(name));
        self.installed
            .borrow()
            .iter()
            .filter(|extension| extension.always_on || is_listed(&extension.name))
            .filter(|extension| extension.condition.as_ref().is_none_or(|holds| holds(settings)))
            .cloned()
            .collect()
    }

    pub fn installed(&self) -> Vec<Rc<Extension>> {
        self.installed.borrow().clone()
    }

    pub fn deletion_hooks(&self) -> Vec<DeletionHook> {
        self.installed.borrow().iter().flat_map(|extension| &extension.before_delete).cloned().collect()
    }

    pub fn kind(&self, name: &str) -> Result<Kind> {
        let installed = self.installed.borrow();
        let mut kinds =
            self.built_in.iter().chain(installed.iter().rev().flat_map(|extension| &extension.tasks));
        let unknown = || Error::failed(format!("no installed extension has the task {name:?}"));
        kinds.find(|kind| kind.name == name).copied().ok_or_else(unknown)
    }

    /// The error says why the task is blocked.
    pub fn check(&self, task: &TaskRecord) -> Result<Kind> {
        let kind = self.kind(&task.kind)?;
        (kind.check)(task).map(|()| kind)
    }

    pub fn check_signal(&self, name: &str, value: &RawValue) -> Result<()> {
        let unknown =
            || Error::new(ErrorCode::NotFound, format!("no installed extension takes the signal {name:?}"));
        let check = self.named(name, |extension| &extension.signals).ok_or_else(unknown)?;
        check(value)
            .map_err(|error| Error::invalid(format!("the value does not fit the signal {name:?}: {error}")))
    }

    pub fn router(&self, model: &str) -> Option<Callback<Routing, String>> {
        self.named(model, |extension| &extension.models)
    }

    fn named<T: Clone>(&self, name: &str, of: impl Fn(&Extension) -> &Vec<(String, T)>) -> Option<T> {
        let installed = self.installed.borrow();
        let mut items = installed.iter().rev().flat_map(|extension| of(extension));
        items.find(|(candidate, _)| candidate == name).map(|(_, item)| item.clone())
    }
}
