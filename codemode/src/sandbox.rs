use std::cell::RefCell;
use std::collections::VecDeque;

use crate::Engine;
use crate::machine::Machine;

/// Beside these, only the one instance that is running can grow.
const MOST_HELD_BYTES: usize = 32 * 1024 * 1024;

/// An engine, and the instances of scripts whose calls are running. Share one among all conversations that
/// share memory: it bounds what they hold together, by dropping instances that can be brought back.
pub struct Sandbox {
    pub(crate) engine: Box<dyn Engine>,
    /// The longest unused first.
    held: RefCell<VecDeque<(String, Machine)>>,
}

impl Sandbox {
    /// It starts nothing until a script runs.
    pub fn new(engine: impl Engine + 'static) -> Self {
        Self { engine: Box::new(engine), held: RefCell::default() }
    }

    pub(crate) fn take(&self, script: &str) -> Option<Machine> {
        let mut held = self.held.borrow_mut();
        let place = held.iter().position(|(other, _)| other == script)?;
        held.remove(place).map(|(_, machine)| machine)
    }

    pub(crate) fn hold(&self, script: String, machine: Machine) {
        let mut held = self.held.borrow_mut();
        let mut bytes = machine.bytes() + held.iter().map(|(_, other)| other.bytes()).sum::<usize>();
        while bytes > MOST_HELD_BYTES
            && let Some((_, dropped)) = held.pop_front()
        {
            bytes -= dropped.bytes();
        }
        held.push_back((script, machine));
    }
}
