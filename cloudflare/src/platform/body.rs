use std::pin::Pin;
use std::task::{Context, Poll, ready};

use everturn::Result;
use futures::{FutureExt, Stream};
use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use worker::wasm_bindgen_futures::JsFuture;
use worker::web_sys::{AbortController, ReadableStream};

use super::unavailable;

// Bound here so that each call returns its exception: an uncaught one would abort the isolate.
#[wasm_bindgen]
extern "C" {
    type Source;
    #[wasm_bindgen(method, catch, js_name = getReader)]
    fn get_reader(this: &Source) -> Result<Reader, JsValue>;

    type Reader;
    #[wasm_bindgen(method, catch)]
    fn read(this: &Reader) -> Result<Promise, JsValue>;

    type Piece;
    #[wasm_bindgen(method, getter)]
    fn value(this: &Piece) -> Option<Uint8Array>;
}

/// Closes a connection when dropped, unless its exchange has ended by itself.
pub struct Hangup(Option<AbortController>);

impl Hangup {
    pub fn new() -> Result<(Self, JsValue)> {
        let controller = AbortController::new().map_err(unavailable)?;
        let signal = controller.signal().into();
        Ok((Self(Some(controller)), signal))
    }
}

impl Drop for Hangup {
    fn drop(&mut self) {
        self.0.iter().for_each(AbortController::abort);
    }
}

/// The bytes of a request or a response.
pub struct Body {
    reader: Option<Reader>,
    reading: Option<JsFuture>,
    hangup: Option<Hangup>,
}

impl Body {
    pub fn new(stream: Option<ReadableStream>, hangup: Option<Hangup>) -> Result<Self> {
        let reader = stream
            .map(|stream| stream.unchecked_ref::<Source>().get_reader())
            .transpose()
            .map_err(unavailable)?;
        Ok(Self { reader, reading: None, hangup })
    }

    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Vec<u8>>, JsValue>> {
        let Some(reader) = &self.reader else { return Poll::Ready(Ok(None)) };
        let reading = match &mut self.reading {
            Some(reading) => reading,
            none => none.insert(JsFuture::from(reader.read()?)),
        };
        let piece = ready!(reading.poll_unpin(context));
        self.reading = None;
        Poll::Ready(Ok(piece?.unchecked_into::<Piece>().value().map(|bytes| bytes.to_vec())))
    }
}

impl Stream for Body {
    type Item = Result<Vec<u8>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let piece = ready!(self.poll_piece(context)).map_err(unavailable).transpose();
        if !matches!(piece, Some(Ok(_))) {
            self.reader = None;
            self.hangup.iter_mut().for_each(|hangup| hangup.0 = None);
        }
        Poll::Ready(piece)
    }
}
