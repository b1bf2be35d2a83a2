use crate::access::{Caller, Grant, Right, check_user, prefix_of};
use crate::input::check_id;
use crate::platform;
use crate::reply::{Refusal, Reply};

const DEFAULT_LIFETIME_MS: u64 = 3_600_000;

/// Who is calling, as the Worker's own authentication has found. It means what a token would.
#[derive(Debug, Clone)]
#[must_use]
pub struct Identity {
    /// `None` for the owner.
    grant: Option<Grant>,
}

impl Identity {
    /// May do everything, in every conversation. The methods that narrow a user do not apply.
    pub fn owner() -> Self {
        Self { grant: None }
    }

    /// An end user, who may read and write the conversations whose ids start with `NAME~`, under the rate
    /// limit and on their own daily budget. Tools are told the name.
    pub fn user(name: impl Into<String>) -> Self {
        let grant = Grant {
            user: name.into(),
            conversation: None,
            rights: vec![Right::Read, Right::Write],
            issued_at: platform::now(),
            expires_at: platform::now() + DEFAULT_LIFETIME_MS,
            daily_budget_usd: None,
        };
        Self { grant: Some(grant) }
    }

    /// Lets a user reach this one conversation, in place of their own.
    pub fn only(self, conversation: impl Into<String>) -> Self {
        self.with(|grant| grant.conversation = Some(conversation.into()))
    }

    /// Replaces a user's rights. Writing and approving include reading.
    pub fn rights(self, rights: &[Right]) -> Self {
        self.with(|grant| grant.rights = Right::implied_by(rights))
    }

    /// Replaces a user's configured daily budget.
    pub fn daily_budget_usd(self, usd: f64) -> Self {
        self.with(|grant| grant.daily_budget_usd = Some(usd))
    }

    /// When a user's open sockets and streams must authenticate again, in milliseconds since 1970. The default
    /// is in an hour.
    pub fn expires_at(self, at: u64) -> Self {
        self.with(|grant| grant.expires_at = at)
    }

    /// The id of a user's own conversation of this name. For the owner it is the name.
    pub fn own(&self, name: &str) -> String {
        self.grant.as_ref().map(|grant| prefix_of(&grant.user)).unwrap_or_default() + name
    }

    fn with(mut self, change: impl FnOnce(&mut Grant)) -> Self {
        self.grant.as_mut().map(change);
        self
    }

    pub(super) fn into_caller(self) -> Reply<Caller> {
        let Some(grant) = self.grant else { return Ok(Caller::Owner) };
        check_user(&grant.user)?;
        grant.conversation.clone().map(check_id).transpose()?;
        if grant.daily_budget_usd.is_some_and(|usd| !(usd.is_finite() && usd > 0.0)) {
            return Err(Refusal::invalid("daily_budget_usd must be above 0"));
        }
        let caller = Caller::User(grant);
        if caller.has_expired(platform::now()) { Err(Refusal::token_expired()) } else { Ok(caller) }
    }
}
