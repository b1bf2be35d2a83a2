//! A channel's conversation. It takes every message first, and so decides their order.

use everturn::{Conversation, Cx, Result, Tx};
use serde::{Deserialize, Serialize};

use crate::handover::Handover;
use crate::landmark::Landmark;
use crate::lane::{Errand, Lane};
use crate::listen::{self, Command};
use crate::outbox::Whisper;
use crate::parts::Parts;
use crate::people::{self, Known, Need, Said};
use crate::{Message, Outcome, Place, ReplyIn};

/// Most messages are dealt with in the one commit that stores them. The rest become an [`Intake`].
pub async fn receive(bot: &Parts, conversation: &Conversation, message: Message) -> Result<()> {
    let at_once = conversation.commit(|tx| {
        let (None, Some(own_user)) = (Lane::intake().last(tx)?, people::known_own_user(tx, &message)?) else {
            return Ok(false);
        };
        let need = need(bot, tx, &message, &own_user)?;
        let Some(writer) = people::known(bot, tx, &message.user, need)? else { return Ok(false) };
        take(bot, tx, &message, &own_user, &writer).map(|()| true)
    });
    if at_once.await == Ok(true) {
        return Ok(());
    }
    conversation.commit(|tx| Lane::intake().join(tx, Intake(message))).await
}

/// Whether the bot is in a thread, and so answers there without a mention.
fn is_in_thread(tx: &mut Tx<'_>, root: &str) -> Result<bool> {
    Ok(Lane::thread(root).was_used(tx)? || Landmark::of(tx, root)?.is_some_and(|root| root.is_own))
}

fn need(bot: &Parts, tx: &mut Tx<'_>, message: &Message, own_user: &str) -> Result<Need> {
    let is_for_bot = message.is_direct
        || message.text.contains(&bot.service.mention(own_user))
        || message.place.thread.as_ref().map_or(Ok(false), |root| is_in_thread(tx, root))?;
    Ok(if is_for_bot && message.user != own_user { Need::Standing } else { Need::Name })
}

/// Taking a message again changes nothing.
fn take(bot: &Parts, tx: &mut Tx<'_>, message: &Message, own_user: &str, writer: &Known) -> Result<()> {
    if message.user == own_user || tx.find_submission(&bot.names.request(message))?.is_some() {
        return Ok(());
    }
    let said = Said::new(bot, message.clone(), own_user, &writer.value);
    if let Some(why) = writer.refusal(bot) {
        return only_hear(bot, tx, said, why);
    }
    match &message.place.thread {
        Some(root) if !message.is_direct => {
            if said.mentions_bot || is_in_thread(tx, root)? {
                Handover::start(tx, root, said)?;
            }
            Ok(())
        }
        _ if !(message.is_direct || said.mentions_bot) => listen::append(bot, tx, &said).map(drop),
        _ if message.is_direct || bot.options.reply_in == ReplyIn::Channel => match said.command() {
            Some(Command::Stop) => listen::stop(bot, tx, &said, "Stopped."),
            _ => listen::answer(bot, tx, &said, said.input(bot)),
        },
        _ => {
            listen::append(bot, tx, &said)?;
            Handover::start(tx, &message.id, said)
        }
    }
}

/// A message from someone whom the bot does not serve starts and stops nothing. Members can see it, so it is kept
/// where they might ask about it.
fn only_hear(bot: &Parts, tx: &mut Tx<'_>, said: Said, why: &str) -> Result<()> {
    let Message { place, id, user, is_direct, .. } = said.message.clone();
    // A mention arrives twice.
    let key = format!("chat.told/{user}");
    if (is_direct || said.mentions_bot) && tx.note::<String>(&key)?.is_none_or(|told| told < id) {
        tx.set_note(&key, &id)?;
        Whisper::spawn(tx, place.clone(), user, why)?;
    }
    let said = Said { mentions_bot: false, is_only_heard: true, ..said };
    match &place.thread {
        _ if is_direct => Ok(()),
        Some(root) if Lane::thread(root).was_used(tx)? => Handover::start(tx, root, said),
        Some(_) => Ok(()),
        None => listen::append(bot, tx, &said).map(drop),
    }
}

/// A message that waits for a look-up of its writer, for room in the queue, or for an earlier one that does.
#[derive(Serialize, Deserialize)]
pub struct Intake(Message);

impl Errand for Intake {
    const NAME: &str = "chat.intake";

    fn message_id(&self) -> &str {
        &self.0.id
    }

    fn place(&self) -> Place {
        self.0.place.clone()
    }

    async fn attempt(&self, bot: &Parts, cx: &Cx, _: u32) -> Outcome<()> {
        let own_user = people::own_user(bot, cx, &self.0).await?;
        let need = cx.commit(|tx| need(bot, tx, &self.0, &own_user)).await?;
        let writer = people::look_up(bot, cx, &self.0.user, need).await?;
        Ok(cx.commit(|tx| take(bot, tx, &self.0, &own_user, &writer)).await?)
    }
}
