//! Puts tool calls together from fragments, whose indexes and ids may be missing or repeated.

use everturn::model::ModelError;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::draft::{Draft, Kind, Part};
use crate::text::Text;

/// A piece of a call. `name` and `arguments` are in `function`, except in Workers AI's native shape.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fragment<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    function: Option<Box<Fragment<'a>>>,
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
    extra_content: Option<Value>,
}

impl Fragment<'_> {
    /// Adds this to the call that it continues, or starts one. A `whole` fragment always starts one.
    pub fn add_to(&self, draft: &mut Draft, whole: bool) -> Result<(), ModelError> {
        let function = self.function.as_deref().unwrap_or(self);
        let (id, arguments) = (Text::of_any(self.id), Text::of_any(function.arguments));
        let (id, name) = (id.lossy(), function.name.lossy());
        let signature = self
            .extra_content
            .as_ref()
            .and_then(|extra| extra.pointer("/google/thought_signature")?.as_str());
        if id.is_empty() && name.is_empty() && arguments.is_empty() && signature.is_none() {
            return Ok(());
        }
        let calls = || draft.parts().iter().rev().filter(|part| part.slot.0 == Kind::Call);
        let index = self.index.map(i64::cast_unsigned);
        let earlier = match index {
            Some(index) => draft.get((Kind::Call, index)),
            None => calls().find(|call| !id.is_empty() && call.id == id).or_else(|| calls().next()),
        };
        let slot = match earlier.filter(|call| !whole && continues(call, &id, &name, &arguments)) {
            Some(call) => call.slot,
            None => {
                let slot = (Kind::Call, index.unwrap_or(calls().count() as u64));
                draft.open(slot)?;
                slot
            }
        };
        draft.identify(slot, &id, &name)?;
        draft.keep(slot, "thought_signature", signature.unwrap_or_default().as_bytes())?;
        draft.append(slot, &arguments)
    }
}

fn continues(call: &Part, id: &str, name: &str, arguments: &[u8]) -> bool {
    if name.is_empty() || call.name.is_empty() {
        return true;
    }
    let other_id = !id.is_empty() && !call.id.is_empty() && id != call.id;
    // Some hosts repeat the name in every fragment, and others give all their calls one index and no id.
    let second_object = call.content.as_str().trim_end().ends_with('}')
        && arguments.starts_with(b"{")
        && serde_json::from_slice::<IgnoredAny>(arguments).is_ok();
    name == call.name && !other_id && !second_object
}
