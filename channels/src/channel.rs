//! A channel's conversation. It takes every message first, and so decides their order.

use everturn::{Conversation, Cx, Result, Tx};
use serde::{Deserialize, Serialize};

use crate::handover::Handover;
use crate::landmark::Landmark;
use crate::lane::{Errand, Lane};
use crate::listen::{self, Command};
use crate::parts::Parts;
use crate::people::{self, Said};
use crate::{Message, Outcome, Place, ReplyIn};

/// Most messages are dealt with in the one commit that stores them. The rest become an [`Intake`].
pub async fn receive(bot: &Parts, conversation: &Conversation, message: Message) -> Result<()> {
    let at_once = conversation.commit(|tx| {
        let own_user = people::known_own_user(tx, &message)?;
        match (Lane::intake().last(tx)?, own_user, people::known_name(tx, &message.user)?) {
            (None, Some(own_user), Some(name)) => take(bot, tx, &message, &own_user, &name).map(|()| true),
            _ => Ok(false),
        }
    });
    if at_once.await == Ok(true) {
        return Ok(());
    }
    conversation.commit(|tx| Lane::intake().join(tx, Intake(message))).await
}

/// Taking a message again changes nothing.
fn take(bot: &Parts, tx: &mut Tx<'_>, message: &Message, own_user: &str, name: &str) -> Result<()> {
    if message.user == own_user || tx.find_submission(&bot.names.request(message))?.is_some() {
        return Ok(());
    }
    let said = Said::new(bot, message.clone(), own_user, name);
    match &message.place.thread {
        Some(root) if !message.is_direct => {
            let is_own = Landmark::of(tx, root)?.is_some_and(|root| root.is_own);
            if said.mentions_bot || is_own || Lane::thread(root).was_used(tx)? {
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

/// A message that waits for a name, for room in the queue, or for an earlier one that does.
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
        let name = people::name(bot, cx, &self.0.user).await?;
        Ok(cx.commit(|tx| take(bot, tx, &self.0, &own_user, &name)).await?)
    }
}
