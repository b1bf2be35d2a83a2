//! Bounds on money: a conversation's own cap, and daily budgets that conversations share.

mod accounts;
mod cap;
mod lease;
mod ledger;

pub use cap::{Reservation, Reservations, reserve};
pub use lease::{Leases, Settlement};
pub use ledger::{budget_spent, serve_budget};
