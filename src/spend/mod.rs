//! Bounds on money: a conversation's own cap, and daily budgets that conversations share.

mod cap;
mod lease;
mod ledger;

pub use cap::{Reservation, Reservations, reserve};
pub use lease::{Settlement, draw, settle_leases};
pub use ledger::{budget_spent, serve_budget};
