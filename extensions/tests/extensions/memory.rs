use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use everturn::prelude::*;
use everturn::sim::{self, Client, Response, World};
use everturn::storage::MemoryStorage;
use everturn::{Budget, ErrorCode, Wake};
use everturn_extensions::memory::{self, Contents, Courier, Options, Request};
use futures::FutureExt;
use serde_json::json;

use crate::{answer, call};

const QUIET: Duration = Duration::from_secs(400);

#[derive(Clone)]
struct Projects {
    world: World,
    storages: Rc<RefCell<BTreeMap<String, Rc<MemoryStorage>>>>,
    calls: Rc<Cell<usize>>,
    is_down: Rc<Cell<bool>>,
}

impl Projects {
    fn start(world: &World, mut config: Config) -> Self {
        let projects = Self {
            world: world.clone(),
            storages: Rc::default(),
            calls: Rc::default(),
            is_down: Rc::default(),
        };
        let reached = projects.clone();
        let courier: Courier = Rc::new(move |name, request| reached.clone().ask(name, request).boxed_local());
        config.extensions.push(memory::extension(Options::default(), courier, false));
        world.deploy(config);
        world.script(|asked| {
            if asked.input().starts_with("<record>") { Response::text("Summed up.") } else { asked.obey() }
        });
        projects
    }

    async fn ask(self, name: String, request: Request) -> Result<Vec<u8>> {
        if self.is_down.get() {
            return Err(Error::new(ErrorCode::Unavailable, "it is down"));
        }
        self.calls.set(self.calls.get() + 1);
        let storage = Rc::clone(self.storages.borrow_mut().entry(name).or_default());
        memory::serve(&*storage, request, self.world.now()).await
    }

    async fn contents(&self, name: &str) -> Contents {
        serde_json::from_slice(&self.clone().ask(name.into(), Request::Contents).await.unwrap()).unwrap()
    }

    async fn summaries(&self, name: &str) -> Vec<String> {
        self.contents(name).await.summaries.into_iter().map(|item| item.text).collect()
    }

    async fn chat(&self, id: &str, project: &str) -> Client {
        let chat = self.world.client(id);
        chat.configure(|settings| settings.project = Some(project.into())).await.unwrap();
        chat
    }

    async fn prompt_of(&self, chat: &Client) -> String {
        chat.ask("Hello").await;
        self.world.asked().pop().unwrap().prompt.sections.into_iter().map(|section| section.text).collect()
    }

    fn records(&self) -> Vec<String> {
        self.world.asked().iter().map(sim::Asked::input).filter(|text| text.starts_with("<record>")).collect()
    }
}

#[test]
fn a_note_is_saved_once_and_deletion_takes_only_the_summary() {
    sim::check(async |world: World| {
        let projects = Projects::start(&world, Config::default());
        let chat = projects.chat("chat", "shop").await;
        let saved = chat.ask(&call("remember", json!({ "text": "We ship on Fridays" }))).await;
        if world.is_calm() {
            world.sleep(QUIET).await;
            assert_eq!(projects.summaries("shop").await.len(), 1);
        }
        chat.delete().await.unwrap();
        world.sleep(QUIET).await;
        let contents = projects.contents("shop").await;
        assert_eq!(contents.summaries, []);
        assert!(contents.notes.len() <= 1);
        assert!(contents.notes.len() == 1 || !saved.text.unwrap_or_default().contains("Saved"));
    });
}

#[test]
fn a_burst_of_turns_is_one_summary_and_the_next_reads_only_what_is_new() {
    sim::run(async |world: World| {
        let projects = Projects::start(&world, Config::default());
        let chat = projects.chat("chat", "shop").await;
        for turn in 0..40 {
            chat.ask(&format!("turn{turn} {}", "word ".repeat(400))).await;
            world.sleep(Duration::from_secs(10)).await;
        }
        assert_eq!((projects.calls.get(), projects.records().len()), (2, 0));
        let before = chat.view().usage.cost_usd;
        world.sleep(QUIET).await;
        assert_eq!(projects.summaries("shop").await, ["Summed up."]);
        assert!(chat.view().usage.cost_usd > before);
        assert!(everturn::budget_spent(&world.ledger(memory::BUDGET), world.now()).unwrap().usd > 0.0);

        chat.ask(&"later ".repeat(300)).await;
        world.sleep(QUIET).await;
        let [first, second] = &projects.records()[..] else { panic!("{:?}", projects.records()) };
        assert!(first.len() < 25_000 && first.contains("turn0") && first.contains("turn39"));
        assert!(second.contains("Summed up.\nUser: later") && !second.contains("turn39"));
        assert_eq!(chat.wake(), Wake::Never);
    });
}

#[test]
fn with_the_budget_spent_an_excerpt_serves() {
    sim::run(async |world: World| {
        let mut config = Config::default();
        config.budgets.insert(memory::BUDGET.into(), Budget { daily_usd: 0.0, daily_tokens: 0 });
        let projects = Projects::start(&world, config);
        let chat = projects.chat("chat", "shop").await;
        chat.ask(&"é\"".repeat(900)).await;
        chat.ask("The end").await;
        world.sleep(QUIET).await;
        let summary = &projects.summaries("shop").await[0];
        assert!(summary.len() <= 1024 && summary.contains("The end"), "{summary}");
        assert!(projects.records().is_empty() && chat.view().last_error.is_none());
    });
}

#[test]
fn in_place_of_a_summary_that_is_cut_off_an_excerpt_serves() {
    sim::run(async |world: World| {
        let projects = Projects::start(&world, Config::default());
        world.script(|asked| match asked.input().contains("<record>") {
            true => sim::Response::text("endless ".repeat(5000)),
            false => asked.obey(),
        });
        let chat = projects.chat("chat", "shop").await;
        chat.ask(&"word ".repeat(900)).await;
        chat.ask("The end").await;
        world.sleep(QUIET).await;
        assert!(world.asked().last().unwrap().input().contains("<record>"));
        assert!(projects.summaries("shop").await[0].contains("The end"));
    });
}

#[test]
fn the_memory_given_is_bounded_and_then_stays_as_it_is() {
    sim::run(async |world: World| {
        let projects = Projects::start(&world, Config::default());
        let writer = projects.chat("writer", "shop").await;
        let note = |number| call("remember", json!({ "text": format!("fact{number}. {}", "x".repeat(50)) }));
        for batch in (0..200).step_by(20).map(|first| first..first + 20) {
            answer(&writer, &batch.map(note).collect::<String>()).await;
        }
        assert!(answer(&writer, &note(200)).await.contains("forget one first"));
        for number in 0..205 {
            projects.chat(&format!("chat{number}"), "shop").await.ask(&format!("topic{number}.")).await;
            world.sleep(Duration::from_secs(1)).await;
        }
        assert_eq!(projects.summaries("shop").await.len(), 200);

        let reader = projects.chat("reader", "shop").await;
        let prompt = projects.prompt_of(&reader).await;
        assert!(prompt.len() <= 8192 && prompt.contains("topic204.") && prompt.contains("fact"), "{prompt}");
        assert!(!prompt.contains("topic20.") && prompt.contains("more are left out"));
        assert!(answer(&reader, &call("recall", json!({ "query": "TOPIC20." }))).await.contains("topic20."));

        projects.clone().ask("shop".into(), Request::Clear).await.unwrap();
        reader.crash();
        assert_eq!(projects.prompt_of(&reader).await, prompt);
        let fork = reader.fork("fork", None, Settings::default()).await.unwrap();
        assert_eq!(projects.prompt_of(&fork).await, prompt);
    });
}

#[test]
fn what_was_said_in_one_project_is_not_summed_up_in_another() {
    sim::run(async |world: World| {
        let projects = Projects::start(&world, Config::default());
        let chat = projects.chat("chat", "shop").await;
        chat.ask("Apples").await;
        let elsewhere = Settings { project: Some("lab".into()), ..Settings::default() };
        chat.fork("fork", None, elsewhere).await.unwrap().ask("Beakers").await;
        projects.chat("chat", "lab").await.ask("Clamps").await;
        world.sleep(QUIET).await;
        let lab = projects.summaries("lab").await.concat();
        assert!(lab.contains("Beakers") && lab.contains("Clamps") && !lab.contains("Apples"), "{lab}");
        assert_eq!(projects.summaries("shop").await, [""; 0]);
    });
}

#[test]
fn a_conversation_is_not_deleted_while_its_summary_cannot_be() {
    sim::run(async |world: World| {
        let projects = Projects::start(&world, Config::default());
        let chat = projects.chat("chat", "shop").await;
        chat.ask("Apples").await;
        world.sleep(QUIET).await;
        projects.is_down.set(true);
        let deleted = chat.call(async |it| Ok(it.delete().await)).await.unwrap();
        assert!(deleted.is_err() && chat.look().exists().unwrap());
        projects.is_down.set(false);
        chat.delete().await.unwrap();
        assert_eq!(projects.summaries("shop").await, [""; 0]);

        projects.chat("chat", "shop").await.ask("Pears").await;
        world.sleep(QUIET).await;
        assert!(projects.summaries("shop").await[0].contains("Pears"));
    });
}

#[test]
fn a_copy_under_another_id_leaves_the_originals_summary_alone() {
    sim::run(async |world: World| {
        let projects = Projects::start(&world, Config::default());
        let chat = projects.chat("chat", "shop").await;
        chat.ask("Apples").await;
        world.sleep(QUIET).await;
        let member: serde_json::Value = chat.look().note("local/memory.member").unwrap().unwrap();
        for (id, is_used) in [("used", true), ("unused", false)] {
            let copy = projects.chat(id, "shop").await;
            copy.commit(|tx| tx.set_note("local/memory.member", &member)).await.unwrap();
            if is_used {
                copy.ask("Pears").await;
                world.sleep(QUIET).await;
            }
            copy.delete().await.unwrap();
        }
        let summaries = projects.summaries("shop").await.concat();
        assert!(summaries.contains("Apples") && !summaries.contains("Pears"), "{summaries}");
    });
}
