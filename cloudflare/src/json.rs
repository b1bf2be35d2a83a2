//! Reading JSON that people wrote, with errors that say where it is wrong.

use std::fmt::{self, Write};

use everturn::{Error, Result, limits};
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, Visitor};
use serde_json::Value;

/// An empty text is an empty object.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    check_long_strings(bytes, &|short| parse_borrowed::<T>(short).err())?;
    parse_borrowed(bytes)
}

/// An error quotes a misplaced string in full, and more than once. So such errors are looked for in a short copy.
pub fn check_long_strings(bytes: &[u8], error_in: &dyn Fn(&[u8]) -> Option<Error>) -> Result<()> {
    const STAND_IN: &str = "(a long text)";
    let error = limits::without_long_strings(bytes, STAND_IN).and_then(|short| error_in(&short));
    error
        .filter(|error| error.message.contains(STAND_IN))
        .map_or(Ok(()), |error| Err(without_position(&error)))
}

pub fn parse_borrowed<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_end();
    // Serde would fill a struct from a list, field by field.
    if bytes.trim_ascii_start().starts_with(b"[") && !fields_of::<T>().is_empty() {
        return Err(Error::invalid("expected an object, not a list"));
    }
    let mut reader = serde_json::Deserializer::from_slice(if bytes.is_empty() { b"{}" } else { bytes });
    let value = serde_path_to_error::deserialize(&mut reader).map_err(explain)?;
    reader.end().map(|()| value).map_err(|error| Error::invalid(format!("not valid JSON: {error}")))
}

pub fn convert<T: DeserializeOwned>(value: Value) -> Result<T> {
    // Through text, so that each type is compiled for one deserializer only.
    parse_borrowed(&serde_json::to_vec(&value)?).map_err(|error| without_position(&error))
}

fn without_position(error: &Error) -> Error {
    Error::invalid(error.message.rsplit_once(" at line ").map_or(&*error.message, |(message, _)| message))
}

fn explain(error: serde_path_to_error::Error<serde_json::Error>) -> Error {
    let mut message = Excerpt(String::new());
    let _ = match error.inner().is_data() {
        true => write!(message, "{error}"),
        false => write!(message, "not valid JSON: {}", error.inner()),
    };
    Error::invalid(message.0)
}

/// Takes the start of each long piece, since an error quotes whatever was wrong in full.
struct Excerpt(String);

impl fmt::Write for Excerpt {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        const LONGEST: usize = 2048;
        self.0 += &everturn::clip(piece, LONGEST);
        Ok(())
    }
}

/// The names of a struct's fields. Any other type has none.
pub fn fields_of<'a, T: Deserialize<'a>>() -> &'static [&'static str] {
    let mut fields: &[&str] = &[];
    drop(T::deserialize(Probe(&mut fields)));
    fields
}

struct Probe<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom(""))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
