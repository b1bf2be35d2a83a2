//! An agent in a chat service. A channel is a conversation, and a thread is a fork of it.
//!
//! A message passes one way. [`Bot::accept`] stores it in its channel's conversation. If it is for the bot
//! and belongs to a thread, a task there hands it on to the thread's fork. Wherever a run begins, another
//! task follows it and posts what it says.
//!
//! A chat service is a [`Service`], plus code that turns its webhooks into [`Event`]s. [`slack`] is one.

mod address;
mod bot;
mod channel;
mod click;
mod handover;
mod landmark;
mod lane;
mod listen;
mod outbox;
mod parts;
mod people;
mod retry;
mod service;
pub mod slack;
mod split;
mod voice;

pub use bot::Bot;
pub use parts::{Link, Options, ReplyIn};
pub use service::{
    Card, CardState, Click, Event, Fault, Message, Outcome, Person, Place, Post, Service, Standing,
};
