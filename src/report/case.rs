//! What a run leaves for the report: each Node's last facts, its verdict, and its entries in the ledger.

use std::rc::Rc;

use jiff::Timestamp;

use super::attention::{Stranding, stranding, way_round};
use super::follow_up::FollowUp;
use crate::decide::{ClaimFate, Gap, Proposal, Reason, Risk};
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
    /// For a preview of a sweep: why an operator may not carry it out.
    pub objection: Option<Failure>,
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
    pub risk: Option<Risk>,
    /// The pods that were deleted before its release, or would be.
    pub pods: Vec<Object>,
    pub unconfirmed_pods: Vec<Object>,
    /// It holds up no release, so it is not the Node's `failure`.
    pub eviction_failure: Option<Failure>,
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
    /// Why its stopped instance does not release it.
    pub gap: Option<Gap>,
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

    /// What a plan shows for this Node, and so what a yes covers.
    pub fn proposal(&self) -> Proposal {
        let due = self.claims.iter().filter(|(_, fate)| matches!(fate, ClaimFate::Due(_)));
        let sequel = match (&self.reason, &self.planned) {
            (Reason::Releasing { .. }, None | Some(Change::Release)) => Some(Change::Delete),
            (_, Some(Change::Stop(_))) => Some(Change::Release),
            _ => None,
        };
        Proposal {
            changes: self.planned.clone().into_iter().chain(sequel).collect(),
            pods: self.pods.iter().cloned().collect(),
            claims: due.map(|(claim, _)| claim.clone()).collect(),
            risk: self.risk,
        }
    }

    /// Its delete was applied, or may have been.
    pub fn may_be_deleted(&self) -> bool {
        self.did(&Change::Delete).is_some() || self.unconfirmed == Some(Change::Delete)
    }

    /// What an operator must know before they agree to the planned change.
    pub fn warning(&self) -> Option<String> {
        let (name, instance) = (&self.node.name, self.node.identity.instance()?);
        let id = &instance.id;
        Some(match (self.planned.as_ref()?, self.risk) {
            (Change::Stop(_), _) => format!(
                "A forced stop of {id} wipes its memory and its instance-store disks, and an Auto Scaling group will replace the instance."
            ),
            (_, None) => return None,
            (_, Some(Risk::MayResume(cause))) => format!(
                "{id} {}. If it resumes, its old pods run on beside their replacements and can corrupt their data, so terminate it rather than start it.",
                cause.doubt()?
            ),
            (_, Some(Risk::NotItsOwn(Gap::Elsewhere))) => {
                format!("The address of {id} is not an InternalIP of {name}.")
            }
            (_, Some(Risk::NotItsOwn(gap))) => format!("{name} may have another machine, since {id} {gap}."),
            (_, Some(Risk::Terminated)) => format!("{id} is terminated, so {name} will be deleted."),
            (_, Some(Risk::Unlisted)) => {
                format!(
                    "EC2 in {} does not list {id}, so {name} will be deleted even if the id is mistyped.",
                    instance.region
                )
            }
        })
    }

    /// It is Ready, and only EC2's answer about it is lacking.
    pub fn has_failed_its_look(&self) -> bool {
        self.node.is_ready()
            && self.failure.is_some()
            && self.failure.as_ref() == self.evidence.as_ref().and_then(Evidence::failure)
    }

    pub fn stranding(&self, now: Timestamp) -> Option<Stranding> {
        let stranding =
            stranding(&self.node, self.evidence.as_ref(), self.lease, &self.reason, now).filter(|_| !self.gone)?;
        let unproven = self.gap.zip(self.evidence.as_ref().and_then(Evidence::alive));
        Some(unproven.map_or(stranding, |(gap, live)| way_round(&self.node, live, gap)))
    }

    /// What there is to say beside its verdict.
    pub fn note(&self) -> Option<String> {
        match self.refusal {
            Some(refusal) => Some(format!("Not adopted: {refusal}.")),
            None => self.replaced.then(|| "A new Node took this name during the run.".into()),
        }
    }
}
