//! Leave to make one write. No code outside `decide/` can make one.

use std::rc::Rc;

use jiff::Timestamp;

use super::consent::Risk;
use super::facts::{Facts, evidence_of};
use super::reason::Reason;
use super::rules::claims::{Claims, claims};
use crate::model::{Change, Evidence, Lease, Node, Object, Pod};

#[derive(Clone, Debug)]
pub struct Warrant(Rc<Terms>);

#[derive(Clone, Debug)]
pub struct Terms {
    pub change: Change,
    /// As it was judged. The write holds only for this uid and resourceVersion.
    pub node: Rc<Node>,
    /// Those of an eviction, as they were judged. A kubelet that takes one up changes its resourceVersion.
    pub pods: Vec<Pod>,
    pub reason: Reason,
    pub risk: Option<Risk>,
    pub evidence: Option<Evidence>,
    pub lease: Option<Lease>,
    /// For a delete: what became of the claims that are pinned to the Node.
    pub claims: Claims,
    pub issued: Timestamp,
    /// From then on a fact behind it is stale, and the write must not be sent.
    pub expires: Timestamp,
}

impl Terms {
    pub(super) fn of(facts: &Facts, change: Change, reason: Reason, risk: Option<Risk>) -> Self {
        let claims = (change == Change::Delete).then(|| claims(facts).ok()).flatten();
        let listed = facts.dossier.pods.iter().flat_map(|pods| &pods.fact);
        Self {
            pods: listed.filter(|pod| change.objects().contains(&pod.object)).cloned().collect(),
            claims: claims.unwrap_or(Ok(Vec::new())),
            change,
            node: facts.dossier.node.fact.clone(),
            reason,
            risk,
            evidence: evidence_of(facts.known, facts.node).cloned(),
            lease: facts.dossier.lease(),
            issued: facts.now,
            expires: facts.expires(),
        }
    }
}

impl Warrant {
    pub(super) fn issue(terms: Terms) -> Self {
        Self(Rc::new(terms))
    }

    /// For the books, when only these of an eviction's pods went.
    pub fn narrowed_to(&self, deleted: &[Object]) -> Self {
        let pods = self.change.objects().iter().filter(|pod| deleted.contains(pod)).cloned().collect();
        Self(Rc::new(Terms { change: Change::Evict(pods), ..Terms::clone(self) }))
    }
}

/// Its terms can be read, and never changed.
impl std::ops::Deref for Warrant {
    type Target = Terms;

    fn deref(&self) -> &Terms {
        &self.0
    }
}
