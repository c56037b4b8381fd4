//! What a run leaves for the report: each Node's last facts, its verdict, and its entries in the ledger.

use std::rc::Rc;

use jiff::Timestamp;

use super::attention::{Stranding, stranding};
use super::follow_up::FollowUp;
use crate::decide::{ClaimFate, Reason};
use crate::failure::Failure;
use crate::model::{Change, Evidence, Lease, Node, Object};

pub struct Outcome {
    pub trigger: &'static str,
    pub started: Timestamp,
    pub finished: Timestamp,
    /// The Nodes in the run's scope; `None` if they could not be listed.
    pub cases: Option<Vec<Case>>,
    /// Failures that belong to no single Node.
    pub failures: Vec<Failure>,
    pub notes: Vec<String>,
}

pub struct Case {
    pub node: Rc<Node>,
    /// `None` when EC2 was not asked.
    pub evidence: Option<Evidence>,
    pub lease: Option<Lease>,
    pub reason: Reason,
    pub applied: Vec<(Change, Timestamp)>,
    /// Decided, but not permitted: a dry run, or more than the operator was shown.
    pub planned: Option<Change>,
    /// The pods that were deleted before its release, or would be.
    pub pods: Vec<Object>,
    pub claims: Vec<(Object, ClaimFate)>,
    /// What its delete leaves, or would leave, for a person.
    pub follow_ups: Vec<FollowUp>,
    /// Sent, and nothing shows whether it was applied.
    pub unconfirmed: Option<Change>,
    pub gone: bool,
    /// Another Node took its name during the run.
    pub replaced: bool,
    /// Why its address adopted nothing, or why `prune` leaves it out.
    pub refusal: Option<&'static str>,
    pub failure: Option<Failure>,
    /// An event or an operator named it.
    pub named: bool,
    /// The deadline came first.
    pub unfinished: bool,
}

impl Case {
    pub fn did(&self, change: &Change) -> Option<Timestamp> {
        self.applied.iter().find(|(applied, _)| applied == change).map(|(_, at)| *at)
    }

    /// It is Ready, and only EC2's answer about it is lacking.
    pub fn has_failed_its_look(&self) -> bool {
        self.node.is_ready()
            && self.failure.is_some()
            && self.failure.as_ref() == self.evidence.as_ref().and_then(Evidence::failure)
    }

    pub fn stranding(&self, now: Timestamp) -> Option<Stranding> {
        stranding(&self.node, self.evidence.as_ref(), self.lease, &self.reason, now).filter(|_| !self.gone)
    }

    /// What there is to say beside its verdict.
    pub fn note(&self) -> Option<String> {
        match self.refusal {
            Some(refusal) => Some(format!("Not adopted: {refusal}.")),
            None => self.replaced.then(|| "A new Node took this name during the run.".into()),
        }
    }
}
