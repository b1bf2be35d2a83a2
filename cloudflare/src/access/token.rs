//! End users' tokens: `eu1.CLAIMS.SIGNATURE`, signed with the owner's token. Nothing of them is stored, and
//! changing the owner's token ends them all.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::Grant;

const VERSION: &str = "eu1";

pub fn mint(grant: &Grant, owner_token: &str) -> Option<String> {
    let signed = format!("{VERSION}.{}", URL_SAFE_NO_PAD.encode(serde_json::to_vec(grant).ok()?));
    let signature = URL_SAFE_NO_PAD.encode(mac(&signed, owner_token)?.finalize().into_bytes());
    Some(format!("{signed}.{signature}"))
}

/// The caller checks the expiry.
pub fn verify(token: &str, owner_token: &str) -> Option<Grant> {
    let (signed, signature) = token.rsplit_once('.')?;
    mac(signed, owner_token)?.verify_slice(&URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    let claims = signed.strip_prefix(VERSION)?.strip_prefix('.')?;
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
}

fn mac(text: &str, key: &str) -> Option<Hmac<Sha256>> {
    Some(Hmac::new_from_slice(key.as_bytes()).ok()?.chain_update(text))
}
