//! The client and the server's sessions, natively. A test that calls `sim::check` also holds under crashes.
#![cfg(test)]

mod changes;
mod client;
mod keeper;
mod messages;
mod outside;
mod schemas;
mod sessions;
