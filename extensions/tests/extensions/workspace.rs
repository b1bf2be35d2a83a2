use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use everturn::Answer;
use everturn::prelude::*;
use everturn::sim::{self, Client, World};
use everturn_extensions::subagent::{self, Agent};
use everturn_extensions::workspace::{self, Environment, Pending, Rewrite, Shell};
use futures::FutureExt;
use serde_json::json;

use crate::{answer, call};

/// A computer outside the conversation, which a crash does not turn back.
pub struct Machine {
    world: World,
    pub files: RefCell<BTreeMap<String, Vec<u8>>>,
}

impl Environment for Machine {
    fn list<'a>(&'a self, _: &'a Cx, directory: &'a str) -> Pending<'a, Vec<(String, u64)>> {
        let files = self.files.borrow();
        let under = files.iter().filter(|(path, _)| path.starts_with(directory));
        let listed = under.map(|(path, content)| (path.clone(), content.len() as u64)).collect();
        async { Ok(listed) }.boxed_local()
    }

    fn read<'a>(&'a self, _: &'a Cx, path: &'a str) -> Pending<'a, Option<Vec<u8>>> {
        async move { Ok(self.files.borrow().get(path).cloned()) }.boxed_local()
    }

    fn change<'a>(&'a self, cx: &'a Cx, path: &'a str, rewrite: Rewrite<'a>) -> Pending<'a, String> {
        async move {
            let (content, summary) = rewrite(self.read(cx, path).await?.as_deref())?;
            self.files.borrow_mut().insert(path.to_owned(), content);
            Ok(summary)
        }
        .boxed_local()
    }

    fn shell(&self) -> Option<&dyn Shell> {
        Some(self)
    }
}

impl Shell for Machine {
    fn run<'a>(&'a self, _: &'a Cx, directory: &'a str, command: &'a str) -> Pending<'a, ToolOutput> {
        async move {
            self.world.note(format!("{directory}$ {command}"));
            Ok(ToolOutput::text("ran"))
        }
        .boxed_local()
    }
}

pub fn install_machine(world: &World) -> Rc<Machine> {
    let files = BTreeMap::from([("/src/a.txt".to_owned(), b"x".to_vec())]).into();
    let machine = Rc::new(Machine { world: world.clone(), files });
    world.install(workspace::extension(
        [("machine".to_owned(), machine.clone() as Rc<dyn Environment>)].into(),
    ));
    machine
}

pub async fn working_in(world: &World, environment: &str) -> Client {
    let chat = world.client(environment);
    chat.configure(|settings| settings.environment = Some(environment.to_owned())).await.unwrap();
    chat
}

/// An edit that shows if it is made twice.
fn doubling() -> String {
    call("edit", json!({ "path": "a.txt", "old_text": "x", "new_text": "xx", "replace_all": true }))
}

fn reading() -> String {
    call("read", json!({ "path": "a.txt" }))
}

#[test]
fn a_stored_file_changes_exactly_once_and_a_fork_sees_it_as_it_was() {
    sim::check(async |world: World| {
        world.install(workspace::extension(BTreeMap::new()));
        let chat = world.client("chat");
        answer(&chat, &call("write", json!({ "path": "a.txt", "content": "x" }))).await;
        let fork = chat.fork("fork", None, Settings::default()).await.unwrap();
        assert_eq!(answer(&chat, &doubling()).await, "a.txt: 1 line replaced by 1 from line 1.");
        assert_eq!(answer(&chat, &reading()).await, "xx");
        let changes = chat.entries().into_iter().filter(|entry| json!(entry.kind) == "everturn.file");
        assert_eq!(changes.count(), 2);
        // The parent may be out of reach, which the model is told.
        let inherited = answer(&fork, &reading()).await;
        assert!(inherited == "x" || (!world.is_calm() && inherited != "xx"), "{inherited}");
    });
}

#[test]
fn a_command_waits_for_approval_and_runs_at_most_once() {
    sim::check(async |world: World| {
        install_machine(&world);
        let chat = working_in(&world, "machine:/src").await;
        let id = chat.send(&call("bash", json!({ "command": "make" }))).await;
        world.until(|| !chat.view().approvals.is_empty()).await;
        assert!(world.notes().is_empty());
        let (asked, yes) = (chat.view().approvals[0].id, Answer { approved: true, ..Answer::default() });
        chat.call(async |chat| chat.decide(asked, &yes).await).await.unwrap();
        let text = chat.settled(&id).await.text.unwrap();
        match world.notes().as_slice() {
            [ran] => {
                assert!(ran == "/src$ make" && (text == "ran" || text.contains("interrupted")), "{text}")
            }
            others => assert!(others.is_empty() && text.contains("interrupted"), "{others:?} {text}"),
        }
    });
}

#[test]
fn an_edit_elsewhere_is_not_made_again_after_a_crash() {
    sim::check(async |world: World| {
        let machine = install_machine(&world);
        let chat = working_in(&world, "machine:/src").await;
        let told = answer(&chat, &doubling()).await;
        let content = answer(&chat, &reading()).await;
        assert!(content == "xx" || (content == "x" && told.contains("interrupted")), "{content} {told}");
        assert_eq!(machine.files.borrow()["/src/a.txt"], content.as_bytes());
    });
}

#[test]
fn each_conversation_has_the_files_and_tools_of_its_own_environment() {
    sim::run(async |world: World| {
        install_machine(&world);
        let cases = [
            ("machine:/src", "a.txt (1 bytes)\n", true),
            ("workspace:/src", "There are no files under /src.", false),
            ("nowhere", "there is no environment \"nowhere\"", false),
        ];
        for (environment, listing, has_shell) in cases {
            let listed = answer(&working_in(&world, environment).await, "call list {}").await;
            assert!(listed.contains(listing), "{listed}");
            assert_eq!(world.asked().last().unwrap().tools().contains(&"bash"), has_shell);
        }
    });
}

#[test]
fn a_sub_agent_can_work_in_another_environment() {
    sim::run(async |world: World| {
        install_machine(&world);
        let (environment, extensions) =
            (Some("machine:/src".to_owned()), Some(vec![workspace::NAME.to_owned()]));
        let settings = Settings { environment, extensions, ..Settings::default() };
        world.install(subagent::extension(
            [("builder".to_owned(), Agent { settings, ..Agent::default() })].into(),
        ));
        let chat = world.client("chat");
        let job = json!({ "agent": "builder", "task": reading() });
        assert_eq!(answer(&chat, &call("subagent", job)).await, "x");
        let offers_bash: Vec<_> = world.asked().iter().map(|asked| asked.tools().contains(&"bash")).collect();
        assert_eq!(offers_bash, [false, true, true, false]);
    });
}
