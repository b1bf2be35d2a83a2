//! What the tests share.

pub use everturn::model::{Fault, ModelError, Reply, Stop};
pub use everturn::prelude::*;
pub use everturn::sim::{self, Asked, Client, Response, Role, World};
pub use everturn::{
    Answer, Approval, Call, Entry, EntryKind, ErrorCode, Image, Progress, Status, Submission, TaskStatus,
    Wake, WhenBusy, limits,
};
pub use serde_json::json;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

pub fn seeds(default: u64) -> u64 {
    std::env::var("EVERTURN_SEEDS").map_or(default, |count| count.parse().unwrap())
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Do a job.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Job {
    pub id: u32,
    pub ms: u64,
}

/// A tool that notes and answers `{name} {id}`, and takes `ms` in between.
pub fn job(world: &World, name: &'static str) -> Tool {
    let world = world.clone();
    Tool::new(name, async move |_, job: Job| {
        world.note(format!("{name} {}", job.id));
        world.sleep(ms(job.ms)).await;
        Ok(format!("{name} {}", job.id))
    })
}

/// `lookup` is replay-safe, `pay` is not, and `refund` needs approval.
pub fn shop(world: &World) -> Extension {
    Extension::new("shop")
        .tool(job(world, "lookup").replay_safe())
        .tool(job(world, "pay"))
        .tool(job(world, "refund").needs_approval())
}

/// The client of `chat`, with the shop installed.
pub fn shopper(world: &World) -> Client {
    world.install(shop(world));
    world.client("chat")
}

pub fn text(submission: &Submission) -> &str {
    assert_eq!(submission.status, Progress::Done, "{submission:?}");
    submission.text.as_deref().unwrap()
}

pub fn of_kind(chat: &Client, kind: EntryKind) -> Vec<Entry> {
    chat.entries().into_iter().filter(|entry| entry.kind == kind).collect()
}

/// The text of each input, result and finished answer.
pub fn said(chat: &Client) -> Vec<String> {
    let entries = chat.entries().into_iter().filter(|entry| !entry.aborted);
    entries.map(|entry| entry.text()).filter(|text| !text.is_empty()).collect()
}

pub fn last_asked(world: &World) -> Asked {
    world.asked().pop().unwrap()
}

pub fn words(count: usize) -> String {
    (0..count).map(|n| format!("w{n} ")).collect()
}

pub fn steer(text: &str) -> Input {
    Input { when_busy: WhenBusy::Steer, ..Input::text(text) }
}

pub fn aside(text: &str) -> Input {
    Input { append_only: true, ..Input::text(text) }
}

pub fn fails(fault: Fault, message: &str) -> Response {
    Response::fail(ModelError::new(fault, message))
}

pub async fn answer_to(chat: &Client, input: Input) -> Submission {
    chat.settled(&chat.submit(input).await.unwrap().id).await
}

pub async fn stop(chat: &Client) {
    chat.call(async |chat| chat.abort().await).await.unwrap();
}

pub async fn set_paused(chat: &Client, paused: bool) {
    chat.call(async |chat| chat.set_paused(paused).await).await.unwrap();
}

pub async fn approval(world: &World, chat: &Client) -> Approval {
    world.until(|| !chat.view().approvals.is_empty()).await;
    chat.view().approvals.remove(0)
}

pub async fn decide(chat: &Client, approval: &Approval, approved: bool) -> Result<()> {
    let answer = Answer { approved, ..Answer::default() };
    chat.call(async |chat| chat.decide(approval.id, &answer).await).await
}

pub async fn spawn<T: Task + Clone>(chat: &Client, task: T) -> Handle<T> {
    chat.commit(|tx| tx.spawn(task.clone())).await.unwrap()
}

pub async fn outcome<T: Task>(world: &World, chat: &Client, task: Handle<T>) -> Result<T::Output> {
    world.until(|| chat.look().outcome(task).unwrap().is_some()).await;
    chat.look().outcome(task).unwrap().unwrap()
}

/// Answers every HTTP request after a while. [`post`] is how a task, which can capture nothing, has effects.
pub fn accept_posts(world: &World) {
    let clock = world.clone();
    world.serve(async move |request| {
        clock.sleep(ms(200)).await;
        Ok((if request.url.contains("declined") { 402 } else { 200 }, String::new()))
    });
}

pub async fn post(cx: &Cx, what: &str) -> Result<()> {
    cx.step(what, async |key| {
        let response = cx.http().send(everturn::http::Request::post_json(what, key.into_bytes())).await?;
        if response.is_success() { Ok(()) } else { Err(Error::failed(what)) }
    })
    .await
}

/// What was posted, as a service that honours idempotency keys sees it.
pub fn posted(world: &World) -> Vec<String> {
    let mut keys = std::collections::BTreeSet::new();
    world.requests().into_iter().filter(|request| keys.insert(request.body.clone())).map(|r| r.url).collect()
}

/// The start of a PNG file, which is all that the harness reads.
pub fn png(side: u32) -> Block {
    let header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    Block::Image(Image::new(
        &[header, &side.to_be_bytes()[..], &side.to_be_bytes(), &[8, 6, 0, 0, 0]].concat(),
    ))
}

/// Hand a prompt to a sub-agent.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Prompt {
    prompt: String,
}

#[derive(Serialize, Deserialize)]
enum Delegate {
    Start(String),
    Collect(Signal<Submission>),
}

impl Task for Delegate {
    const NAME: &str = "test.delegate";
    type Output = String;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        Ok(match self {
            Self::Start(prompt) => Next::commit(|tx| {
                let child = tx.create_conversation(Settings::default())?;
                let answer = tx.ask(child, Input::text(prompt))?;
                Ok(Next::wait(&answer.clone(), Self::Collect(answer)))
            }),
            Self::Collect(answer) => {
                let answer = cx.signal(&answer)?.unwrap();
                Next::done(answer.reason.map_or(answer.text.unwrap_or_default(), |why| format!("{why:?}")))
            }
        })
    }
}

/// The tool `delegate`.
pub fn delegation() -> Extension {
    let start = async |_, job: Prompt| Ok(ToolOutput::task(Delegate::Start(job.prompt)));
    Extension::new("delegation").tool(Tool::new("delegate", start).replay_safe()).task::<Delegate>()
}

pub fn delegate(prompt: &str) -> String {
    format!("call delegate {}\n", json!({ "prompt": prompt }))
}
