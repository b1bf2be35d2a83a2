//! `subagent`: hands a job to another agent, which has a conversation of its own.

use std::collections::BTreeMap;

use everturn::prelude::*;
use everturn::{Progress, Submission, clip, limits};

/// The daily budget that background sub-agents, and the runs that their reports start, draw on. Without
/// it a report could start another sub-agent, for ever.
pub const BUDGET: &str = "subagents";
/// The kind of the entry that says which conversation a call started, as `{conversation, call_id}`.
pub const STARTED: &str = "subagent.started";
const TOOL: &str = "subagent";

/// A kind of sub-agent that the model can choose.
#[derive(Debug, Clone, Default)]
pub struct Agent {
    /// When to choose it.
    pub description: String,
    /// What it leaves unset is as in the conversation that starts it. Unless it names `tools` or
    /// `extensions`, it has that conversation's tools, less those that start more work.
    pub settings: Settings,
}

/// Hand a self-contained job to another agent and get its answer. It sees nothing of this conversation.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Job {
    /// All that it needs to know, and what it should answer with.
    task: String,
    /// Which agent. The default is one like you.
    agent: Option<String>,
    /// Carry on without waiting. Its answer will arrive later as a message.
    #[serde(default)]
    background: bool,
}

/// The `subagent` extension, with the tool of that name.
pub fn extension(agents: BTreeMap<String, Agent>) -> Extension {
    let choices: String =
        agents.iter().map(|(name, agent)| format!("\n- {name}: {}", agent.description)).collect();
    let mut tool = Tool::new(TOOL, async move |cx: Cx, job: Job| start(&cx, job, &agents)).replay_safe();
    if !choices.is_empty() {
        let lead = "Hand a self-contained job to another agent and get its answer. It sees nothing of this conversation.";
        tool = tool.description(format!("{lead} The agents:{choices}"));
    }
    Extension::new("subagent").tool(tool).task::<Delegation>()
}

fn start(cx: &Cx, job: Job, agents: &BTreeMap<String, Agent>) -> Result<ToolOutput> {
    let settings = match job.agent.as_deref().filter(|name| !name.is_empty()) {
        Some(name) => agents
            .get(name)
            .ok_or_else(|| Error::invalid(format!("there is no agent {name:?}")))?
            .settings
            .clone(),
        None => Settings::default(),
    };
    if job.task.trim().is_empty() {
        return Err(Error::invalid("the task is empty"));
    }
    let name = job.background.then(|| format!("subagent-{}", cx.task_id()));
    let delegation = Delegation::Start {
        task: job.task,
        call_id: cx.call_id(),
        settings: Box::new(settings),
        report_as: name.clone(),
    };
    let Some(name) = name else { return Ok(ToolOutput::task(delegation)) };
    let started = format!("Started {name}. Its answer will arrive as a message.");
    cx.on_commit(move |tx| tx.spawn_background(&name, delegation).map(drop));
    Ok(ToolOutput::text(started))
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Delegation {
    Start { task: String, call_id: Option<String>, settings: Box<Settings>, report_as: Option<String> },
    Collect { answer: Signal<Submission>, report_as: Option<String> },
}

impl Task for Delegation {
    const NAME: &str = "subagent.delegation";
    const RESTART_LIMIT: u32 = 10;
    type Output = String;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        match self {
            Self::Start { task, call_id, mut settings, report_as } => {
                if settings.tools.is_none() && settings.extensions.is_none() {
                    let starts_work = |tool: &str| tool == TOOL || crate::schedule::TOOLS.contains(&tool);
                    let tools = cx.tools().await?;
                    settings.tools = Some(
                        tools
                            .iter()
                            .map(|tool| tool.name())
                            .filter(|tool| !starts_work(tool))
                            .map(String::from)
                            .collect(),
                    );
                }
                let budget = shared_budget(&cx).filter(|_| report_as.is_some());
                Ok(Next::commit(move |tx| {
                    let conversation = tx.create_conversation(*settings)?;
                    tx.record(
                        STARTED,
                        &serde_json::json!({ "conversation": conversation, "call_id": call_id }),
                    )?;

                    let answer = tx.ask(conversation, Input { budget, ..Input::text(task) })?;
                    Ok(Next::wait(&answer.clone(), Self::Collect { answer, report_as }))
                }))
            }
            Self::Collect { answer, report_as } => {
                let answer = match cx.signal(&answer)? {
                    Some(Submission { status: Progress::Done, text, .. }) => text.unwrap_or_default(),
                    other => {
                        let (why, text) = other.map(|other| (other.message, other.text)).unwrap_or_default();
                        let partial =
                            text.map(|text| format!("\nIt had written: {text}")).unwrap_or_default();
                        return Err(Error::failed(format!(
                            "The sub-agent gave no answer: {}{partial}",
                            why.unwrap_or_default()
                        )));
                    }
                };
                report(&cx, report_as, &answer);
                Ok(Next::done(answer))
            }
        }
    }

    async fn clean_up(self, cx: Cx, cause: Error) -> Result<()> {
        let (Self::Start { report_as, .. } | Self::Collect { report_as, .. }) = self;
        if cause.code != everturn::ErrorCode::Aborted {
            report(&cx, report_as, &cause.message);
        }
        Ok(())
    }
}

/// A user's own budget bounds their work, and they must not be able to use up everyone's.
fn shared_budget(cx: &Cx) -> Option<String> {
    (!cx.has_users_budget()).then(|| BUDGET.to_owned())
}

fn report(cx: &Cx, author: Option<String>, text: &str) {
    if author.is_some() {
        let text = if text.trim().is_empty() {
            "It finished, and had nothing to say.".into()
        } else {
            clip(text, limits::TOOL_OUTPUT)
        };
        let input = Input { author, budget: shared_budget(cx), ..Input::text(text) };
        cx.on_commit(|tx| tx.submit(input).map(drop));
    }
}
