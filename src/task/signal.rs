use std::borrow::Cow;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::json::{self, Raw};
use crate::{Error, ErrorCode, Id, Result, Tx, limits};

/// How many idempotency keys a task remembers.
const REMEMBERED_DELIVERIES: usize = 64;

/// A named message that a task can wait for, with a value of type `V`.
///
/// It is kept until the task waits for it, so it may arrive early. While one is kept, a second of the
/// same name is ignored.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Signal<V> {
    name: Cow<'static, str>,
    #[serde(skip)]
    value: PhantomData<fn() -> V>,
}

impl<V> Clone for Signal<V> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), value: PhantomData }
    }
}

impl<V> Signal<V> {
    /// A signal with this name.
    pub const fn new(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), value: PhantomData }
    }

    pub(crate) fn named(name: String) -> Self {
        Self { name: Cow::Owned(name), value: PhantomData }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Tx<'_> {
    /// Sends a signal to a task. Secrets in its value are masked. Nothing happens if the task has ended.
    pub fn signal<V: Serialize>(&mut self, task: impl Into<Id>, signal: &Signal<V>, value: &V) -> Result<()> {
        self.deliver(task.into(), signal.name(), self.core.secrets.mask_raw(json::raw(value)?)?);
        Ok(())
    }

    /// Only signals that an extension declares come from outside, and only with a value of their type.
    pub(crate) fn signal_from_outside(
        &mut self,
        id: Id,
        name: &str,
        value: Raw,
        key: Option<&str>,
    ) -> Result<()> {
        limits::check("the size of a signal", value.get().len(), limits::SIGNAL)?;
        key.map(|key| limits::check_name("the idempotency key", key)).transpose()?;
        let value = self.core.secrets.mask_raw(value)?;
        self.core.registry.check_signal(name, &value)?;
        let Some(task) = self.state.tasks.get(id) else {
            return Err(Error::new(ErrorCode::NotFound, format!("no live task has the id {id}")));
        };
        if let Some(key) = key {
            if task.deliveries.iter().any(|seen| seen == key) {
                return Ok(());
            }
            if task.signals.contains_key(name) {
                // A new key is a new signal, and acknowledging it would lose it.
                return Err(Error::new(
                    ErrorCode::Busy,
                    format!("the task has not yet taken the last {name:?}"),
                ));
            }
            self.change_task(id, |task| {
                task.deliveries.insert(0, key.to_owned());
                task.deliveries.truncate(REMEMBERED_DELIVERIES);
            });
        }
        self.deliver(id, name, value);
        Ok(())
    }

    fn deliver(&mut self, id: Id, name: &str, value: Raw) {
        self.change_task(id, |task| {
            task.signals.entry(name.to_owned()).or_insert(value);
        });
    }
}
