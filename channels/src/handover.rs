//! Taking a message from a channel to its thread's fork: both sides of it.

use everturn::{Conversation, Cx, Input, Result, Settings, Tx, clip};
use serde::{Deserialize, Serialize};

use crate::landmark::Landmark;
use crate::lane::{Errand, Lane};
use crate::listen::{self, Command};
use crate::outbox::Notice;
use crate::parts::Parts;
use crate::people::{self, Need, Said};
use crate::{Event, Fault, Message, Outcome, Place};

/// A thread's note of whether it answers without a mention. It has none until it is opened.
const FOLLOWING: &str = "chat.following";
/// Of a thread's earlier messages, the root and this many of the newest are imported.
const MOST_IMPORTED: usize = 200;
const MOST_IMPORTED_BYTES: usize = 16 * 1024;
/// Failures to read a thread after which it is answered unread.
const READ_ATTEMPTS: u32 = 3;
const TITLE_CHARS: usize = 60;

/// What a [`Link`](crate::Link) carries.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Event(Event),
    /// From a channel to one of its threads.
    Parcel(Parcel),
}

#[derive(Serialize, Deserialize)]
pub struct Parcel {
    said: Said,
    opening: Option<Opening>,
}

/// What a thread starts from.
#[derive(Serialize, Deserialize)]
struct Opening {
    at: u64,
    /// The entry `at` is the thread's root.
    has_root: bool,
    tools: Option<Vec<String>>,
    earlier: Vec<Said>,
    /// Why `earlier` is not all that was said.
    gap: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Receipt {
    Taken,
    NeedsOpening,
}

#[derive(Serialize, Deserialize)]
pub struct Handover {
    root: String,
    said: Said,
    is_first: bool,
}

impl Handover {
    pub fn start(tx: &mut Tx<'_>, root: &str, said: Said) -> Result<()> {
        let lane = Lane::thread(root);
        let is_first = !lane.was_used(tx)?;
        lane.join(tx, Self { root: root.to_owned(), said, is_first })
    }

    async fn opening(&self, bot: &Parts, cx: &Cx, failures: u32) -> Outcome<Opening> {
        let (at, has_root) = cx.commit(|tx| Landmark::nearest(bot, tx, &self.root)).await?;
        let (mut tools, settings) = (bot.options.thread_tools.clone(), cx.settings()?);
        if let (Some(tools), Some(allowed)) = (&mut tools, &settings.tools) {
            tools.retain(|tool| allowed.contains(tool));
        }
        let mut opening = Opening { at, has_root, tools, earlier: Vec::new(), gap: None };
        let message = &self.said.message;
        if message.id == self.root {
            return Ok(opening);
        }
        let mut earlier = match bot.service.thread(cx, &message.place.channel, &self.root, &message.id).await
        {
            Ok(earlier) => earlier,
            Err(fault @ Fault::Limited(_)) => return Err(fault),
            Err(fault @ Fault::Unsure(_)) if failures < READ_ATTEMPTS => return Err(fault),
            Err(Fault::Unsure(why) | Fault::Refused(why)) => {
                let gap = format!("I could not read the earlier messages of this thread ({why}).");
                return Ok(Opening { gap: Some(gap), ..opening });
            }
        };
        let skipped = earlier.len().saturating_sub(MOST_IMPORTED + 1);
        if skipped > 0 {
            earlier.drain(1..=skipped);
            opening.gap = Some(format!("I read only the first and the last {MOST_IMPORTED} messages here."));
        }
        earlier.retain(|earlier| earlier.check().is_ok() && !(has_root && earlier.id == self.root));
        let own_user = people::own_user(bot, cx, message).await?;
        for earlier in earlier {
            let name = people::look_up(bot, cx, &earlier.user, Need::Name).await?.value;
            let earlier = Message { text: clip(&earlier.text, MOST_IMPORTED_BYTES).into(), ..earlier };
            opening.earlier.push(Said::new(bot, earlier, &own_user, &name));
        }
        Ok(opening)
    }
}

impl Errand for Handover {
    const NAME: &str = "chat.handover";

    fn message_id(&self) -> &str {
        &self.said.message.id
    }

    fn place(&self) -> Place {
        Place { channel: self.said.message.place.channel.clone(), thread: Some(self.root.clone()) }
    }

    async fn attempt(&self, bot: &Parts, cx: &Cx, failures: u32) -> Outcome<()> {
        let send = async |opening| {
            let parcel = Request::Parcel(Parcel { said: self.said.clone(), opening });
            bot.call::<Receipt>(bot.names.conversation(&self.place()), &parcel).await
        };
        // Only a mention brings back a thread that was deleted, or that never opened.
        if self.is_first || (send(None).await? == Receipt::NeedsOpening && self.said.mentions_bot) {
            send(Some(self.opening(bot, cx, failures).await?)).await?;
        }
        Ok(())
    }
}

/// The thread's side. Receiving a parcel again changes nothing.
pub async fn receive(bot: &Parts, place: &Place, thread: &Conversation, parcel: Parcel) -> Result<Receipt> {
    let Parcel { mut said, opening } = parcel;
    if !thread.exists()? {
        let Some(Opening { at, tools, .. }) = &opening else { return Ok(Receipt::NeedsOpening) };
        let words: Vec<&str> = said.message.text.split_whitespace().collect();
        let title = words.join(" ").chars().filter(|c| !c.is_control()).take(TITLE_CHARS).collect();
        let title = Some(title).filter(|title: &String| !title.is_empty());
        let settings = Settings { tools: tools.clone(), title, ..Settings::default() };
        thread.fork_with_current_settings(&bot.names.of(&place.channel), Some(*at), settings).await?;
    }
    said.message.place = place.clone();
    thread.commit(|tx| take(bot, tx, &said, opening)).await
}

fn take(bot: &Parts, tx: &mut Tx<'_>, said: &Said, opening: Option<Opening>) -> Result<Receipt> {
    let (message, mut input) = (&said.message, said.input(bot));
    let was_following = tx.note::<bool>(FOLLOWING)?;
    if was_following.is_none() {
        let Some(opening) = opening else { return Ok(Receipt::NeedsOpening) };
        let is_root = message.place.thread.as_ref() == Some(&message.id);
        if is_root && opening.has_root && tx.last_seq()? == opening.at {
            // The fork has inherited the message, and only has to answer it.
            input = Input { content: Vec::new(), rewind_to: Some(opening.at), ..input };
        }
        import(bot, tx, message, opening)?;
    }
    let was_imported = tx.find_submission(&bot.names.import(&message.id))?.is_some();
    if tx.find_submission(&bot.names.request(message))?.is_some() || (was_imported && !said.mentions_bot) {
        return Ok(Receipt::Taken);
    }
    if said.is_only_heard {
        return listen::append(bot, tx, said).map(|_| Receipt::Taken);
    }
    let is_addressed = said.mentions_bot || was_following != Some(false);
    match said.command() {
        _ if !is_addressed => drop(listen::append(bot, tx, said)?),
        Some(Command::Stop) => listen::stop(bot, tx, said, "Stopped.")?,
        Some(Command::Quiet) => {
            listen::stop(bot, tx, said, "I will be quiet here until someone mentions me.")?
        }
        None => listen::answer(bot, tx, said, input)?,
    }
    let is_following = is_addressed && said.command() != Some(Command::Quiet);
    if was_following != Some(is_following) {
        tx.set_note(FOLLOWING, &is_following)?;
    }
    Ok(Receipt::Taken)
}

fn import(bot: &Parts, tx: &mut Tx<'_>, cause: &Message, opening: Opening) -> Result<()> {
    for said in opening.earlier {
        let request_id = Some(bot.names.import(&said.message.id));
        tx.submit(Input { request_id, append_only: true, ..said.input(bot) })?;
    }
    let Some(gap) = opening.gap else { return Ok(()) };
    tx.submit(Input { author: Some("assistant".to_owned()), append_only: true, ..Input::text(&gap) })?;
    Notice::spawn(tx, cause.place.clone(), &cause.id, &gap)
}
