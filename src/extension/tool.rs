use std::cell::LazyCell;
use std::rc::Rc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Callback, Exposure, erase, schema};
use crate::model::ToolSpec;
use crate::{Block, Cx, Error, Id, Result, Task, Tx, limits, text};

const LONGEST_NAME: usize = 64;

type TypeCheck = fn(&Value) -> Result<()>;
/// Worked out on first use, so that a tool which no conversation selects costs a start nothing.
type LazySpec = Rc<LazyCell<Rc<ToolSpec>, Box<dyn FnOnce() -> Rc<ToolSpec>>>>;
pub type Spawn = Box<dyn FnOnce(&mut Tx<'_>) -> Result<Id>>;

/// A function that a model can call.
///
/// ```
/// use everturn::prelude::*;
///
/// /// Look up an order.
/// #[derive(Deserialize, JsonSchema)]
/// struct Lookup {
///     id: u32,
/// }
///
/// async fn lookup(_cx: Cx, order: Lookup) -> Result<String> {
///     Ok(format!("Order {} has shipped.", order.id))
/// }
///
/// let shop = Extension::new("shop").tool(Tool::new("lookup", lookup).replay_safe());
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tool {
    name: Rc<str>,
    pub(super) spec: LazySpec,
    pub(crate) replay_safe: bool,
    pub(crate) read_only: bool,
    pub(crate) needs_approval: bool,
    pub(crate) exposure: Exposure,
    pub(crate) timeout: Duration,
    /// Whether the arguments deserialize, for a tool that has a type for them.
    fits_type: TypeCheck,
    pub(crate) run: Callback<Value, ToolOutput>,
}

impl Tool {
    /// A tool whose parameters are the type `A`, and whose description is that type's doc comment.
    ///
    /// Arguments that do not fit the type or its schema, and an error from `run`, become a result that the model reads.
    pub fn new<A, R>(name: &str, run: impl AsyncFn(Cx, A) -> Result<R> + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        R: IntoOutput,
    {
        let run = erase(async move |cx, arguments| run(cx, parse(&arguments)?).await?.into_output());
        Self::build(name, Box::new(schema::of::<A>), |arguments| parse::<A>(arguments).map(drop), run)
    }

    /// A tool whose parameters are a JSON Schema that is known only at run time.
    pub fn from_schema<R: IntoOutput>(
        name: &str,
        description: impl Into<String>,
        parameters: Value,
        run: impl AsyncFn(Cx, Map<String, Value>) -> Result<R> + 'static,
    ) -> Self {
        let run = erase(async move |cx, arguments| {
            run(cx, serde_json::from_value(arguments)?).await?.into_output()
        });
        let description = description.into();
        Self::build(name, Box::new(|| (description, parameters)), |_| Ok(()), run)
    }

    /// Declares that running it twice does no harm, perhaps because it uses [`Cx::idempotency_key`]. Only
    /// then is a call that was cut off run again.
    pub fn replay_safe(self) -> Self {
        Self { replay_safe: true, ..self }
    }

    /// Declares that it changes nothing. That makes it [replay-safe](Self::replay_safe), and the model is not told
    /// of calls of it that a rewind has hidden.
    pub fn read_only(self) -> Self {
        Self { read_only: true, replay_safe: true, ..self }
    }

    /// Makes each call wait until a person approves it.
    pub fn needs_approval(self) -> Self {
        Self { needs_approval: true, ..self }
    }

    /// How long a call may run. The default is 10 minutes. To wait longer, return a [task](ToolOutput::task).
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Hides it from the model, until it is found or for good.
    pub fn exposure(self, exposure: Exposure) -> Self {
        Self { exposure, ..self }
    }

    /// Who is told of it.
    pub fn exposed(&self) -> Exposure {
        self.exposure
    }

    /// What a model is told of it.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// Replaces the description.
    pub fn description(self, description: impl Into<String>) -> Self {
        let (description, spec) = (description.into(), self.spec);
        Self { spec: lazy(move || ToolSpec { description, ..ToolSpec::clone(&spec) }), ..self }
    }

    /// The name that models see. Characters that providers refuse have become `_`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Makes the corrections that the schema leaves no doubt about, and says whether the arguments then fit.
    /// Those that fit already are left as they are.
    pub(crate) fn accept(&self, arguments: &mut Map<String, Value>) -> Result<()> {
        let mut given = Value::Object(std::mem::take(arguments));
        let mut verdict = self.check(&given);
        if verdict.is_err() {
            let mut corrected = given.clone();
            crate::schema::correct(&self.spec.parameters, &mut corrected);
            let is_usable = corrected.is_object() && limits::check_nesting("arguments", [&corrected]).is_ok();
            if is_usable && corrected != given {
                (verdict, given) = (self.check(&corrected), corrected);
            }
        }
        *arguments = given.as_object_mut().map(std::mem::take).unwrap_or_default();
        verdict
    }

    fn check(&self, arguments: &Value) -> Result<()> {
        (self.fits_type)(arguments)?;
        crate::schema::validate(&self.spec.parameters, arguments).map_err(bad)
    }

    fn build(
        name: &str,
        describe: Box<dyn FnOnce() -> (String, Value)>,
        fits_type: TypeCheck,
        run: Callback<Value, ToolOutput>,
    ) -> Self {
        let name = text::identifier(name, LONGEST_NAME).into_owned();
        Self {
            name: name.as_str().into(),
            spec: lazy(move || {
                let (description, parameters) = describe();
                ToolSpec { name, description, parameters: schema::normalize(parameters) }
            }),
            replay_safe: false,
            read_only: false,
            needs_approval: false,
            exposure: Exposure::Direct,
            timeout: Duration::from_secs(600),
            fits_type,
            run,
        }
    }
}

fn lazy(spec: impl FnOnce() -> ToolSpec + 'static) -> LazySpec {
    Rc::new(LazyCell::new(Box::new(|| Rc::new(spec()))))
}

fn parse<A: DeserializeOwned>(arguments: &Value) -> Result<A> {
    serde_path_to_error::deserialize(arguments).map_err(bad)
}

fn bad(problem: impl std::fmt::Display) -> Error {
    Error::invalid(format!("The tool was not run, because its arguments are wrong: {problem}"))
}

/// What a tool gives the model.
#[derive(Default)]
pub struct ToolOutput {
    /// Text and images.
    pub content: Vec<Block>,
    /// Whether the call failed.
    pub is_error: bool,
    /// The same result as JSON, for scripts. The model is given only `content`.
    pub structured: Option<Value>,
    pub(crate) task: Option<Spawn>,
}

impl ToolOutput {
    /// Text and images.
    pub fn new(content: Vec<Block>) -> Self {
        Self { content, ..Self::default() }
    }

    /// A text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(vec![Block::text(text)])
    }

    /// A failure, in words for the model.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    /// Hands the call over to a task, which can sleep, wait and survive restarts. Its output is the result.
    pub fn task(task: impl Task) -> Self {
        Self { task: Some(Box::new(move |tx| Ok(tx.spawn(task)?.id()))), ..Self::default() }
    }

    pub(crate) fn from_json(json: &str) -> Self {
        match json {
            "null" => Self::text("Done."),
            _ => Self::text(serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())),
        }
    }
}

/// What a tool may return: a [`ToolOutput`], a string, or anything that serializes to JSON.
#[diagnostic::on_unimplemented(
    message = "a tool must return `ToolOutput` or a type that implements `Serialize`"
)]
pub trait IntoOutput {
    /// The output.
    fn into_output(self) -> Result<ToolOutput>;
}

impl IntoOutput for ToolOutput {
    fn into_output(self) -> Result<ToolOutput> {
        Ok(self)
    }
}

impl<T: Serialize> IntoOutput for T {
    fn into_output(self) -> Result<ToolOutput> {
        Ok(ToolOutput::from_json(&serde_json::to_string(&self)?))
    }
}
