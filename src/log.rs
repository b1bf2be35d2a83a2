//! One line for each run, model request, tool call and recovery. A line has ids and numbers, and no content.

use serde::Serialize;

use crate::agent::run::Run;
use crate::core::Core;
use crate::json::is_default;
use crate::model::{Fault, Usage};
use crate::state::State;
use crate::tx::Change;
use crate::{ConversationId, Cx, ErrorCode, Id, LogLevel, Task, Tx};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Happening<'a> {
    Run {
        submission: Option<&'a str>,
        outcome: Outcome,
        duration_ms: u64,
        responses: u32,
        cost_usd: f64,
    },
    ModelRequest {
        model: &'a str,
        outcome: Outcome,
        duration_ms: u64,
        first_event_ms: Option<u64>,
        #[serde(flatten)]
        usage: Usage,
    },
    ToolCall {
        /// `None` for a call that could not start, whose name may be anything that the model wrote.
        tool: Option<&'a str>,
        call_id: &'a str,
        outcome: Outcome,
        duration_ms: u64,
    },
    Recovery {
        kind: &'a str,
        restarts: u32,
        delay_ms: u64,
    },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Ok,
    Denied,
    #[serde(untagged)]
    Failed(ErrorCode),
    #[serde(untagged)]
    Fault(Fault),
}

impl Happening<'_> {
    fn level(&self) -> LogLevel {
        let (outcome, if_failed) = match self {
            Self::Run { outcome, .. } => (outcome, LogLevel::Error),
            Self::ModelRequest { outcome, .. } | Self::ToolCall { outcome, .. } => (outcome, LogLevel::Warn),
            Self::Recovery { .. } => return LogLevel::Warn,
        };
        match outcome {
            Outcome::Ok | Outcome::Denied | Outcome::Failed(ErrorCode::Aborted) => LogLevel::Info,
            _ => if_failed,
        }
    }
}

/// The ids that place a line.
#[derive(Default, Serialize)]
pub(crate) struct Scope {
    #[serde(skip_serializing_if = "is_default")]
    subagent: ConversationId,
    #[serde(skip_serializing_if = "is_default")]
    run: Option<Id>,
    task: Option<Id>,
    #[serde(skip_serializing_if = "is_default")]
    user: Option<String>,
}

impl Scope {
    fn of(state: &State, subagent: ConversationId, task: Option<Id>, user: Option<&str>) -> Self {
        let mut lineage = task.into_iter().flat_map(|task| state.tasks.owners(task));
        let run = lineage.find(|id| state.tasks.get(*id).is_some_and(|task| task.kind == Run::NAME));
        Self { subagent, run, task, user: user.map(str::to_owned) }
    }
}

impl Core {
    fn log_line(
        &self,
        scope: impl FnOnce() -> Scope,
        happening: &Happening<'_>,
    ) -> Option<(LogLevel, String)> {
        #[derive(Serialize)]
        struct Line<'a> {
            level: LogLevel,
            message: &'static str,
            conversation: &'a str,
            #[serde(flatten)]
            scope: Scope,
            #[serde(flatten)]
            happening: &'a Happening<'a>,
        }
        let level = Some(happening.level()).filter(|level| *level <= self.config.log_level)?;
        let message = match happening {
            Happening::Run { .. } => "a run ended",
            Happening::ModelRequest { .. } => "a model request ended",
            Happening::ToolCall { .. } => "a tool call ended",
            Happening::Recovery { .. } => "a task was cut off",
        };
        let line = Line { level, message, conversation: &self.id, scope: scope(), happening };
        let mut line = serde_json::to_string(&line).ok()?;
        self.secrets.mask_string(&mut line);
        Some((level, line))
    }
}

impl Tx<'_> {
    /// The line is written if the commit is.
    pub(crate) fn log(&mut self, task: Option<Id>, happening: &Happening<'_>) {
        let scope = || {
            let record = task.and_then(|task| self.state.tasks.get(task));
            let (of, origin) =
                record.map_or((self.conversation, &self.origin), |it| (it.conversation, &it.origin));
            let mut scope = Scope::of(self.state, of, task, origin.user.as_deref());
            // A task that is being ended has already left the state.
            scope.run = match happening {
                Happening::Run { .. } => task,
                _ if record.is_none() => self.task_named(Run::NAME),
                _ => scope.run,
            };
            scope
        };
        if let Some((level, line)) = self.core.log_line(scope, happening) {
            self.changes.push((self.conversation, Change::Log(level, line)));
        }
    }

    /// How long ago the committing task was started.
    pub(crate) fn task_age_ms(&self) -> u64 {
        self.task.map_or(0, |task| self.now.saturating_sub(task.time()))
    }
}

/// Logs a model request when dropped, so one that is stopped has its line too.
pub(crate) struct RequestLog<'a> {
    cx: &'a Cx,
    model: &'a str,
    began: u64,
    scope: Scope,
    pub first_event_at: Option<u64>,
    pub usage: Usage,
    pub outcome: Outcome,
}

impl<'a> RequestLog<'a> {
    pub fn begin(cx: &'a Cx, model: &'a str) -> Self {
        let state = cx.core().state().ok().filter(|_| cx.core().config.log_level > LogLevel::Off);
        let scope = state.map(|state| Scope::of(&state, cx.conversation(), Some(cx.task_id()), cx.user()));
        Self {
            cx,
            model,
            began: cx.now(),
            scope: scope.unwrap_or_default(),
            first_event_at: None,
            usage: Usage::default(),
            outcome: Outcome::Failed(ErrorCode::Aborted),
        }
    }
}

impl Drop for RequestLog<'_> {
    fn drop(&mut self) {
        let core = self.cx.core();
        if core.config.log_level == LogLevel::Off {
            return;
        }
        let happening = Happening::ModelRequest {
            model: self.model,
            outcome: self.outcome,
            duration_ms: self.cx.now().saturating_sub(self.began),
            first_event_ms: self.first_event_at.map(|at| at.saturating_sub(self.began)),
            usage: self.usage,
        };
        if let Some((level, line)) = core.log_line(|| std::mem::take(&mut self.scope), &happening) {
            core.host.log(level, &line);
        }
    }
}
