//! What a host supplies.

use everturn::Result;
use futures::future::LocalBoxFuture;

/// The longest text that [`Instance::call`] may return. It has room for one image of the largest size.
pub const MOST_REPLY_BYTES: usize = 6 * 1024 * 1024;

/// A JavaScript engine. Given the same inputs, an instance must do the same.
pub trait Engine {
    /// A new instance, which reaches nothing outside itself and has bounded memory and stack.
    ///
    /// `program` evaluates to a function from a string to a string. `seed` decides `Math.random`, and
    /// `steps` bounds all the work that the instance ever does.
    fn start(
        &self,
        program: &'static str,
        seed: u32,
        steps: u32,
    ) -> LocalBoxFuture<'static, Result<Box<dyn Instance>>>;
}

/// One script's engine.
pub trait Instance {
    /// Calls the program's function and then runs promise jobs until none is left, with the clock standing
    /// at `now`. An error says which limit was reached, and the instance is not used again.
    fn call(&mut self, message: &str, now: u64) -> Result<String>;

    /// The memory that it holds.
    fn bytes(&self) -> usize;

    /// What remains of its `steps`.
    fn steps_left(&self) -> u32;
}
