use std::fmt;

use serde::Deserializer;
use serde::de::{Error as _, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Error, Result};

/// The items of a JSON array, still as text, so that a long list can be parsed one item at a time.
/// More than `most` are refused.
pub fn json_items(array: &str, most: usize) -> Result<Vec<&RawValue>> {
    serde_json::Deserializer::from_str(array).deserialize_seq(Items(most)).map_err(Error::invalid)
}

struct Items(usize);

impl<'de> Visitor<'de> for Items {
    type Value = Vec<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            if items.len() == self.0 {
                return Err(A::Error::custom(format_args!("the list has over {} items", self.0)));
            }
            items.push(item);
        }
        Ok(items)
    }
}
