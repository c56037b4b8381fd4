//! The verdict table of docs/safety.md: the first row that applies wins.

use jiff::{SignedDuration, Timestamp};

use super::{Census, Decision, Doubt, Facts, NEW_NODE, Reason, is_new, later};
use crate::model::{Change, Evidence, Identity, Instance, Lease, Mismatch, Node};
use crate::settings::{Release, Settings};

/// After this long not Ready, absence needs no further proof.
const PROVEN_AFTER: SignedDuration = SignedDuration::from_hours(1);
/// When a zone dies, Kubernetes takes minutes to get through the pods.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_mins(10);
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_mins(15);

pub fn decide(facts: &Facts, settings: &Settings, now: Timestamp) -> Decision {
    let node = facts.node;
    let reason = match own_rows(facts, settings, now) {
        Row::Applies(reason) => reason,
        Row::Absent(instance) => match facts.census {
            Some(census) => absence_rows(node, instance, census, settings, now),
            None => Reason::Ec2Unknown,
        },
    };
    if let Some(change) = correction(facts, &reason, now) {
        return Decision { reason, change: Some(change) };
    }
    match reason {
        Reason::InGrace { .. } if facts.evidence == Some(&Evidence::Terminated) => {
            Decision { reason, change: may_release(node, settings).then_some(Change::Release) }
        }
        Reason::Terminated | Reason::Forgotten => release_or_delete(node, reason, settings, now),
        _ => Decision { reason, change: None },
    }
}

/// The Node reaches row 12, from where its verdict depends on the other Nodes.
pub fn needs_census(facts: &Facts, settings: &Settings, now: Timestamp) -> bool {
    matches!(own_rows(facts, settings, now), Row::Absent(_))
}

enum Row<'a> {
    Applies(Reason),
    Absent(&'a Instance),
}

/// Rows 1 to 11, which look at this Node alone.
fn own_rows<'a>(facts: &Facts<'a>, settings: &Settings, now: Timestamp) -> Row<'a> {
    let node = facts.node;
    let Some(instance) = node.instance() else {
        return Row::Applies(if node.in_scope { Reason::Unmanaged } else { Reason::Excluded });
    };
    let grace_end = later(node.since, settings.grace);
    Row::Applies(if node.deleting_since.is_some() {
        Reason::Finalizing
    } else if let Some(mark) = node.mismatch {
        Reason::Mismatch(mark)
    } else if node.is_ready() {
        Reason::Ready
    } else if matches!(facts.evidence, None | Some(Evidence::Unknown(_))) {
        Reason::Ec2Unknown
    } else if matches!(facts.evidence, Some(Evidence::Alive(_))) {
        Reason::InstanceAlive
    } else if facts.lease == Lease::Unknown {
        Reason::LeaseUnknown
    } else if let Some(until) = facts.lease.heartbeating_until(node.ready, now) {
        Reason::KubeletAlive { until }
    } else if now < grace_end {
        Reason::InGrace { until: grace_end }
    } else if facts.evidence == Some(&Evidence::Terminated) {
        Reason::Terminated
    } else {
        return Row::Absent(instance);
    })
}

/// Rows 12 to 15.
fn absence_rows(node: &Node, instance: &Instance, census: &Census, settings: &Settings, now: Timestamp) -> Reason {
    if let Some(reason) = absence_in_doubt(node, instance, census, now) {
        reason
    } else if census.forgotten_with(node) > settings.forgotten_limit {
        Reason::OverLimit { forgotten: census.forgotten_with(node), limit: settings.forgotten_limit }
    } else {
        Reason::Forgotten
    }
}

/// Rows 12 and 13.
pub(super) fn absence_in_doubt(node: &Node, instance: &Instance, census: &Census, now: Timestamp) -> Option<Reason> {
    if let Some(blindness) = census.blindness(&instance.region) {
        return Some(Reason::Ec2Blind(blindness.clone()));
    }
    let proven = later(node.since, PROVEN_AFTER);
    let (doubt, until) = if node.control_plane {
        (Doubt::ControlPlane, proven)
    } else if matches!(node.identity, Identity::Known { region_guessed: true, .. }) {
        (Doubt::GuessedRegion, proven)
    } else if !census.has_witness(&instance.region) {
        (Doubt::NoWitness, proven)
    } else {
        (Doubt::NewNode, proven.min(later(node.created, NEW_NODE)))
    };
    (now < until).then_some(Reason::Unproven { doubt, until })
}

/// A change in favour of a machine that turns out to be alive. These come before any other.
fn correction(facts: &Facts, reason: &Reason, now: Timestamp) -> Option<Change> {
    let node = facts.node;
    let listed_alive = facts.evidence.is_some_and(Evidence::is_alive);
    let heartbeating = facts.lease.heartbeating_until(node.ready, now).is_some();
    if node.has_our_taint() && (heartbeating || node.is_ready() || listed_alive || node.mismatch.is_some()) {
        return Some(Change::Restore);
    }
    match (reason, facts.evidence?) {
        (Reason::Mismatch(_), evidence) => evidence.is_alive().then_some(Change::Unmark),
        (Reason::Excluded | Reason::Unmanaged | Reason::Finalizing, _) => None,
        _ if !facts.outlived_instance => None,
        (_, Evidence::Terminated) => Some(Change::Mark(Mismatch::Terminated)),
        (_, Evidence::Absent) if !is_new(node, now) => Some(Change::Mark(Mismatch::Absent)),
        _ => None,
    }
}

fn may_release(node: &Node, settings: &Settings) -> bool {
    node.release_taint().is_none()
        && match settings.release {
            Release::Auto => !node.uses_ceph,
            Release::Always => true,
            Release::Off => false,
        }
}

/// The taint frees volumes only while the Node exists, so the delete waits for them.
fn release_or_delete(node: &Node, reason: Reason, settings: &Settings, now: Timestamp) -> Decision {
    if node.volumes_attached > 0 && settings.release != Release::Off {
        if may_release(node, settings) {
            let until = later(now, LONGEST_HOLD);
            return Decision { reason: Reason::Releasing { until }, change: Some(Change::Release) };
        }
        if let Some(taint) = node.release_taint() {
            // kubectl writes no timeAdded.
            let added = taint.added().unwrap_or_else(|| later(node.since, settings.grace));
            let until = later(added, LONGEST_HOLD);
            if now < until {
                return Decision { reason: Reason::Releasing { until }, change: None };
            }
        }
    }
    Decision { reason, change: Some(Change::Delete) }
}

/// A Node that is still there should have gone long ago, and nothing is under way to remove it.
pub fn is_overdue(
    node: &Node,
    evidence: Option<&Evidence>,
    reason: &Reason,
    settings: &Settings,
    now: Timestamp,
) -> bool {
    let stuck = match reason {
        Reason::Terminated | Reason::Forgotten => true,
        Reason::Releasing { .. } => node.release_taint().is_none(),
        Reason::LeaseUnknown | Reason::KubeletAlive { .. } => evidence == Some(&Evidence::Terminated),
        Reason::Finalizing => node.deleting_since.is_some_and(|since| now >= later(since, OVERDUE_AFTER)),
        _ => false,
    };
    stuck && !node.is_ready() && now >= later(node.since, settings.grace + OVERDUE_AFTER)
}
