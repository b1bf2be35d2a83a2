//! One stdio MCP server: its process, which is started again if it ends, and its state for people.

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;
use std::pin::pin;
use std::process::Stdio;
use std::rc::Rc;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use everturn::{CallResult, Error, ErrorCode, Result, ToolOutput, clip};
use everturn_mcp::client::stdio::{Client, Listed, Offered};
use everturn_mcp::client::{Runtime, Tools};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::channel::oneshot;
use futures::executor::block_on;
use futures::future::{Either, LocalBoxFuture, pending, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::{Map, Value, json};

use super::command::each_line;
use super::line::{self, TICK};
use super::mcp_config::Config;
use super::process::Group;
use super::{Attached, Stop, lock};

/// `npx` may have to download it first.
const STARTUP: Duration = Duration::from_secs(120);
/// How long the conversation is kept waiting for it. Its tools join later if need be.
const FIRST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const DEFAULT_TIMEOUT_SECONDS: u32 = 600;
/// All servers' tools must fit one document.
const ALL_TOOLS_BYTES: usize = 768 * 1024;
const RECENT_ERRORS: usize = 10;
const RECENT_LINES: usize = 100;
const LONGEST_LINE: usize = 500;
const UNKNOWN: &str = "The outcome is unknown: it may or may not have taken effect.";

pub struct McpServer {
    config: Config,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Set while it is ready.
    inbox: Option<UnboundedSender<Event>>,
    offered: Option<Offered>,
    revision: u64,
    refreshed_at: Option<u64>,
    /// Newest first.
    errors: VecDeque<Value>,
    /// Oldest first.
    stderr: VecDeque<Value>,
}

struct Call {
    tool: Listed,
    arguments: Map<String, Value>,
    meta: Value,
    answer: mpsc::Sender<Result<CallResult>>,
    /// Ends when the caller has stopped waiting.
    abandoned: oneshot::Receiver<()>,
}

enum Event {
    Line(Vec<u8>),
    Call(Box<Call>),
    Ended,
}

pub fn start_all(attached: &Arc<Attached>, stop: &Stop) {
    for name in attached.hands.servers.keys() {
        let (attached, name, stop) = (Arc::clone(attached), name.clone(), stop.clone());
        thread::spawn(move || {
            attached.hands.servers.get(&name).map(|it| it.supervise(&attached, &name, &stop))
        });
    }
    let since = Instant::now();
    let is_starting =
        || attached.hands.servers.values().any(|server| lock(&server.state).condition() == "connecting");
    while is_starting() && since.elapsed() < FIRST_WAIT && line::wait(TICK / 10, stop) {}
}

impl State {
    fn condition(&self) -> &'static str {
        match (&self.inbox, self.errors.is_empty()) {
            (Some(_), _) => "ready",
            (None, true) => "connecting",
            (None, false) => "failing",
        }
    }
}

impl McpServer {
    pub fn new(config: Config) -> Self {
        Self { config, state: Mutex::default() }
    }

    pub fn revision(&self) -> u64 {
        lock(&self.state).revision
    }

    /// The last that it listed.
    pub fn tools(&self) -> Vec<Listed> {
        lock(&self.state).offered.iter().flat_map(|offered| offered.tools.clone()).collect()
    }

    /// As `GET /v1/mcp` shows it.
    pub fn status(&self) -> Value {
        let state = lock(&self.state);
        let offered = state.offered.as_ref();
        json!({
            "state": state.condition(),
            "transport": "stdio",
            "protocol_version": offered.map(|it| &it.protocol_version),
            "refreshed_at": state.refreshed_at,
            "tools": offered.iter().flat_map(|it| &it.tools).map(Listed::name).collect::<Vec<_>>(),
            "warnings": offered.map(|it| it.warnings.clone()).unwrap_or_default(),
            "errors": state.errors,
            "stderr": state.stderr,
        })
    }

    pub fn call(
        &self,
        tool: Listed,
        arguments: Map<String, Value>,
        meta: Value,
        stop: &Stop,
    ) -> Result<ToolOutput> {
        let ((answer, answered), (_waiting, abandoned)) = (mpsc::channel(), oneshot::channel());
        let name = tool.name().to_owned();
        let call = Event::Call(Box::new(Call { tool, arguments, meta, answer, abandoned }));
        if lock(&self.state).inbox.as_ref().is_none_or(|inbox| inbox.unbounded_send(call).is_err()) {
            return Err(Error::failed("it is not running. The tool was not run."));
        }
        let (since, seconds) =
            (Instant::now(), self.config.timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, Into::into));
        let problem = loop {
            match answered.recv_timeout(TICK) {
                Ok(Ok(CallResult { content, structured, is_error })) => {
                    let mut output = ToolOutput::new(content);
                    (output.structured, output.is_error) = (structured, is_error);
                    return Ok(output);
                }
                Ok(Err(error)) if error.code == ErrorCode::Invalid => return Err(error),
                Ok(Err(error)) => break error.message,
                Err(mpsc::RecvTimeoutError::Disconnected) => break "its process has ended".to_owned(),
                Err(_) if stop.is_asked() => return Err(Error::failed("the call was stopped")),
                Err(_) if since.elapsed().as_secs() >= seconds.into() => {
                    break format!("it gave no answer in {seconds} s");
                }
                Err(_) => {}
            }
        };
        self.note_error(&format!("{name}: {problem}"));
        Err(Error::failed(format!("{problem}. {UNKNOWN}")))
    }

    fn note_error(&self, message: &str) {
        let errors = &mut lock(&self.state).errors;
        errors.push_front(json!({ "at": Native.now(), "message": clip(message, LONGEST_LINE) }));
        errors.truncate(RECENT_ERRORS);
    }

    fn note_output(&self, attached: &Attached, line: &[u8]) {
        let mut text = String::from_utf8_lossy(line).trim_end().to_owned();
        attached.hands.launcher.mask(&mut text);
        let stderr = &mut lock(&self.state).stderr;
        stderr.push_back(json!({ "at": Native.now(), "message": clip(&text, LONGEST_LINE) }));
        stderr.drain(..stderr.len().saturating_sub(RECENT_LINES));
    }

    fn supervise(&self, attached: &Arc<Attached>, name: &str, stop: &Stop) {
        let mut pause = TICK;
        loop {
            let since = Instant::now();
            let Err(Error { mut message, .. }) = self.run(attached, name);
            attached.hands.launcher.mask(&mut message);
            lock(&self.state).inbox = None;
            self.note_error(&message);
            let text = format!("The MCP server {name} failed: {message}. See `everturn mcp logs {name}`.");
            attached.tell("mcp_failed", json!({ "server": name, "message": message }), &text);
            pause = if since.elapsed() > LONGEST_PAUSE { TICK } else { LONGEST_PAUSE.min(pause * 4) };
            if !line::wait(pause, stop) {
                return;
            }
        }
    }

    /// One life of its process.
    fn run(&self, attached: &Arc<Attached>, name: &str) -> Result<std::convert::Infallible> {
        let (inbox, mut events) = unbounded();
        let (mut group, lines) = self.launch(attached, name, inbox.clone())?;
        let client = Client::new(move |line| drop(lines.send(line)), Rc::new(Native));
        let list = || self.list(&client, attached, &inbox).boxed_local();
        let mut work = FuturesUnordered::from_iter([list()]);
        block_on(async {
            loop {
                let done = async { if work.is_empty() { pending().await } else { work.next().await } };
                let next = match select(pin!(done), events.next()).await {
                    Either::Left((done, _)) => Either::Left(done),
                    Either::Right((event, _)) => Either::Right(event),
                };
                match next {
                    Either::Left(done) => done.unwrap_or(Ok(()))?,
                    Either::Right(Some(Event::Line(line))) => match client.receive(&line) {
                        Ok(true) if lock(&self.state).inbox.is_some() => work.push(list()),
                        Ok(_) => {}
                        // Some servers log there by mistake.
                        Err(_) => self.note_output(attached, &line),
                    },
                    Either::Right(Some(Event::Call(call))) => {
                        work.push(carry_out(&client, *call).map(Ok).boxed_local())
                    }
                    Either::Right(_) => return Ok::<_, Error>(()),
                }
            }
        })?;
        // Its output closes a moment before its exit can be seen.
        thread::sleep(TICK / 4);
        Err(Error::failed(match group.child.try_wait() {
            Ok(Some(status)) => format!("its process ended with {status}"),
            _ => "it closed its output".to_owned(),
        }))
    }

    /// Each pipe has a thread, so that a server which does not read holds nothing up.
    fn launch(
        &self,
        attached: &Arc<Attached>,
        name: &str,
        inbox: UnboundedSender<Event>,
    ) -> Result<(Group, mpsc::Sender<String>)> {
        let Config { command: program, args, env, cwd, .. } = &self.config;
        let mut command = attached.hands.launcher.command(program);
        command.args(args).envs(env).current_dir(Path::new(attached.hands.root.path()).join(cwd));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group =
            Group::start(command).map_err(|error| Error::failed(format!("cannot run {program}: {error}")))?;
        let child = &mut group.child;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, stdout), stderr) = pipes.ok_or_else(|| Error::failed("it has no pipes"))?;
        let (lines, outgoing) = mpsc::channel::<String>();
        thread::spawn(move || {
            outgoing.into_iter().try_for_each(|line| stdin.write_all((line + "\n").as_bytes()))
        });
        thread::spawn(move || {
            each_line(stdout, |line| drop(inbox.unbounded_send(Event::Line(line.to_vec()))));
            inbox.unbounded_send(Event::Ended).is_ok()
        });
        let (attached, name) = (Arc::clone(attached), name.to_owned());
        thread::spawn(move || {
            let server = attached.hands.servers.get(&name);
            server.map(|server| each_line(stderr, |line| server.note_output(&attached, line)))
        });
        Ok((group, lines))
    }

    async fn list(&self, client: &Client, attached: &Attached, inbox: &UnboundedSender<Event>) -> Result<()> {
        let hands = &attached.hands;
        let approval = self.config.approval.clone().unwrap_or(Tools::All(hands.needs_approval));
        let offered =
            match select(pin!(client.list(&approval, hands.launcher.secrets())), Native.sleep(STARTUP)).await
            {
                Either::Left((offered, _)) => offered?,
                Either::Right(_) => {
                    return Err(Error::failed(format!("it listed no tools in {} s", STARTUP.as_secs())));
                }
            };
        let room = ALL_TOOLS_BYTES / hands.servers.len().max(1);
        if serde_json::to_vec(&offered.tools)?.len() > room {
            return Err(Error::failed(format!("its tools' definitions are over {room} bytes")));
        }
        let mut state = lock(&self.state);
        state.revision += u64::from(state.offered.as_ref().is_none_or(|old| old.tools != offered.tools));
        (state.offered, state.inbox, state.refreshed_at) =
            (Some(offered), Some(inbox.clone()), Some(Native.now()));
        Ok(())
    }
}

async fn carry_out(client: &Client, Call { tool, arguments, meta, answer, abandoned }: Call) {
    if let Either::Left((result, _)) = select(pin!(client.call(&tool, arguments, &meta)), abandoned).await {
        let sendable =
            |ToolOutput { content, structured, is_error, .. }| CallResult { content, structured, is_error };
        let _ = answer.send(result.map(sendable));
    }
}

struct Native;

impl Runtime for Native {
    fn now(&self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        let (sleeping, woken) = oneshot::channel::<()>();
        thread::spawn(move || {
            thread::sleep(duration);
            drop(sleeping);
        });
        woken.map(drop).boxed_local()
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }

    /// The client's only background work is farewells, which it needs for HTTP alone.
    fn spawn(&self, _: LocalBoxFuture<'static, ()>) {}
}
