//! How the core behaves. A test that calls `sim::check` also holds under every crash and under seeded faults.
#![cfg(test)]

mod approvals;
mod archive;
mod arguments;
mod authors;
mod budgets;
mod caps;
mod chaos;
mod compaction;
mod connections;
mod costs;
mod deletion;
mod documents;
mod extensions;
mod forks;
mod growth;
mod hooks;
mod inbox;
mod memory_budget;
mod memory_storage;
mod models;
mod nested_calls;
mod recovery;
mod refusals;
mod repair;
mod restarts;
mod rewinds;
mod secrets;
mod simulator;
mod support;
mod task_trees;
mod tasks;
mod tools;
mod upkeep;
mod versions;
