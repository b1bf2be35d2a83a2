use everturn::Exposure;
use everturn::prelude::*;
use everturn::sim::{self, World};
use everturn_extensions::tool_search;
use serde_json::json;

use crate::{answer, call};

/// Tell the weather.
#[derive(Deserialize, JsonSchema)]
struct Weather {}

#[test]
fn a_tool_is_offered_from_the_request_after_it_is_found() {
    sim::check(async |world: World| {
        let forecast = Tool::new("forecast", async |_, _: Weather| Ok("Sunny")).replay_safe();
        world.install(Extension::new("sky").tool(forecast.exposure(Exposure::Deferred)));
        world.install(tool_search::extension());
        let chat = world.client("chat");
        answer(&chat, &call("tool_search", json!({ "query": "weather" }))).await;
        assert_eq!(answer(&chat, "call forecast {}").await, "Sunny");
        for asked in world.asked() {
            let has_found = asked.text().contains("You can now call");
            assert_eq!(asked.tools().contains(&"forecast"), has_found);
        }
    });
}
