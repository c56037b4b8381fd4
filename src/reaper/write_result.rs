//! What came of one write, for the ledger and for what is known.

use super::ledger::Ledger;
use super::ports::Written;
use crate::decide::{Answer, Fate, Known, Removed, Warrant};
use crate::failure::{Failure, Kind};
use crate::model::Seen;

/// Returns the cause if a write to the Node or its instance is to be tried again.
pub fn record_write(
    warrant: &Warrant,
    written: Seen<Written>,
    ledger: &mut Ledger,
    known: &mut Known,
) -> Option<Failure> {
    let (name, change) = (&warrant.node.name, &warrant.change);
    let (written, when) = written.split();
    match &written {
        Written::Applied(_) | Written::AppliedElsewhere => ledger.applied(warrant, when.answered),
        Written::Interrupted(_) => ledger.unanswered(warrant, when.answered),
        _ => {}
    }
    if change.is_preliminary() {
        let removed = match written {
            Written::Applied(_) | Written::AppliedElsewhere => Removed::ByUs,
            Written::Gone if ledger.claim_credit(warrant) => Removed::ByUs,
            Written::Gone => Removed::ByAnother,
            Written::Outdated => Removed::NotYet(kept_changing(warrant)),
            Written::Postponed(failure) | Written::Interrupted(failure) => Removed::NotYet(failure),
            Written::Refused(failure) => Removed::Refused(failure),
        };
        known.tried_to_remove(name, change, removed, when.answered);
        return None;
    }
    if !matches!(written, Written::Applied(_) | Written::AppliedElsewhere) {
        known.not_applied(change);
    }
    match written {
        Written::Applied(node) => {
            known.learn(when.with(Answer::Node(name.clone(), Ok(node))));
            known.attempted(name, change.clone(), Fate::Applied);
        }
        Written::AppliedElsewhere => known.attempted(name, change.clone(), Fate::Applied),
        Written::Gone => known.learn(when.with(Answer::Node(name.clone(), Ok(None)))),
        Written::Refused(failure) => known.attempted(name, change.clone(), Fate::Failed(failure)),
        Written::Outdated => return Some(kept_changing(warrant)),
        Written::Postponed(failure) | Written::Interrupted(failure) => return Some(failure),
    }
    None
}

pub fn kept_changing(warrant: &Warrant) -> Failure {
    let (what, it) = match warrant.change.objects().first() {
        Some(object) => (object.to_string(), "it"),
        None => (format!("Node {}", warrant.node.name), "the Node"),
    };
    Failure::new(
        Kind::KubernetesConflict,
        format!("Kubernetes: {what} kept changing between our verdict and our write"),
        format!("The next sweep tries again; if this lasts, find what keeps writing to {it}"),
    )
}
