use everturn::sim::{self, World};
use everturn_extensions::time;
use serde_json::json;

use crate::{answer, call};

#[test]
fn it_tells_the_time_in_any_zone() {
    sim::check(async |world: World| {
        world.install(time::extension());
        let zone = |name| call("current_time", json!({ "time_zone": name }));
        let calls = format!("call current_time\n{}{}", zone("Asia/Tokyo"), zone("Mars/Olympus"));
        let times = answer(&world.client("chat"), &calls).await;
        let [utc, tokyo, mars] = times.lines().collect::<Vec<_>>()[..] else { panic!("{times}") };
        assert!(utc.starts_with("2027-01-04T09:") && utc.ends_with("+00:00 (Monday, UTC)"), "{utc}");
        assert!(tokyo.starts_with("2027-01-04T18:") && tokyo.ends_with("+09:00 (Monday, Asia/Tokyo)"));
        assert!(mars.contains("not an IANA time zone"));
    });
}
