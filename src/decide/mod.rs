//! Deciding. Everything here is pure: facts and the time go in, a decision comes out.

pub mod adoption;
mod census;
mod explain;
mod mismatch;
mod reason;
mod table;
#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};

pub use census::Census;
pub use explain::{explain, outlook};
pub use mismatch::Suspicion;
pub use reason::{Blindness, Doubt, Reason, Verdict};
pub use table::{decide, is_overdue, needs_census};

use crate::model::{Change, Evidence, Lease, Node};

/// How long EC2 may take to list a new instance.
const NEW_NODE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub node: &'a Node,
    /// `None` when EC2 was not asked.
    pub evidence: Option<&'a Evidence>,
    pub lease: Lease,
    pub census: Option<&'a Census>,
    /// The kubelet was seen to renew its Lease after EC2 had disowned the instance.
    pub outlived_instance: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub reason: Reason,
    pub change: Option<Change>,
}

/// Times come from Nodes, so they can be anything: saturate rather than panic.
fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

fn is_new(node: &Node, now: Timestamp) -> bool {
    now < later(node.created, NEW_NODE)
}
