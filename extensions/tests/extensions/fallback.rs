use everturn::model::{Fault, ModelError};
use everturn::sim::{self, Response, World};
use everturn::{Config, ErrorCode};
use everturn_extensions::fallback;

use crate::answer;

fn deploy(world: &World, first: Fault, second: Option<Fault>) {
    let models = vec!["sim:first".to_owned(), "sim:second".to_owned()];
    world.deploy(
        Config::default().model("virtual:safe").extension(fallback::extension("virtual:safe", models)),
    );
    world.script(move |asked| {
        let fault = if asked.model == "first" { Some(first) } else { second };
        fault.map_or_else(|| asked.obey(), |fault| Response::fail(ModelError::new(fault, "no")))
    });
}

fn models(world: &World) -> Vec<String> {
    world.asked().into_iter().map(|asked| asked.model).collect()
}

#[test]
fn each_request_tries_the_first_model_and_then_the_next() {
    sim::check(async |world: World| {
        deploy(&world, Fault::Denied, None);
        let chat = world.client("chat");
        assert_eq!(answer(&chat, "one").await, "Re: one");
        assert_eq!(answer(&chat, "two").await, "Re: two");
        assert_eq!(chat.entries().pop().unwrap().model.as_deref(), Some("sim:second"));
        assert!(!world.is_calm() || models(&world) == ["first", "second", "first", "second"]);
    });
}

#[test]
fn when_all_fail_only_passing_faults_are_retried_and_not_for_ever() {
    for (second, requests) in [(Fault::Denied, 2), (Fault::Transient, 6)] {
        sim::run(async |world: World| {
            deploy(&world, Fault::Denied, Some(second));
            assert_eq!(world.client("chat").ask("one").await.reason, Some(ErrorCode::ModelError));
            let models = models(&world);
            assert!(
                models.len() == requests && models[1..].iter().all(|model| model == "second"),
                "{models:?}"
            );
        });
    }
}
