//! A press of an approval's button. It counts only from an approver whom the bot serves.

use everturn::{Answer, Cx, ErrorCode, Result, Tx};
use serde::{Deserialize, Serialize};

use crate::lane::{Errand, Lane};
use crate::outbox::Whisper;
use crate::parts::Parts;
use crate::people::{self, Known, Need};
use crate::{Click, Outcome, Place, voice};

pub fn receive(bot: &Parts, tx: &mut Tx<'_>, click: Click) -> Result<()> {
    if !bot.options.approvers.contains(&click.user) {
        return object(tx, click, "Only an approver can decide this.");
    }
    if bot.options.serves_everyone() {
        return decide(bot, tx, click, &Known::default());
    }
    match (Lane::clicks().last(tx)?, people::known(bot, tx, &click.user, Need::Standing)?) {
        (None, Some(person)) => decide(bot, tx, click, &person),
        _ => {
            let id = format!("{}/{}/{}", click.approval, click.user, click.approved);
            Lane::clicks().join(tx, Unchecked { id, click })
        }
    }
}

fn decide(bot: &Parts, tx: &mut Tx<'_>, click: Click, person: &Known) -> Result<()> {
    if let Some(why) = person.refusal(bot) {
        return object(tx, click, why);
    }
    let answer = Answer { approved: click.approved, reason: None, by: Some(bot.names.of(&click.user)) };
    match tx.decide(click.approval, &answer) {
        Ok(()) => voice::ring_bell(tx),
        Err(error) if matches!(error.code, ErrorCode::Conflict | ErrorCode::NotFound) => {
            object(tx, click, &format!("That changed nothing: {error}."))
        }
        Err(error) => Err(error),
    }
}

fn object(tx: &mut Tx<'_>, click: Click, text: &str) -> Result<()> {
    Whisper::spawn(tx, click.place, click.user, text)
}

/// A click that waits for the service to say who pressed, or for an earlier one that does. The first decides.
#[derive(Serialize, Deserialize)]
pub struct Unchecked {
    id: String,
    click: Click,
}

impl Errand for Unchecked {
    const NAME: &str = "chat.click";

    fn message_id(&self) -> &str {
        &self.id
    }

    fn place(&self) -> Place {
        self.click.place.clone()
    }

    async fn attempt(&self, bot: &Parts, cx: &Cx, _: u32) -> Outcome<()> {
        let person = people::look_up(bot, cx, &self.click.user, Need::Standing).await?;
        Ok(cx.commit(|tx| decide(bot, tx, self.click.clone(), &person)).await?)
    }
}
