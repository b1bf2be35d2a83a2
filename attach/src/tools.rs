//! The tools that a machine adds to the file tools.

use std::num::NonZeroU32;

use everturn::Exposure;
use everturn::prelude::*;
use everturn_mcp::client::{Choices, stdio};

use crate::NAME;
use crate::job::{Job, attachment};
use crate::protocol::{Machine, Work};

const DEFAULT_TIMEOUT_SECONDS: u32 = 600;

/// Run a command with bash in the working directory. It has no terminal and no input, and whatever it leaves
/// running in the background is killed when it ends.
#[derive(Deserialize, JsonSchema)]
struct Bash {
    command: String,
    /// When it is killed. The default is 600.
    timeout_seconds: Option<NonZeroU32>,
}

/// The machine and the working directory, if the conversation works there.
async fn place(cx: &Cx) -> Result<Option<(Machine, String)>> {
    let settings = cx.settings()?;
    let Some((NAME, directory)) = settings.environment.as_deref().and_then(|it| it.split_once(':')) else {
        return Ok(None);
    };
    Ok(attachment(cx).await?.machine.map(|machine| (machine, directory.to_owned())))
}

/// Each tool only starts a job, so running it again does no harm.
fn guarded(tool: Tool, needs_approval: bool) -> Tool {
    if needs_approval { tool.replay_safe().needs_approval() } else { tool.replay_safe() }
}

/// The servers' tools that the conversation has not turned off, each with its server's name.
async fn chosen(cx: &Cx, machine: Machine) -> Result<Vec<(String, stdio::Listed)>> {
    let Choices(choices) = cx.commit(|tx| tx.within(ConversationId::ROOT, |tx| tx.document())).await?;
    let all = machine.servers.into_iter();
    let all = all.flat_map(|(server, tools)| tools.into_iter().map(move |tool| (server.clone(), tool)));
    Ok(all.filter(|(server, tool)| choices.get(server).is_none_or(|choice| tool.fits(choice))).collect())
}

pub async fn offered(cx: Cx) -> Result<Vec<Tool>> {
    let Some((machine, directory)) = place(&cx).await? else { return Ok(Vec::new()) };
    let (needs_approval, own_directory) = (machine.needs_approval, directory.clone());
    let bash = Tool::new("bash", async move |_, Bash { command, timeout_seconds }| {
        let timeout_seconds = timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, NonZeroU32::get);
        let work = Work::Command { command, timeout_seconds };
        Ok(ToolOutput::task(Job::new(&own_directory, work, needs_approval)))
    });
    let chosen = chosen(&cx, machine).await?;
    let exposure = stdio::exposure(chosen.iter().map(|(_, tool)| tool));
    let served = chosen.into_iter().map(|(server, listed)| {
        let (directory, tool, needs_approval) =
            (directory.clone(), listed.name().to_owned(), listed.needs_approval);
        let tool = listed.into_tool(&server.clone(), move |arguments| {
            let work = Work::Mcp { server: server.clone(), tool: tool.clone(), arguments };
            ToolOutput::task(Job::new(&directory, work, needs_approval))
        });
        guarded(tool.exposure(exposure), needs_approval)
    });
    Ok(served.chain([guarded(bash, needs_approval)]).collect())
}

pub async fn section(cx: Cx) -> Result<String> {
    let Some((machine, _)) = place(&cx).await? else { return Ok(String::new()) };
    let about = format!("Your files and commands are on a real {} machine.", machine.system);
    let chosen = chosen(&cx, machine).await?;
    if stdio::exposure(chosen.iter().map(|(_, tool)| tool)) == Exposure::Direct {
        return Ok(about);
    }
    let mut servers: Vec<&str> = chosen.iter().map(|(server, _)| server.as_str()).collect();
    servers.dedup();
    Ok(format!("{about} Use tool_search to find the tools of its MCP servers: {}.", servers.join(", ")))
}
