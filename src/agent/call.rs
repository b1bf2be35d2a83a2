//! The task that carries out one tool call. However it ends, the call gets exactly one result.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::approval::DECISION;
use super::nested::CallResult;
use crate::extension::Selection;
use crate::log::{Happening, Outcome};
use crate::{
    Answer, Call, Cx, Decision, Error, ErrorCode, Exposure, Id, Next, Result, Task, Tool, ToolOutput, Tx,
    Verdict, json, limits,
};

const UNKNOWN_OUTCOME: &str = "Its outcome is unknown: it may or may not have taken effect.";

/// The task that carries out one tool call. [`Tx::call_tool`] starts one.
#[derive(Serialize, Deserialize)]
pub struct ToolCall {
    call: Call,
    phase: Phase,
    /// A task made the call, not the model, so the result is the outcome and not an entry.
    #[serde(default, skip_serializing_if = "json::is_default")]
    is_nested: bool,
    #[serde(default, skip_serializing_if = "json::is_default")]
    decision: Option<Box<Answer>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    /// Hooks decide whether it runs.
    Check,
    /// A person has been asked.
    Decide,
    /// The stored intent. A call is replayed only if its tool was replay-safe then, and still is.
    Execute { replay_safe: bool },
    /// The tool handed over to this task.
    Collect(Id),
}

impl Task for ToolCall {
    const NAME: &str = "everturn.tool";
    type Output = Option<CallResult>;

    async fn run(mut self, cx: Cx) -> Result<Next<Self>> {
        self.note_decision(&cx)?;
        let selection = cx.selection().await?;
        let tool = offered(&selection, &self.call.name, self.is_nested);
        let output = match self.phase {
            Phase::Check => return self.check(&cx, &selection, &*tool?).await,
            Phase::Decide => match cx.decision()? {
                Decision::Approved => return Ok(Next::to(self.executing(&*tool?))),
                Decision::Denied(None) => return Ok(self.refuse("A person denied this call.".into())),
                Decision::Denied(Some(reason)) => {
                    return Ok(self.refuse(format!("A person denied this call: {reason}")));
                }
                Decision::Expired => return Ok(self.refuse("Nobody approved this call in time.".into())),
            },
            Phase::Execute { replay_safe }
                if cx.is_rerun() && !(replay_safe && tool.as_ref().is_ok_and(|tool| tool.replay_safe)) =>
            {
                return Ok(self.finish(
                    ToolOutput::error(format!("The call was interrupted by a restart. {UNKNOWN_OUTCOME}")),
                    true,
                ));
            }
            Phase::Execute { .. } => self.execute(&cx, &*tool?).await?,
            Phase::Collect(task) => match cx.raw_outcome(task)? {
                Some(Ok(output)) => CallResult::handed_back(output.get()),
                Some(Err(error)) => ToolOutput::error(error.message),
                None => return Ok(Next::all([task], self)),
            },
        };
        self.conclude(&cx, &selection, output).await
    }
}

impl ToolCall {
    pub(super) fn nested(call: Call) -> Self {
        Self { call, phase: Phase::Check, is_nested: true, decision: None }
    }

    pub(crate) fn fail(self, tx: &mut Tx<'_>, cause: &Error) -> Result<()> {
        self.log(tx, Outcome::Failed(cause.code));
        if self.is_nested {
            return Ok(());
        }
        let message = match (&self.phase, cause.code) {
            (Phase::Check | Phase::Decide, ErrorCode::Aborted) => {
                "The call was stopped before it ran.".to_owned()
            }
            (Phase::Check | Phase::Decide, _) => format!("The call was not run: {cause}"),
            _ => failure(cause),
        };
        let output = tx.with_progress(ToolOutput::error(message));
        tx.append_result(&self.call, output, self.decision)
    }

    fn note_decision(&mut self, cx: &Cx) -> Result<()> {
        if matches!(self.phase, Phase::Decide) {
            self.decision = cx.signal(&DECISION)?.map(Box::new);
        }
        Ok(())
    }

    fn log(&self, tx: &mut Tx<'_>, outcome: Outcome) {
        let (tool, call_id) = (Some(&*self.call.name), &self.call.id);
        tx.log(tx.task, &Happening::ToolCall { tool, call_id, outcome, duration_ms: tx.task_age_ms() });
    }

    fn executing(self, tool: &Tool) -> Self {
        Self { phase: Phase::Execute { replay_safe: tool.replay_safe }, ..self }
    }

    async fn check(mut self, cx: &Cx, selection: &Selection, tool: &Tool) -> Result<Next<Self>> {
        if let Some(why) = &self.call.malformed {
            return Err(Error::invalid(why));
        }
        // Hooks and people judge the arguments that the tool would get.
        let mut fits = tool.accept(&mut self.call.arguments);
        let mut must_ask = tool.needs_approval;
        for hook in selection.hooks(|extension| &extension.before_tool) {
            match hook(cx.clone(), self.call.clone()).await? {
                Verdict::Allow => {}
                Verdict::Rewrite(arguments) => {
                    limits::check_nesting("the arguments", arguments.values())?;
                    self.call.arguments = arguments;
                    fits = tool.accept(&mut self.call.arguments);
                }
                Verdict::Ask => must_ask = true,
                Verdict::Deny(reason) => {
                    return Ok(self.refuse(format!("This call is not allowed: {reason}")));
                }
            }
        }
        if let Err(error) = fits {
            return Ok(self.finish(ToolOutput::error(error.message), false));
        }
        if !must_ask {
            return Ok(Next::to(self.executing(tool)));
        }
        let (name, arguments) = (self.call.name.clone(), self.call.arguments.clone());
        Ok(Next::approval(name, arguments, Self { phase: Phase::Decide, ..self })
            .timeout(cx.core().config.approval_timeout))
    }

    async fn execute(&mut self, cx: &Cx, tool: &Tool) -> Result<ToolOutput> {
        if cx.is_rerun() {
            cx.commit_unflushed(|tx| Ok(tx.take_draft(cx.task_id())))?;
        }
        let run = async {
            tool.accept(&mut self.call.arguments)?;
            (tool.run)(cx.clone(), Value::Object(self.call.arguments.clone())).await
        };
        let timed_out = || {
            Error::failed(format!(
                "The call timed out after {} s. {UNKNOWN_OUTCOME}",
                tool.timeout.as_secs_f32()
            ))
        };
        let result = cx.within(tool.timeout, run).await.unwrap_or_else(|| Err(timed_out()));
        let output = match result {
            // That is our fault and not the tool's, so it is treated like a restart.
            Err(error) if error.code == ErrorCode::Storage && tool.replay_safe => return Err(error),
            result => result.unwrap_or_else(|error| ToolOutput::error(error.message)),
        };
        if output.is_error {
            cx.take_staged();
        }
        Ok(output)
    }

    async fn conclude(self, cx: &Cx, selection: &Selection, mut output: ToolOutput) -> Result<Next<Self>> {
        if let Some(spawn) = output.task.take() {
            return Ok(Next::commit(move |tx| {
                let task = spawn(tx)?;
                Ok(Next::all([task], Self { phase: Phase::Collect(task), ..self }))
            }));
        }
        for hook in selection.hooks(|extension| &extension.after_tool) {
            let before = (self.is_nested && output.structured.is_some())
                .then(|| (output.content.clone(), output.structured.clone()));
            output = hook(cx.clone(), (self.call.clone(), output)).await?;
            // What a hook took out of the content must not get past it in the other form.
            if before.is_some_and(|(content, structured)| {
                content != output.content && structured == output.structured
            }) {
                output.structured = None;
            }
        }
        Ok(self.finish(output, false))
    }

    fn refuse(self, reason: String) -> Next<Self> {
        self.finish(ToolOutput::error(format!("{reason} It was not run.")), false)
    }

    fn finish(self, output: ToolOutput, with_progress: bool) -> Next<Self> {
        Next::commit(move |tx| {
            let output = if with_progress { tx.with_progress(output) } else { output };
            let outcome = match &self.decision {
                Some(answer) if !answer.approved => Outcome::Denied,
                _ if output.is_error => Outcome::Failed(ErrorCode::Failed),
                _ => Outcome::Ok,
            };
            self.log(tx, outcome);
            if self.is_nested {
                return Ok(Next::done(Some(tx.nested_result(output))));
            }
            tx.append_result(&self.call, output, self.decision).map(|()| Next::done(None))
        })
    }
}

/// Whether an error result is one that the harness gives for a call that never began.
pub(super) fn was_not_run(result: &str) -> bool {
    let leads = ["The call was not run", "The call was stopped before it ran", "The tool was not run"];
    leads.iter().any(|lead| result.starts_with(lead)) || result.ends_with(" It was not run.")
}

/// What is said of a call that may have begun.
pub(super) fn failure(cause: &Error) -> String {
    match cause.code {
        ErrorCode::Aborted => format!("The call was stopped. {UNKNOWN_OUTCOME}"),
        ErrorCode::RestartLimit => format!("The call was given up, as {cause}. {UNKNOWN_OUTCOME}"),
        _ => format!("The call failed: {cause}"),
    }
}

fn offered(selection: &Selection, name: &str, is_nested: bool) -> Result<Rc<Tool>> {
    let unknown = || Error::new(ErrorCode::NotFound, format!("there is no tool named {name:?}"));
    let tool = selection.tools.get(name).filter(|tool| is_nested || tool.exposure != Exposure::ScriptsOnly);
    tool.cloned().ok_or_else(unknown)
}

impl Tx<'_> {
    /// Stores the intent to run a call. One that cannot run gets its result at once, and no task.
    pub(crate) fn start_call(&mut self, call: Call, selection: &Selection) -> Result<Option<Id>> {
        let tool = offered(selection, &call.name, false)
            .and_then(|tool| call.malformed.as_ref().map_or(Ok(tool), |why| Err(Error::invalid(why))));
        let tool = match tool {
            Ok(tool) => tool,
            Err(error) => return self.skip_call(&call, &error).map(|()| None),
        };
        let call_id = Some(call.id.clone());
        let task = ToolCall {
            call: Call { replay: None, ..call },
            phase: Phase::Check,
            is_nested: false,
            decision: None,
        };
        let is_guarded =
            tool.needs_approval || selection.hooks(|extension| &extension.before_tool).next().is_some();
        let task = if is_guarded { task } else { task.executing(&tool) };
        Ok(Some(self.spawn_with(&task, |task| task.call_id = call_id)?.id()))
    }

    pub(crate) fn skip_call(&mut self, call: &Call, why: &Error) -> Result<()> {
        let outcome = Outcome::Failed(why.code);
        self.log(self.task, &Happening::ToolCall { tool: None, call_id: &call.id, outcome, duration_ms: 0 });
        self.append_result(call, ToolOutput::error(format!("The call was not run: {why}")), None)
    }
}
