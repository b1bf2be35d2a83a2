use std::cell::RefCell;
use std::rc::Rc;

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_name = setTimeout)]
    fn set_timeout(action: &Closure<dyn Fn()>, delay_ms: u32) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(id: &JsValue);
}

/// A timer that is cheap to start and cancel many times a second, which a future for each start is not.
pub struct Timer {
    action: Closure<dyn Fn()>,
    running: Rc<RefCell<Option<JsValue>>>,
}

impl Timer {
    pub fn new(action: impl Fn() + 'static) -> Self {
        let running = Rc::<RefCell<Option<JsValue>>>::default();
        let fired = Rc::clone(&running);
        let action = Closure::new(move || {
            fired.take();
            action();
        });
        Self { action, running }
    }

    pub fn start_unless_running(&self, delay_ms: u32) {
        if self.running.borrow().is_none() {
            self.running.replace(set_timeout(&self.action, delay_ms).ok());
        }
    }

    pub fn cancel(&self) {
        self.running.take().iter().for_each(clear_timeout);
    }
}
