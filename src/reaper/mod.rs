//! The loop that every trigger runs: ask `next` about each Node, fetch what it needs, carry out its warrants.

mod agenda;
mod closing;
mod crowd;
mod driver;
mod fetch;
mod journal;
mod ledger;
mod memory;
mod pager;
mod ports;
mod request;
mod run;
mod task;
mod unjoined;
mod write_result;

#[cfg(test)]
pub use closing::closed;
pub use ports::{Cloud, Cluster, Freshness, Layout, Search, Written};
pub use request::{AlarmHook, Request, Scope};
pub use run::Reaper;
