//! Tasks that own tasks: joins, and aborting from the bottom up.

use crate::support::*;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Join {
    All,
    Any,
    FailFast,
}

#[derive(Clone, Serialize, Deserialize)]
struct Node(String, Phase);

#[derive(Clone, Serialize, Deserialize)]
enum Phase {
    /// Sleeps for this many hours, then posts its name.
    Leaf(u32),
    Post,
    Branch(Join, Vec<Node>),
    Gather(Vec<Handle<Node>>),
}

impl Task for Node {
    const NAME: &str = "test.node";
    type Output = String;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        let Self(name, phase) = self;
        match phase {
            Phase::Leaf(hours) => Ok(Next::sleep(hours * HOUR, Self(name, Phase::Post))),
            Phase::Post => post(&cx, &name).await.map(|()| Next::done(name)),
            Phase::Branch(join, nodes) => Ok(Next::commit(move |tx| {
                let children = nodes.into_iter().map(|node| tx.spawn(node)).collect::<Result<Vec<_>>>()?;
                let next = Self(name, Phase::Gather(children.clone()));
                Ok(match join {
                    Join::All => Next::all(children, next),
                    Join::Any => Next::any(children, next),
                    Join::FailFast => Next::fail_fast(children, next),
                })
            })),
            Phase::Gather(children) => {
                let describe = |child| {
                    Ok(match cx.outcome(child)? {
                        Some(Ok(output)) => output,
                        Some(Err(error)) => format!("{:?}", error.code),
                        None => "live".into(),
                    })
                };
                Ok(Next::done(children.into_iter().map(describe).collect::<Result<Vec<_>>>()?.join(" ")))
            }
        }
    }

    async fn clean_up(self, cx: Cx, cause: Error) -> Result<()> {
        if cause.code == ErrorCode::Aborted { post(&cx, &format!("undo {}", self.0)).await } else { Ok(()) }
    }
}

fn leaf(name: &str, hours: u32) -> Node {
    Node(name.into(), Phase::Leaf(hours))
}

async fn plant(world: &World, join: Join, nodes: Vec<Node>) -> (Client, Handle<Node>) {
    accept_posts(world);
    world.install(Extension::new("tree").task::<Node>());
    let chat = world.client("chat");
    let root = spawn(&chat, Node("root".into(), Phase::Branch(join, nodes))).await;
    (chat, root)
}

fn joins(join: Join, expected: &str, posts: &[&str]) {
    sim::check(async |world: World| {
        let (chat, root) = plant(&world, join, vec![leaf("a", 1), leaf("declined", 2), leaf("c", 3)]).await;
        assert_eq!(outcome(&world, &chat, root).await.unwrap(), expected);
        let mut posted = posted(&world);
        posted.sort();
        assert_eq!(posted, posts);
    });
}

#[test]
fn all_waits_for_every_child() {
    joins(Join::All, "a Failed c", &["a", "c", "declined"]);
}

#[test]
fn any_waits_for_the_first_and_the_rest_end_with_their_owner() {
    joins(Join::Any, "a live live", &["a", "undo c", "undo declined"]);
}

#[test]
fn fail_fast_aborts_the_rest() {
    joins(Join::FailFast, "a Failed Aborted", &["a", "declined", "undo c"]);
}

#[test]
fn an_abort_cleans_up_from_the_bottom() {
    sim::check(async |world: World| {
        let middle = Node("middle".into(), Phase::Branch(Join::All, vec![leaf("leaf", 100)]));
        let (chat, root) = plant(&world, Join::All, vec![middle]).await;
        world.sleep(HOUR).await;
        let tasks = chat.look().tasks().unwrap();
        let owners: Vec<_> = tasks.iter().map(|task| task.owner).collect();
        assert_eq!(owners, [None, Some(root.id()), Some(tasks[1].id)]);
        assert_eq!(
            (&tasks[1].waits_for[..], tasks[2].until.map(Wake::At)),
            (&[tasks[2].id][..], Some(chat.wake()))
        );

        stop(&chat).await;
        assert_eq!(outcome(&world, &chat, root).await.unwrap_err().code, ErrorCode::Aborted);
        assert_eq!(posted(&world), ["undo leaf", "undo middle", "undo root"]);
    });
}

#[test]
fn a_tool_can_hand_its_call_to_a_task() {
    sim::check(async |world: World| {
        accept_posts(&world);
        let wait = async |_, job: Job| Ok(ToolOutput::task(leaf(["done", "declined"][job.id as usize], 48)));
        world.install(Extension::new("tree").task::<Node>().tool(Tool::new("wait", wait).replay_safe()));
        let answer = world.client("chat").ask("call wait {\"id\": 0}\ncall wait {\"id\": 1}").await;
        assert_eq!((text(&answer), posted(&world).len()), ("done\ndeclined", 2));
    });
}
