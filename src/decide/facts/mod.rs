//! What a run has seen, and how long each fact lasts.

mod dossier;
mod index;
mod known;
mod memo;
mod question;
mod view;
mod workload;

pub use dossier::{Dossier, Fate, Trace};
pub use known::Known;
pub(super) use memo::{Census, DownNodes, Networks, RECOUNT_AFTER, Vpcs};
pub use question::{Answer, IfAllowed, Need, Question};
pub(super) use question::{Missing, require};
pub use view::evidence_of;
pub(super) use view::{Facts, NEW_NODE, Purpose, Reading};
pub use workload::Removed;
