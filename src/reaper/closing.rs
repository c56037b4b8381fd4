//! Closing the books on one Node.

use jiff::Timestamp;

use super::ledger::Ledger;
use super::task::Task;
use crate::decide::{ClaimFate, Known, Policy, Reason, claims_of, evidence_of, undecided};
use crate::model::Change;
use crate::report::{Case, follow_ups, left_by};

pub fn close(task: Task, known: &Known, ledger: &Ledger, policy: &Policy, now: Timestamp) -> Case {
    let dossier = known.dossier(&task.name);
    let deleted = ledger.deletion(&task.name).map(|warrant| &warrant.node);
    // Its name may already be another Node's.
    let succeeded = deleted.filter(|deleted| deleted.uid != dossier.node.fact.uid);
    let node = succeeded.unwrap_or(&dossier.node.fact).clone();
    let verdict = task.verdict.unwrap_or_else(|| undecided(&node).into());
    let named = task.brief.interest.is_by_name();
    let applied: Vec<_> =
        ledger.entries(&task.name).iter().map(|(warrant, at)| (warrant.change.clone(), *at)).collect();
    let changes = applied.iter().map(|(change, _)| change).chain(dossier.withheld());
    let planned = dossier.withheld().filter(|change| !change.is_preliminary()).last().cloned();
    let is_due = matches!(
        verdict.reason,
        Reason::Terminated | Reason::Forgotten | Reason::Releasing { .. } | Reason::ClaimsPending { .. }
    );
    let claims = if is_due { claims_of(&task.name, known, policy, now) } else { Ok(Vec::new()) };
    let claim_failure = claims.iter().flatten().find_map(|(_, fate)| match fate {
        ClaimFate::Failed(failure) => Some(failure),
        _ => None,
    });
    Case {
        pods: changes.filter(|change| matches!(change, Change::Evict(_))).flat_map(Change::objects).cloned().collect(),
        follow_ups: match ledger.deletion(&task.name) {
            Some(warrant) => left_by(warrant),
            None if planned == Some(Change::Delete) => follow_ups(&node, &claims),
            None => Vec::new(),
        },
        evidence: evidence_of(known, &node).cloned(),
        lease: dossier.lease(),
        reason: verdict.reason,
        applied,
        planned,
        risk: task.risk,
        unconfirmed: ledger.unconfirmed(dossier).map(|warrant| warrant.change.clone()),
        gone: dossier.gone || succeeded.is_some(),
        replaced: dossier.replaced,
        gap: verdict.gap,
        refusal: verdict.refusal,
        failure: verdict.failure.filter(|_| deleted.is_none()).or(claim_failure.or(claims.as_ref().err()).cloned()),
        claims: claims.unwrap_or_default(),
        named,
        // The look at Ready Nodes can wait for the next sweep.
        unfinished: task.cut_short && (named || !node.is_ready() || node.has_our_taint()),
        node,
    }
}
