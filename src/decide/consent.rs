//! Which changes a run may make. A change that lacks consent is judged all the same, and reported as planned.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::reason::{Doubt, Gap};
use crate::model::{Change, Node, Object, StopCause};

#[derive(Clone, Debug)]
pub enum Consent {
    /// The function's: whatever falls due.
    Standing,
    /// None. What would follow from a change is looked up too, so that it can be shown.
    Preview,
    /// For adoptions, and nothing else.
    AnyAdoption,
    /// An operator said yes to these, which go by their Nodes' uids.
    Given(Rc<BTreeMap<String, Proposal>>),
}

/// What an operator is shown for one Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proposal {
    /// To the Node or its instance.
    pub changes: Vec<Change>,
    pub pods: BTreeSet<Object>,
    pub claims: BTreeSet<Object>,
    pub risk: Option<Risk>,
}

/// What an operator must have been warned of before their yes counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Risk {
    /// The stop may have kept the instance's memory.
    MayResume(StopCause),
    /// The instance to be adopted is alive, and may be someone else's.
    NotItsOwn(Gap),
    Terminated,
    Unlisted,
    /// No instance holds its address, and its machine may be one that EC2 would not show us.
    MayBeElsewhere(Doubt),
}

impl Consent {
    pub fn is_preview(&self) -> bool {
        matches!(self, Self::Preview)
    }

    pub(super) fn covers(&self, node: &Node, change: &Change, risk: Option<Risk>) -> bool {
        match self {
            Self::Standing => risk.is_none(),
            Self::Preview => false,
            Self::AnyAdoption => risk.is_none() && matches!(change, Change::Adopt(_)),
            Self::Given(shown) => shown
                .get(&node.uid)
                .is_some_and(|shown| (risk.is_none() || risk == shown.risk) && shown.includes(change)),
        }
    }

    /// The operator was not shown this pod or claim.
    pub(super) fn spares(&self, node: &Node, object: &Object) -> bool {
        matches!(self, Self::Given(shown) if !shown.get(&node.uid).is_some_and(|shown| shown.names(object)))
    }
}

impl Proposal {
    /// An eviction counts as one.
    pub fn count(&self) -> usize {
        self.changes.len() + self.claims.len() + usize::from(!self.pods.is_empty())
    }

    fn names(&self, object: &Object) -> bool {
        self.pods.contains(object) || self.claims.contains(object)
    }

    fn includes(&self, change: &Change) -> bool {
        match change.is_preliminary() {
            true => change.objects().into_iter().all(|object| self.names(object)),
            false => self.changes.contains(change),
        }
    }
}
