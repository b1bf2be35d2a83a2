use std::pin::Pin;
use std::task::{Context, Poll, ready};

use everturn::Result;
use futures::{FutureExt, Stream};
use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use worker::wasm_bindgen_futures::JsFuture;
use worker::web_sys::{AbortController, ReadableStream};

use super::{object, unavailable};

// Bound here so that each call returns its exception: an uncaught one would abort the isolate.
#[wasm_bindgen]
extern "C" {
    type Source;
    #[wasm_bindgen(method, catch, js_name = getReader)]
    fn get_reader(this: &Source, options: &JsValue) -> Result<Reader, JsValue>;

    type Reader;
    #[wasm_bindgen(method, catch)]
    fn read(this: &Reader, into: &Uint8Array) -> Result<Promise, JsValue>;

    type Piece;
    #[wasm_bindgen(method, getter)]
    fn value(this: &Piece) -> Option<Uint8Array>;
    #[wasm_bindgen(method, getter)]
    fn done(this: &Piece) -> bool;
}

/// Left to itself, the runtime allocates 4 KiB for each read, and reads no more than that.
const BUFFER_BYTES: u32 = 32 * 1024;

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
    /// With the buffer that its next read fills.
    reader: Option<(Reader, Uint8Array)>,
    reading: Option<JsFuture>,
    hangup: Option<Hangup>,
}

impl Body {
    pub fn new(stream: Option<ReadableStream>, hangup: Option<Hangup>) -> Result<Self> {
        let open = |source: Source| -> Result<_> {
            // A stream that was made in JavaScript takes no buffer.
            let reader = source.get_reader(&object(&[("mode", &"byob".into())]));
            let reader = reader.or_else(|_| source.get_reader(&JsValue::UNDEFINED)).map_err(unavailable)?;
            Ok((reader, Uint8Array::new_with_length(BUFFER_BYTES)))
        };
        Ok(Self { reader: stream.map(JsCast::unchecked_into).map(open).transpose()?, reading: None, hangup })
    }

    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Vec<u8>>, JsValue>> {
        let Some((reader, buffer)) = &mut self.reader else { return Poll::Ready(Ok(None)) };
        let reading = match &mut self.reading {
            Some(reading) => reading,
            none => none.insert(JsFuture::from(reader.read(buffer)?)),
        };
        let piece = ready!(reading.poll_unpin(context));
        self.reading = None;
        let piece = piece?.unchecked_into::<Piece>();
        let Some(bytes) = piece.value().filter(|_| !piece.done()) else { return Poll::Ready(Ok(None)) };
        // A read takes the buffer, and hands it back with what was read.
        *buffer = Uint8Array::new(&bytes.buffer());
        Poll::Ready(Ok(Some(bytes.to_vec())))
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
