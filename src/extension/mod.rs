//! Named bundles of tools, prompt sections, hooks, tasks and virtual models.

mod hooks;
mod offer;
mod registry;
mod schema;
mod tool;

use std::rc::Rc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
pub use hooks::{Failure, Outgoing, Routing, Verdict};
pub use offer::{Exposure, Selection};
pub use registry::Registry;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
pub use tool::{IntoOutput, Tool, ToolOutput};

use crate::model::Reply;
use crate::task::kind::Kind;
use crate::{Call, Conversation, Cx, Entry, Result, Settings, Signal, Task};

pub type Callback<A, R> = Rc<dyn Fn(Cx, A) -> LocalBoxFuture<'static, Result<R>>>;
type DeletionHook = Rc<dyn Fn(Conversation) -> LocalBoxFuture<'static, Result<()>>>;
type Condition = Rc<dyn Fn(&Settings) -> bool>;
type SignalCheck = fn(&RawValue) -> serde_json::Result<()>;

/// A named bundle that conversations select. Only its name is ever stored.
///
/// Hooks run in the order they were installed. One that is cut off runs again, so keep what must not
/// change in a [memo](Cx::memo). One that returns an error fails the run, or the tool call, visibly.
#[derive(Clone, Default)]
#[must_use]
pub struct Extension {
    name: String,
    always_on: bool,
    condition: Option<Condition>,
    before_delete: Vec<DeletionHook>,
    pub(crate) tools: Vec<Rc<Tool>>,
    tool_sources: Vec<Callback<(), Vec<Tool>>>,
    tasks: Vec<Kind>,
    signals: Vec<(String, SignalCheck)>,
    models: Vec<(String, Callback<Routing, String>)>,
    pub(crate) resources: Vec<Rc<dyn std::any::Any>>,
    pub(crate) sections: Vec<(String, Callback<(), String>)>,
    pub(crate) before_request: Vec<Callback<Outgoing, Outgoing>>,
    pub(crate) after_response: Vec<Callback<Reply, Reply>>,
    pub(crate) before_tool: Vec<Callback<Call, Verdict>>,
    pub(crate) after_tool: Vec<Callback<(Call, ToolOutput), ToolOutput>>,
    pub(crate) before_compaction: Vec<Callback<Vec<Rc<Entry>>, Option<String>>>,
    pub(crate) before_finish: Vec<Callback<String, Option<String>>>,
}

impl Extension {
    /// An empty extension.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Uses it in every conversation, whatever that selects. Its tools can still be narrowed.
    pub fn always_on(self) -> Self {
        Self { always_on: true, ..self }
    }

    /// Uses it only while a conversation's settings meet a condition.
    pub fn only_if(self, condition: impl Fn(&Settings) -> bool + 'static) -> Self {
        Self { condition: Some(Rc::new(condition)), ..self }
    }

    /// Adds a tool. Of two with the same name, the one installed later is offered.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(Rc::new(tool));
        self
    }

    /// Adds tools that are not known beforehand. `source` is asked before each model request and each tool
    /// call, so it should be quick.
    pub fn tools_from(mut self, source: impl AsyncFn(Cx) -> Result<Vec<Tool>> + 'static) -> Self {
        self.tool_sources.push(erase(async move |cx, ()| source(cx).await));
        self
    }

    /// Adds a kind of task. Its live tasks run whether or not their conversation selects the extension.
    pub fn task<T: Task>(mut self) -> Self {
        self.tasks.push(Kind::of::<T>());
        self
    }

    /// Gives its tasks a value that is not stored, such as a client with its keys. They read it with
    /// [`Cx::resource`].
    pub fn resource<T: 'static>(mut self, value: Rc<T>) -> Self {
        self.resources.push(value);
        self
    }

    /// Lets a signal be sent from outside, such as by a webhook. A value of another type is refused.
    pub fn signal<V: DeserializeOwned>(mut self, signal: &Signal<V>) -> Self {
        self.signals
            .push((signal.name().to_owned(), |value| serde_json::from_str::<V>(value.get()).map(drop)));
        self
    }

    /// Adds a part of the system prompt, computed before each request. Each change is stored as an entry
    /// and can cost the provider's cache, so leave the clock out of it.
    pub fn section(mut self, name: &str, render: impl AsyncFn(Cx) -> Result<String> + 'static) -> Self {
        self.sections.push((format!("{}.{name}", self.name), erase(async move |cx, ()| render(cx).await)));
        self
    }

    /// Adds a model name, such as `virtual:auto`, for which `route` picks the real model of each request.
    /// It is asked again after each failure.
    pub fn virtual_model(
        mut self,
        name: &str,
        route: impl AsyncFn(Cx, Routing) -> Result<String> + 'static,
    ) -> Self {
        self.models.push((name.to_owned(), erase(route)));
        self
    }

    /// Can change what one request sends. Nothing of the change is stored.
    pub fn before_request(mut self, hook: impl AsyncFn(Cx, Outgoing) -> Result<Outgoing> + 'static) -> Self {
        self.before_request.push(erase(hook));
        self
    }

    /// Can change a response before it is stored. Clients have already been shown its text.
    pub fn after_response(mut self, hook: impl AsyncFn(Cx, Reply) -> Result<Reply> + 'static) -> Self {
        self.after_response.push(erase(hook));
        self
    }

    /// Decides whether a tool call runs, and with what.
    pub fn before_tool(mut self, hook: impl AsyncFn(Cx, Call) -> Result<Verdict> + 'static) -> Self {
        self.before_tool.push(erase(hook));
        self
    }

    /// Can change a tool's output before it is stored.
    pub fn after_tool(
        mut self,
        hook: impl AsyncFn(Cx, Call, ToolOutput) -> Result<ToolOutput> + 'static,
    ) -> Self {
        self.after_tool.push(erase(async move |cx, (call, output)| hook(cx, call, output).await));
        self
    }

    /// Is given the entries that a compaction will replace, and can return the summary itself.
    pub fn before_compaction(
        mut self,
        hook: impl AsyncFn(Cx, Vec<Rc<Entry>>) -> Result<Option<String>> + 'static,
    ) -> Self {
        self.before_compaction.push(erase(hook));
        self
    }

    /// Removes what the extension keeps elsewhere, before any conversation is deleted. An error leaves the
    /// conversation in place, for the deletion to be tried again.
    pub fn before_delete(mut self, hook: impl AsyncFn(Conversation) -> Result<()> + 'static) -> Self {
        let hook = Rc::new(hook);
        self.before_delete.push(Rc::new(move |conversation| {
            let hook = Rc::clone(&hook);
            async move { hook(conversation).await }.boxed_local()
        }));
        self
    }

    /// Is given a run's final answer, and can return a message that makes the run go on.
    pub fn before_finish(
        mut self,
        hook: impl AsyncFn(Cx, String) -> Result<Option<String>> + 'static,
    ) -> Self {
        self.before_finish.push(erase(hook));
        self
    }
}

fn erase<A: 'static, R>(callback: impl AsyncFn(Cx, A) -> Result<R> + 'static) -> Callback<A, R> {
    let callback = Rc::new(callback);
    Rc::new(move |cx, argument| {
        let callback = Rc::clone(&callback);
        async move { callback(cx, argument).await }.boxed_local()
    })
}
