//! A tool's result, as a model can take it.

use everturn::{Block, Image, ToolOutput};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::fault::Fault;
use super::inbound::tree;
use crate::protocol::at;

/// Structured content with too many values to parse is passed on as text.
pub fn parse(result: &str) -> Result<Value, Fault> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Large<'a> {
        content: Option<&'a RawValue>,
        #[serde(borrow)]
        structured_content: &'a RawValue,
        is_error: Option<bool>,
    }

    tree(result).or_else(|fault| {
        let Large { content, structured_content, is_error } =
            serde_json::from_str(result).map_err(|_| fault)?;
        let (content, structured) = (content.map_or("[]", RawValue::get), structured_content.get());
        let mut result = json!({ "content": [], "isError": is_error });
        if let (Some(Value::Array(all)), Value::Array(items)) = (result.get_mut("content"), tree(content)?) {
            *all = items;
            // Content that is as long has most likely repeated it.
            all.extend(
                (content.len() < structured.len()).then(|| json!({ "type": "text", "text": structured })),
            );
        }
        Ok(result)
    })
}

pub fn read(mut result: Value) -> ToolOutput {
    let structured = result.get_mut("structuredContent").map(Value::take).filter(|value| !value.is_null());
    let items = at(&result, "/content").as_array().map_or(&[][..], Vec::as_slice);
    let mut content: Vec<Block> = items.iter().map(block).collect();
    // A server should repeat it as text, but many give only a remark such as "Found 3".
    if let Some(value) = structured.as_ref().filter(|value| !is_repeated(value, &content)) {
        content.push(Block::text(value.to_string()));
    }
    if content.is_empty() {
        content.push(Block::text("The tool gave no content."));
    }
    let mut output = ToolOutput::new(content);
    (output.is_error, output.structured) = (at(&result, "/isError") == true, structured);
    output
}

fn is_repeated(value: &Value, content: &[Block]) -> bool {
    let says = |text: &str, value: &Value| text == value || tree(text).is_ok_and(|said| said == *value);
    let texts: Vec<&str> = content.iter().filter_map(Block::as_text).collect();
    // The official SDKs wrap what is no object as `{result}`, and Python's gives a list as one text for each item.
    let inner = value.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("result"));
    let is_listed = |items: &Vec<Value>| {
        !items.is_empty()
            && items.len() == texts.len()
            && texts.iter().zip(items).all(|(text, item)| says(text, item))
    };
    [value]
        .into_iter()
        .chain(inner)
        .any(|value| texts.iter().any(|text| says(text, value)) || value.as_array().is_some_and(is_listed))
}

fn block(item: &Value) -> Block {
    let field = |pointer| at(item, pointer).as_str().unwrap_or_default();
    // The core checks each image, and puts a note in the place of one that a model would refuse.
    let image = |data: &str| Block::Image(Image { media_type: String::new(), data: data.to_owned() });
    let (uri, kind) = (field("/resource/uri"), field("/resource/mimeType"));
    match field("/type") {
        "text" => Block::text(field("/text")),
        "image" => image(field("/data")),
        "resource" if at(item, "/resource/text").is_string() => {
            Block::text(format!("[{uri}]\n{}", field("/resource/text")))
        }
        "resource" if kind.starts_with("image/") => image(field("/resource/blob")),
        "resource" => Block::text(format!("[{uri} is binary ({kind}), and is left out.]")),
        "resource_link" => {
            Block::text(format!("[{}]({}) {}", field("/name"), field("/uri"), field("/description")))
        }
        other => Block::text(format!("[Content of the type {other:?} is left out.]")),
    }
}
