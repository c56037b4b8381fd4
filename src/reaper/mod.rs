//! The loop that every trigger runs: ask `next` about each Node, fetch what it needs, carry out its warrants.

mod agenda;
mod closing;
mod crowd;
mod driver;
mod fetch;
mod landing;
mod ledger;
mod memory;
mod ports;
mod request;
mod run;
mod task;

pub use ports::{Cloud, Cluster, Freshness, Written};
pub use request::{Request, Scope};
pub use run::Reaper;
