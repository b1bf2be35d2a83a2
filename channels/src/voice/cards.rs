//! Keeps a card in the chat for each open approval.

use everturn::{Answer, Approval, Cx, Result, clip};
use serde::{Deserialize, Serialize};

use super::{Purpose, Voice};
use crate::outbox::Letter;
use crate::parts::Parts;
use crate::{Card, CardState, Place, Post};

#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub card: Card,
    pub place: Place,
    /// `None` if it could not be posted.
    pub id: Option<String>,
}

impl Voice {
    pub(super) fn cards_are_stale(&self, cx: &Cx) -> Result<bool> {
        let open = cx.approvals()?;
        Ok(self.closed_card(&open).is_some() || self.unshown(&open).is_some())
    }

    /// Deals with one card.
    pub(super) async fn refresh_cards(&mut self, bot: &Parts, cx: &Cx, home: &Place) -> Result<()> {
        let open = cx.approvals()?;
        if let Some(index) = self.closed_card(&open) {
            let Shown { card, place, id } = self.cards.remove(index);
            let state = CardState::Closed(verdict(bot, cx.commit(|tx| tx.answer_to(card.approval)).await?));
            if let Some(id) = id {
                self.queue_edit(place, id, Post::Card(Card { state, ..card }), Purpose::Remark);
            }
        } else if let Some(approval) = self.unshown(&open) {
            self.ask(bot, home, card(bot, cx, home, approval)?);
        }
        Ok(())
    }

    fn ask(&mut self, bot: &Parts, home: &Place, card: Card) {
        let post = Post::Card(card.clone());
        let Some(channel) = bot.options.approvals_channel.clone() else {
            return self.queue(home, post, Purpose::Card(card));
        };
        let remark = format!("Waiting for an approver to allow `{}`.", card.tool);
        self.outbox
            .push_back((Letter::new(Place { channel, thread: None }, post, None), Purpose::Card(card)));
        self.queue(home, Post::Text(remark), Purpose::Remark);
    }

    fn closed_card(&self, open: &[Approval]) -> Option<usize> {
        self.cards.iter().position(|shown| open.iter().all(|approval| approval.id != shown.card.approval))
    }

    fn unshown<'a>(&self, open: &'a [Approval]) -> Option<&'a Approval> {
        let is_new = |approval: &&Approval| self.cards.iter().all(|shown| shown.card.approval != approval.id);
        open.iter().find(is_new).filter(|_| !self.is_private)
    }
}

fn card(bot: &Parts, cx: &Cx, home: &Place, approval: &Approval) -> Result<Card> {
    let arguments = serde_json::to_string_pretty(&approval.arguments)?;
    let elsewhere =
        |why| CardState::Closed(format!("{why}, so decide this through the API or the web chat."));
    let state = if bot.options.approvers.is_empty() {
        elsewhere("No approvers are configured")
    } else if arguments.len() > bot.service.longest_text() {
        // Nobody should approve what they cannot read.
        elsewhere("The arguments are too long to show")
    } else {
        CardState::Open
    };
    Ok(Card {
        conversation: cx.conversation_id().to_owned(),
        channel: home.channel.clone(),
        approval: approval.id,
        tool: approval.tool.chars().take(200).collect(),
        arguments: clip(&arguments, bot.service.longest_text()).into_owned(),
        state,
    })
}

fn verdict(bot: &Parts, answer: Option<Answer>) -> String {
    let Some(Answer { approved, by, .. }) = answer else { return "No longer waiting.".to_owned() };
    let verdict = if approved { "Approved" } else { "Denied" };
    match by.as_deref().and_then(|by| bot.names.id_in(by)) {
        Some(user) => format!("{verdict} by {}.", bot.service.mention(user)),
        None => format!("{verdict} outside this chat."),
    }
}
