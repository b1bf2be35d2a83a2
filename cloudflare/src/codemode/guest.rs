//! A wasm instance of the engine: its functions, its memory and the gauges that the build gave it.

use everturn::{Error, Result};
use js_sys::WebAssembly::{Global, Instance, Memory, Module};
use js_sys::{Array, Object, Promise, Reflect, Uint8Array};
use wasm_bindgen::prelude::*;
use worker::wasm_bindgen_futures::JsFuture;

const MISSING: &str = "this Worker was built without a JavaScript engine. \
                       Its owner must install the npm package quickjs-wasi and build it again";

#[wasm_bindgen]
extern "C" {
    /// What the entry module keeps in `globalThis.everturnEngine`.
    type Loader;

    #[wasm_bindgen(method)]
    fn load(this: &Loader) -> Promise;

    /// What the call returned, or as a string what it threw.
    #[wasm_bindgen(method)]
    fn attempt(this: &Loader, call: &JsValue, arguments: &Array) -> JsValue;
}

pub struct Guest {
    loader: Loader,
    exports: Object,
    memory: Memory,
    steps: Global,
    grown: Global,
    clock: Global,
}

impl Guest {
    pub async fn new(steps: u32) -> Result<Self> {
        let loader: Loader =
            field(&js_sys::global(), "everturnEngine").ok_or_else(|| Error::failed(MISSING))?;
        let module: Module = JsFuture::from(loader.load()).await.map_err(unusable)?.unchecked_into();
        let exports = Instance::new(&module, &Object::new()).map_err(unusable)?.exports();
        let guest = || {
            Some(Self {
                memory: field(&exports, "memory")?,
                steps: field(&exports, "steps")?,
                grown: field(&exports, "grown")?,
                clock: field(&exports, "clock")?,
                exports,
                loader,
            })
        };
        let guest = guest().ok_or_else(|| unusable("it was not prepared by `everturn build`".into()))?;
        guest.steps.set_value(&steps.into());
        Ok(guest)
    }

    /// A function that returns nothing gives 0.
    pub fn call(&self, name: &str, arguments: &[u32]) -> Result<i32> {
        let function: JsValue = field(&self.exports, name).unwrap_or_default();
        let result = self.loader.attempt(&function, &arguments.iter().copied().map(JsValue::from).collect());
        let Some(thrown) = result.as_string() else { return Ok(result.as_f64().unwrap_or(0.0) as i32) };
        Err(if read(&self.steps) < 0 {
            Error::failed("it computed for too long, and ran out of steps")
        } else if read(&self.grown) < 0 {
            Error::failed("it ran out of memory")
        } else {
            Error::failed(format!("it broke the engine, perhaps by nesting too deeply ({thrown})"))
        })
    }

    /// For a function that returns an address, which is 0 if there was no room.
    pub fn pointer(&self, name: &str, arguments: &[u32]) -> Result<u32> {
        let address = self.call(name, arguments)? as u32;
        if address == 0 { Err(Error::failed("it ran out of memory")) } else { Ok(address) }
    }

    /// A new allocation that holds `bytes` and a closing zero.
    pub fn put(&self, bytes: &[u8]) -> Result<u32> {
        let length = bytes.len() as u32;
        let address = self.pointer("wasm_malloc", &[length + 1])?;
        let view = self.view(address, length + 1)?;
        view.subarray(0, length).copy_from(bytes);
        view.set_index(length, 0);
        Ok(address)
    }

    pub fn get(&self, address: u32, length: u32) -> Result<Vec<u8>> {
        Ok(self.view(address, length)?.to_vec())
    }

    pub fn set_clock(&self, milliseconds: u64) {
        self.clock.set_value(&(milliseconds as f64).into());
    }

    pub fn steps_left(&self) -> u32 {
        read(&self.steps).max(0) as u32
    }

    pub fn bytes(&self) -> usize {
        Uint8Array::new(&self.memory.buffer()).length() as usize
    }

    fn view(&self, address: u32, length: u32) -> Result<Uint8Array> {
        let view = Uint8Array::new(&self.memory.buffer()).subarray(address, address.saturating_add(length));
        if view.length() == length { Ok(view) } else { Err(Error::failed("it broke the engine")) }
    }
}

fn field<T: JsCast>(object: &JsValue, name: &str) -> Option<T> {
    Reflect::get(object, &name.into()).ok().filter(|value| !value.is_undefined()).map(JsCast::unchecked_into)
}

fn read(gauge: &Global) -> i32 {
    gauge.value().as_f64().unwrap_or(0.0) as i32
}

fn unusable(error: JsValue) -> Error {
    Error::failed(format!("the JavaScript engine cannot start: {}", worker::Error::from(error)))
}
