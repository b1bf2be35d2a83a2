use everturn::{Error, Result};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const MOST_SKEW_SECONDS: u64 = 300;

/// What a request's headers claim.
pub struct Signature {
    timestamp: String,
    digest: Vec<u8>,
}

impl Signature {
    /// Refuses a request that is unsigned or more than five minutes off `now`, in milliseconds since 1970.
    pub fn from_headers(header: impl Fn(&'static str) -> Option<String>, now: u64) -> Result<Self> {
        let digest = header("x-slack-signature").and_then(|text| hex::decode(text.strip_prefix("v0=")?).ok());
        let (timestamp, digest) = header("x-slack-request-timestamp")
            .zip(digest)
            .ok_or_else(|| Error::invalid("the request is not signed by Slack"))?;
        if !timestamp.parse::<u64>().is_ok_and(|at| at.abs_diff(now / 1000) <= MOST_SKEW_SECONDS) {
            return Err(Error::invalid("the request's timestamp is more than five minutes off"));
        }
        Ok(Self { timestamp, digest })
    }

    /// Checks it against the body, exactly as that was sent.
    pub fn verify(&self, secret: &str, body: &[u8]) -> Result<()> {
        let mac =
            Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok().filter(|_| !secret.trim().is_empty());
        mac.map(|mac| mac.chain_update(format!("v0:{}:", self.timestamp)).chain_update(body))
            .and_then(|mac| mac.verify_slice(&self.digest).ok())
            .ok_or_else(|| Error::invalid("the signature does not match the signing secret"))
    }
}
