//! The CLI's arguments, its terminal, and the commands on Nodes. Results go to stdout; logs, progress and questions go to stderr.

pub mod adopt;
mod advice;
pub mod args;
pub mod aws_profile;
pub mod checkup;
pub mod cleanup;
pub mod command;
pub mod etcd_prune;
pub mod explain;
pub mod help;
pub mod history;
mod orders;
pub mod plan;
mod provider_id;
pub mod prune;
pub mod question;
pub mod release;
pub mod sweep;
pub mod terminal;

pub use command::{Exit, finish};
