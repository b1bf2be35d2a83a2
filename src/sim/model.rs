//! The provider behind scripted models. It streams in virtual time, keeps to its limits, and bills.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use futures::{StreamExt, future, stream};
use serde_json::json;

use super::faults::Fault as Injected;
use super::process::Process;
use super::script::Ending;
use super::{Asked, Response, World, contract, fail};
use crate::host::millis;
use crate::model::{
    Fault, ModelError, ModelEvent, ModelInfo, ModelRequest, ModelStream, Price, Provider, Reply, Stop, Usage,
};
use crate::{Block, ConversationId};

const BYTES_PER_TOKEN: usize = 4;
const BYTES_PER_IMAGE: usize = 4000;

type Script = Rc<dyn Fn(&Asked) -> Response>;

#[derive(Default)]
pub struct Models {
    pub script: RefCell<Option<Script>>,
    pub known: RefCell<BTreeMap<String, ModelInfo>>,
    pub asked: RefCell<Vec<Asked>>,
    /// By cache key: until when, and how many tokens.
    cached: RefCell<BTreeMap<String, (u64, u64)>>,
}

impl Models {
    pub fn info(&self, id: &str) -> ModelInfo {
        self.known.borrow().get(id).cloned().unwrap_or_else(|| ModelInfo {
            context_window: Some(200_000),
            max_output_tokens: Some(4000),
            price: Some(Price { input: 1.0, output: 5.0, ..Price::default() }),
            ..ModelInfo::default()
        })
    }
}

pub struct Scripted(pub World);

impl Provider for Scripted {
    fn model(&self, id: &str) -> ModelInfo {
        self.0.0.models.info(id)
    }

    fn stream(&self, request: &ModelRequest<'_>) -> ModelStream {
        let info = self.model(request.model);
        if let Err(flaw) = contract::check(request, &info) {
            fail(format!("a model request is invalid: {flaw}\n{:#?}", request.messages));
        }
        let process = self.0.0.current.borrow().clone();
        let process = process.unwrap_or_else(|| fail("a model was asked from outside any conversation"));
        let (asked, cache_key) =
            (Asked { cap: cap(&process), ..Asked::new(request) }, request.cache_key.to_owned());
        let connect = async move {
            process.gate().await;
            let connection = Connection::open(&process, asked, info, cache_key);
            stream::unfold(connection, async |mut connection| Some((connection.next().await?, connection)))
        };
        stream::once(connect).flatten().boxed_local()
    }
}

struct Connection {
    world: World,
    _busy: Rc<()>,
    /// Its place among the requests.
    index: usize,
    info: ModelInfo,
    input: Usage,
    output_bytes: usize,
    items: VecDeque<Result<ModelEvent, ModelError>>,
    /// When the stream began, how long it takes, and how many items it has.
    pace: (u64, u64, u64),
    sent: u64,
    stalls: bool,
}

impl Connection {
    fn open(process: &Process, mut asked: Asked, info: ModelInfo, cache_key: String) -> Self {
        let (world, object) = (&process.world, &process.object);
        let models = &world.0.models;
        (asked.conversation, asked.at) = (object.name.clone(), world.now());
        asked.cap = asked.cap.filter(|before| Some(*before) == cap(process));
        let mut input = Usage { input_tokens: input_tokens(&asked), ..Usage::default() };
        let Response { reply, duration, ending } = respond(world, &asked, &info, input.input_tokens);

        if let (Ok(_), Some(lifetime)) = (&reply, info.cache_lifetime) {
            let renewed = (asked.at + millis(lifetime), input.input_tokens);
            let before = models.cached.borrow_mut().insert(cache_key, renewed);
            let cached = before.filter(|(until, _)| asked.at < *until).map_or(0, |(_, tokens)| tokens);
            input.cache_read_tokens = cached.min(input.input_tokens);
            input.cache_write_tokens = input.input_tokens - input.cache_read_tokens;
        }
        let longest = asked.max_output_tokens.filter(|_| !asked.warm_only).or(asked.warm_only.then_some(0));
        let mut items: VecDeque<_> = match reply {
            Ok(reply) => events(world, reply, &asked.model, longest).into_iter().map(Ok).collect(),
            Err(error) => [Err(error)].into(),
        };
        let pace = (asked.at, millis(duration), items.len() as u64);
        if ending != Ending::Done {
            items.truncate(items.len() / 2);
        }
        let index = models.asked.borrow().len();
        models.asked.borrow_mut().push(asked);
        object.seen.borrow_mut().requests.push(index);
        world.0.changed.ring();
        let (world, _busy, stalls) = (world.clone(), Rc::clone(&process.busy), ending == Ending::Stall);
        Self { world, _busy, index, info, input, output_bytes: 0, items, pace, sent: 0, stalls }
    }

    async fn next(&mut self) -> Option<Result<Vec<ModelEvent>, ModelError>> {
        if self.items.is_empty() && self.stalls {
            future::pending::<()>().await;
        }
        let (item, (began, duration, count)) = (self.items.pop_front()?, self.pace);
        self.sent += 1;
        let due = began + duration * self.sent / count;
        self.world.0.clock.sleep(due.saturating_sub(self.world.now())).await;
        Some(item.map(|event| self.bill(event)))
    }

    /// Usage is reported only at the end, so the harness has to estimate a stream that is cut.
    fn bill(&mut self, event: ModelEvent) -> Vec<ModelEvent> {
        self.output_bytes += match &event {
            ModelEvent::Text(text) | ModelEvent::Thinking(text) => text.len(),
            ModelEvent::Arguments(bytes) => *bytes,
            _ => 0,
        };
        let usage = Usage { output_tokens: tokens(self.output_bytes), ..self.input };
        let is_done = matches!(event, ModelEvent::Done(_));
        let cost_usd = self.info.price.as_ref().map_or(0.0, |price| price.cost(&usage));
        self.update(|asked| (asked.billed, asked.is_accountable) = (Usage { cost_usd, ..usage }, is_done));
        if is_done { vec![ModelEvent::Usage(usage), event] } else { vec![event] }
    }

    fn update(&self, change: impl FnOnce(&mut Asked)) {
        self.world.0.models.asked.borrow_mut().get_mut(self.index).map(change);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.update(|asked| asked.closed_at = Some(self.world.now()));
        self.world.0.changed.ring();
    }
}

fn cap(process: &Process) -> Option<f64> {
    process.object.still().view(ConversationId::ROOT).ok()?.settings.max_cost_usd
}

fn respond(world: &World, asked: &Asked, info: &ModelInfo, input_tokens: u64) -> Response {
    if info.context_window.is_some_and(|window| input_tokens > window) {
        return Response::fail(ModelError::new(Fault::Overflow, "the prompt is too long"));
    }
    if world.strikes(Injected::ModelRefusal, &asked.conversation) {
        return Response::fail(ModelError::new(Fault::Transient, "overloaded"));
    }
    let script = world.0.models.script.borrow().clone();
    match script.map_or_else(|| asked.obey(), |script| script(asked)) {
        response if world.strikes(Injected::ModelCut, &asked.conversation) => response.cut(),
        response if world.strikes(Injected::ModelStall, &asked.conversation) => response.stall(),
        response => response,
    }
}

/// The stream of a reply, cut short at `longest` tokens. Its calls get ids, and its reasoning is signed.
fn events(world: &World, mut reply: Reply, model: &str, longest: Option<u64>) -> Vec<ModelEvent> {
    let mut room = longest.map_or(usize::MAX, |tokens| tokens as usize * BYTES_PER_TOKEN);
    let mut events = Vec::new();
    for mut block in std::mem::take(&mut reply.content) {
        let size = bytes(&block);
        match &mut block {
            Block::Text { text, .. } => {
                text.truncate(text.floor_char_boundary(room));
                events.extend(text.split_inclusive(' ').map(|word| ModelEvent::Text(word.to_owned())));
            }
            Block::Thinking { text, replay } => {
                text.truncate(text.floor_char_boundary(room));
                events.push(ModelEvent::Thinking(text.clone()));
                *replay = replay.as_ref().map(|_| json!({ "signed_by": model }));
            }
            Block::ToolCall(call) => {
                if call.id.is_empty() {
                    call.id = format!("call-{}", world.next_number());
                }
                events.push(ModelEvent::Arguments(size.min(room)));
            }
            Block::Image(_) => {}
        }
        reply.content.push(block);
        let Some(left) = room.checked_sub(size) else {
            reply.stop = Stop::Length;
            break;
        };
        room = left;
    }
    events.push(ModelEvent::Done(reply));
    events
}

fn input_tokens(asked: &Asked) -> u64 {
    let tools = asked.prompt.tools.iter().map(|tool| tool.name.len() + tool.description.len());
    let messages = asked.messages.iter().flat_map(|said| &said.content).map(bytes);
    tokens(asked.prompt.text().len() + tools.chain(messages).sum::<usize>())
}

fn bytes(block: &Block) -> usize {
    match block {
        Block::Text { text, .. } | Block::Thinking { text, .. } => text.len(),
        Block::ToolCall(call) => call.name.len() + json!(call.arguments).to_string().len(),
        Block::Image(_) => BYTES_PER_IMAGE,
    }
}

fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}
