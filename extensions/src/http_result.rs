//! An HTTP response, as a tool's result.

use encoding_rs::{Encoding, UTF_8};
use everturn::http::Response;
use everturn::prelude::*;
use everturn::{Image, limits};
use mime::Mime;

/// Enough for the largest image that a model takes. The rest of a longer body is not read.
pub const MOST_BODY: usize = 4 * 1024 * 1024;
const IMAGE_TYPES: [&str; 5] = ["png", "jpeg", "jpg", "gif", "webp"];
const TEXT_FORMATS: [&str; 7] =
    ["json", "xml", "javascript", "yaml", "x-yaml", "x-ndjson", "x-www-form-urlencoded"];

pub fn read(cx: &Cx, response: &Response, body: Vec<u8>) -> ToolOutput {
    let declared = response.header("content-type").and_then(|header| header.trim().parse().ok());
    let media_type: Mime = declared.unwrap_or(mime::APPLICATION_OCTET_STREAM);
    let is_image = media_type.type_() == mime::IMAGE && IMAGE_TYPES.contains(&media_type.subtype().as_str());
    if response.is_success() && is_image && body.len().div_ceil(3) * 4 <= limits::IMAGE {
        return ToolOutput::new(vec![Block::Image(Image::new(&body))]);
    }
    let text = if is_text(&media_type, &body) {
        let charset = media_type.get_param(mime::CHARSET);
        let encoding =
            charset.and_then(|label| Encoding::for_label_no_replacement(label.as_str().as_bytes()));
        let unread = if body.len() > MOST_BODY { "\n[The rest was not read.]" } else { "" };
        format!("{}{unread}", encoding.unwrap_or(UTF_8).decode(&body).0)
    } else if body.len() > MOST_BODY {
        format!(
            "[The answer is {}, of over {MOST_BODY} bytes. That is too large to keep.]",
            media_type.essence_str()
        )
    } else {
        let note = format!("The answer is {}, of {} bytes.", media_type.essence_str(), body.len());
        match response.is_success().then(|| keep(cx, &media_type, body)).flatten() {
            Some(path) => format!("[{note} It is kept as the file {path}.]"),
            None => format!("[{note} It is not kept.]"),
        }
    };
    match response.is_success() {
        true => ToolOutput::text(text),
        false => ToolOutput::error(format!("HTTP {}: {text}", response.status)),
    }
}

/// Many endpoints send text under no type or one of their own. Some frameworks add `charset=utf-8` to all.
fn is_text(media_type: &Mime, body: &[u8]) -> bool {
    let format = media_type.suffix().unwrap_or(media_type.subtype());
    let is_utf8 = || match str::from_utf8(body) {
        Ok(_) => true,
        Err(error) => body.len() > MOST_BODY && error.error_len().is_none(),
    };
    media_type.type_() == mime::TEXT
        || TEXT_FORMATS.contains(&format.as_str())
        || media_type
            .get_param(mime::CHARSET)
            .is_some_and(|charset| charset != mime::UTF_8 && charset != "binary")
        || (format != mime::PDF && !body.contains(&0) && is_utf8())
}

/// Stores the body with the call's result, and returns its path. A secret cannot be masked in it.
fn keep(cx: &Cx, media_type: &Mime, body: Vec<u8>) -> Option<String> {
    let text = String::from_utf8_lossy(&body);
    if cx.secrets().mask(&text) != text {
        return None;
    }
    let subtype = media_type.subtype().as_str();
    let is_ending = subtype.len() <= 5 && subtype.chars().all(|c| c.is_ascii_alphanumeric());
    let path = format!("/downloads/{}.{}", cx.task_id(), if is_ending { subtype } else { "bin" });
    let stored_at = path.clone();
    cx.on_commit(move |tx| tx.set_file(&stored_at, Some(body), "downloaded"));
    Some(path)
}
