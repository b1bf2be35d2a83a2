//! `retention_days`: one shared object that runs `gc` from its alarm.

use std::cell::Cell;
use std::num::NonZeroU64;
use std::time::Duration;

use everturn::storage::{Storage, Write};
use serde::Deserialize;
use worker::Env;

use super::gc;
use crate::reply::Reply;
use crate::shared::Message;
use crate::{config, platform};

const OBJECT: &str = "retention";
const CURSOR: &str = "cursor";
const SOON: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// A deploy that changes only variables may keep the isolate.
const LOOK_AGAIN_MS: u64 = 10 * 60_000;

thread_local! {
    static NEXT_LOOK: Cell<u64> = const { Cell::new(0) };
}

/// How long an idle conversation is kept, in seconds.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Retention(NonZeroU64);

impl TryFrom<f64> for Retention {
    type Error = &'static str;

    fn try_from(days: f64) -> Result<Self, Self::Error> {
        let seconds = NonZeroU64::new((days * DAY.as_secs_f64()).ceil() as u64);
        seconds.map(Self).ok_or("expected a number above 0; leave it out to keep everything")
    }
}

impl Retention {
    fn of(env: &Env) -> Reply<Option<Self>> {
        config::section(env, "retention_days")
    }

    fn between_sweeps(self) -> Duration {
        (Duration::from_secs(self.0.get()) / 10).clamp(SOON, DAY)
    }
}

/// Nothing announces a deploy, so whatever runs first after one sees to it that the sweeps have begun.
pub async fn start(env: &Env) {
    let now = platform::now();
    if now < NEXT_LOOK.get() {
        return;
    }
    NEXT_LOOK.set(now + LOOK_AGAIN_MS);
    if let Ok(Some(_)) = Retention::of(env) {
        // If it fails, the next look asks again.
        let _ = Message::StartRetention.send(env, OBJECT, &[]).await;
    }
}

pub async fn plan(env: &Env, alarm: &worker::Storage) -> Reply<()> {
    let Some(retention) = Retention::of(env)? else { return Ok(()) };
    let latest = u128::from(platform::now()) + retention.between_sweeps().as_millis();
    if alarm.get_alarm().await?.is_none_or(|at| u128::try_from(at).is_ok_and(|at| at > latest)) {
        alarm.set_alarm(SOON).await?;
    }
    Ok(())
}

/// One batch. Once the setting has gone, it sets no further alarm.
pub async fn on_alarm(env: &Env, alarm: &worker::Storage, storage: &dyn Storage) -> worker::Result<()> {
    let pause = match Retention::of(env) {
        Ok(None) => return Ok(()),
        Ok(Some(retention)) => match sweep(env, retention, storage).await {
            Ok(true) => SOON,
            Ok(false) => retention.between_sweeps(),
            Err(_) => retention.between_sweeps().min(HOUR),
        },
        Err(_) => HOUR,
    };
    alarm.set_alarm(pause).await
}

/// Returns whether there is more.
async fn sweep(env: &Env, retention: Retention, storage: &dyn Storage) -> Reply<bool> {
    let cursor = storage.record(CURSOR)?.and_then(|bytes| String::from_utf8(bytes).ok());
    let request = gc::Request { older_than_seconds: retention.0, dry_run: false, cursor: cursor.clone() };
    let (next, key) = (gc::sweep(env, request).await?.next, CURSOR.to_owned());
    match &next {
        Some(next) => storage.write(vec![Write::Put { key, value: next.clone().into() }])?,
        None if cursor.is_some() => storage.write(vec![Write::Delete { key }])?,
        None => {}
    }
    Ok(next.is_some())
}
