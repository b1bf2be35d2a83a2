//! Drives the C interface of `quickjs-wasi`, in which a value is the address of a handle.

use everturn::{Error, Result};
use everturn_codemode::{Engine, Instance, MOST_REPLY_BYTES};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::guest::Guest;

/// Past this a script gets a `RangeError`. The runtime's own stack, if it runs out first, ends the script.
const STACK_BYTES: u32 = 256 * 1024;

pub struct QuickJs;

struct Program {
    guest: Guest,
    function: u32,
}

impl Engine for QuickJs {
    fn start(
        &self,
        program: &'static str,
        seed: u32,
        steps: u32,
    ) -> LocalBoxFuture<'static, Result<Box<dyn Instance>>> {
        async move {
            let guest = Guest::new(steps).await?;
            // The engine derives the seed of `Math.random` from the clock.
            guest.set_clock(seed.into());
            guest.call("_initialize", &[])?;
            if guest.call("qjs_init", &[])? != 0 {
                return Err(Error::failed("the JavaScript engine cannot start"));
            }
            guest.call("qjs_set_max_stack_size", &[STACK_BYTES])?;
            let (source, file) = (guest.put(program.as_bytes())?, guest.put(b"prelude")?);
            let function = value(&guest, "qjs_eval", &[source, program.len() as u32, file, 0])?;
            Ok(Box::new(Program { guest, function }) as Box<dyn Instance>)
        }
        .boxed_local()
    }
}

impl Instance for Program {
    fn call(&mut self, message: &str, now: u64) -> Result<String> {
        let Self { guest, function } = self;
        guest.set_clock(now);
        let bytes = guest.put(message.as_bytes())?;
        let argument = value(guest, "qjs_new_string", &[bytes, message.len() as u32])?;
        guest.call("wasm_free", &[bytes])?;
        let arguments = guest.put(&argument.to_le_bytes())?;
        let reply = value(guest, "qjs_call", &[*function, *function, 1, arguments])?;
        let text = text(guest, reply)?;
        guest.call("wasm_free", &[arguments])?;
        guest.call("qjs_free_value", &[argument])?;
        guest.call("qjs_free_value", &[reply])?;
        loop {
            match guest.call("qjs_execute_pending_job", &[])? {
                0 => return Ok(text),
                1.. => {}
                _ => return Err(exception(guest)),
            }
        }
    }

    fn bytes(&self) -> usize {
        self.guest.bytes()
    }

    fn steps_left(&self) -> u32 {
        self.guest.steps_left()
    }
}

fn value(guest: &Guest, function: &str, arguments: &[u32]) -> Result<u32> {
    let value = guest.pointer(function, arguments)?;
    if guest.call("qjs_is_exception", &[value])? == 0 { Ok(value) } else { Err(exception(guest)) }
}

fn exception(guest: &Guest) -> Error {
    let message = guest.pointer("qjs_get_exception", &[]).and_then(|exception| text(guest, exception));
    message.map_or_else(|error| error, Error::failed)
}

fn text(guest: &Guest, value: u32) -> Result<String> {
    let place = guest.put(&[0; 4])?;
    let address = guest.pointer("qjs_get_string_len", &[value, place])?;
    let length = u32::from_le_bytes(guest.get(place, 4)?.as_slice().try_into()?);
    if length as usize > MOST_REPLY_BYTES {
        return Err(Error::failed(format!(
            "its result or its calls' arguments are over {MOST_REPLY_BYTES} bytes"
        )));
    }
    let bytes = guest.get(address, length)?;
    guest.call("qjs_free_cstring", &[address])?;
    guest.call("wasm_free", &[place])?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
