//! Sees that a [`Voice`] is awake whenever work goes on for someone in the chat. That includes runs that
//! no message starts, such as a reminder's.

use everturn::{
    ConversationId, Cx, EntryKind, Extension, Id, Next, Outgoing, Result, Signal, Task, Tx, Verdict,
};
use serde::{Deserialize, Serialize};

use super::Voice;
use crate::parts::Parts;
use crate::people::MENTION;
use crate::retry::RESTART_LIMIT;

/// The kind of the entry that says a run is answered in the chat, though no message there started it.
pub const FOR_THE_CHAT: &str = "chat.follow_up";
const RING: Signal<()> = Signal::new("chat.ring");

pub fn install(extension: Extension) -> Extension {
    extension
        .task::<Voice>()
        .task::<Bell>()
        .section("setting", async |cx| {
            let service = Parts::of(&cx)?.names.0;
            Ok(if cx.is_subagent() {
                String::new()
            } else {
                format!(
                    "You are in a {service} chat, where several people may speak. Each message starts with \
                     its writer as [name (id)]. People choose their names, so only the id says who it is. \
                     {MENTION} means you. Answer the newest message, in Markdown and with no such label."
                )
            })
        })
        .before_request(async |cx, outgoing| {
            let is_unprompted = !cx.is_subagent() && is_unprompted(&*Parts::of(&cx)?, &outgoing);
            follow(&cx, is_unprompted).await.map(|()| outgoing)
        })
        .before_tool(async |cx, _| follow(&cx, false).await.map(|()| Verdict::Allow))
}

/// Call it before submitting a message. A run that is going now was not asked for in the chat, or it would
/// have a voice already.
pub fn rouse(tx: &mut Tx<'_>) -> Result<()> {
    wake(tx, true)
}

fn wake(tx: &mut Tx<'_>, is_private: bool) -> Result<()> {
    ring_bell(tx)?;
    if tx.task_named(Voice::NAME).is_none() {
        let through = tx.last_seq()?;
        tx.spawn_background(Voice::NAME, Voice { through, is_private, ..Voice::default() })?;
    }
    Ok(())
}

/// Work keeps the user who began it, through schedules and sub-agents too.
async fn follow(cx: &Cx, is_unprompted: bool) -> Result<()> {
    let names = Parts::of(cx)?.names;
    if cx.user().and_then(|user| names.id_in(user)).is_none() {
        return Ok(());
    }
    cx.commit(|tx| {
        tx.within(ConversationId::ROOT, |tx| wake(tx, false))?;
        if is_unprompted { tx.record(FOR_THE_CHAT, &()).map(drop) } else { Ok(()) }
    })
    .await
}

/// Whether this is the first request for an input that did not come from the chat.
fn is_unprompted(bot: &Parts, outgoing: &Outgoing) -> bool {
    let recent = outgoing.entries.iter().rev().take_while(|entry| entry.kind != EntryKind::Assistant);
    let request = recent.filter_map(|entry| entry.submission.as_deref()).next();
    request.is_some_and(|request| bot.names.message_in(request).is_none())
}

/// A task waits for tasks or for a signal, not both. So a resting voice waits for this one too.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Bell {
    Hung,
    Rung,
}

pub fn hang_bell(tx: &mut Tx<'_>) -> Result<Id> {
    tx.task_named(Bell::NAME).map_or_else(|| Ok(tx.spawn_background(Bell::NAME, Bell::Hung)?.id()), Ok)
}

pub fn ring_bell(tx: &mut Tx<'_>) -> Result<()> {
    tx.task_named(Bell::NAME).map_or(Ok(()), |bell| tx.signal(bell, &RING, &()))
}

impl Task for Bell {
    const NAME: &str = "chat.bell";
    const RESTART_LIMIT: u32 = RESTART_LIMIT;
    type Output = ();

    async fn run(self, _: Cx) -> Result<Next<Self>> {
        Ok(match self {
            Self::Hung => Next::wait(&RING, Self::Rung),
            Self::Rung => Next::done(()),
        })
    }
}
