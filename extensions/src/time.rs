//! `time`: tells the model the time. It is a tool because a clock in the prompt would defeat caching.

use everturn::prelude::*;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

/// Get the current date and time.
#[derive(Deserialize, JsonSchema)]
struct CurrentTime {
    /// An IANA name such as "Europe/Paris". The default is UTC.
    time_zone: Option<String>,
}

/// The `time` extension, with the tool `current_time`.
pub fn extension() -> Extension {
    let current_time =
        async |cx: Cx, args: CurrentTime| Ok(describe(&zoned(cx.now(), args.time_zone.as_deref())?));
    Extension::new("time").tool(Tool::new("current_time", current_time).read_only())
}

pub(crate) fn zoned(at: u64, time_zone: Option<&str>) -> Result<ZonedDateTime> {
    let unknown =
        |name| Error::invalid(format!("{name:?} is not an IANA time zone, such as \"Europe/Paris\""));
    let zone = time_zone.map_or(Ok(TimeZone::UTC), |name| TimeZone::get(name).map_err(|_| unknown(name)))?;
    Ok(Timestamp::from_millisecond(i64::try_from(at)?)?.to_zoned_datetime(zone))
}

pub(crate) fn describe(time: &ZonedDateTime) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S%:z (%A, %:Q)").to_string()
}
