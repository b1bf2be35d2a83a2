//! The parsers that are plain functions.

use everturn::{MaskedStream, Secrets};
use everturn_channels::slack;

pub fn slack(data: &[u8]) {
    drop((slack::read_event(data), slack::read_interaction(data)));
    let text = String::from_utf8_lossy(data);
    let header = |name: &str| text.lines().nth(usize::from(name.ends_with("signature"))).map(str::to_owned);
    if let Ok(signature) = slack::Signature::from_headers(header, 1_000_000) {
        signature.verify("secret", data).unwrap_err();
    }
}

/// Each piece fits, and no word is lost.
pub fn markdown(data: &[u8]) {
    const LIMIT: usize = 80;
    let text = String::from_utf8_lossy(data);
    let pieces = crate::split::split(&text, LIMIT);
    assert!(pieces.iter().all(|piece| piece.len() <= LIMIT), "{pieces:?}");
    let mut sent = pieces.iter().flat_map(|piece| piece.chars());
    assert!(text.chars().filter(|c| !c.is_whitespace()).all(|c| sent.any(|other| other == c)), "{pieces:?}");
}

pub fn ai_sdk(data: &[u8]) {
    drop(crate::chat::upload::parse(data));
}

/// What is read can be written and read again, and so can any value.
pub fn jsonl(data: &[u8]) {
    use crate::jsonl::{check_header, decode, encode, is_torn};
    drop((check_header(data), is_torn(data)));
    let mut writes = decode(data).unwrap_or_default();
    writes.push(everturn::storage::Write::Put {
        key: String::from_utf8_lossy(data).into(),
        value: data.to_vec(),
    });
    let mut line = Vec::new();
    encode(&writes, &mut line).unwrap();
    assert_eq!(line.iter().filter(|byte| **byte == b'\n').count(), 1);
    assert_eq!(decode(&line).unwrap(), writes);
}

/// Escaping makes any text stand for itself.
pub fn variables(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    crate::template::expand(&text, |name| Ok(name.to_owned())).unwrap();
    crate::template::miswritten(&text, |name| name.len() > 2);
    let escaped = text.replace("${", "$${");
    assert_eq!(crate::template::expand(&escaped, |name| panic!("{name} was looked up")).unwrap(), text);
}

/// A secret on the first line, and a text around it. It is masked whole or in pieces.
pub fn secrets(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let Some((secret, around)) = text.split_once('\n') else { return };
    let (secrets, text) = (Secrets::new([secret]), [around, secret, around].concat());
    let mut stream = MaskedStream::default();
    let streamed: String = text.split_inclusive([' ', '%', '/']).map(|piece| stream.push(&secrets, piece)).collect();
    let masked = secrets.mask(&text);
    // The mask and its neighbours could spell such a secret anew.
    if secret.len() >= 8 && !secret.contains(['[', ']']) {
        assert!(!masked.contains(secret) && !streamed.contains(secret), "{masked:?} {streamed:?}");
    }
}
