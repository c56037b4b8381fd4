//! Which Nodes need a person.

use jiff::{SignedDuration, Timestamp};

use super::case::Case;
use crate::decide::{Policy, Reason};
use crate::model::{Evidence, Node, later};

/// Longer than a reboot.
const STRANDED_AFTER: SignedDuration = SignedDuration::from_mins(10);
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_mins(15);

/// A Node that is still there should have gone long ago, and nothing is under way to remove it.
pub fn is_overdue(node: &Node, evidence: Option<&Evidence>, reason: &Reason, policy: &Policy, now: Timestamp) -> bool {
    let stuck = match reason {
        Reason::Terminated | Reason::Forgotten => true,
        Reason::Releasing { .. } => node.release_taint().is_none(),
        Reason::LeaseUnknown | Reason::KubeletAlive { .. } => evidence.is_some_and(Evidence::is_terminated),
        Reason::Finalizing if evidence.and_then(Evidence::alive).is_some() => false,
        Reason::Finalizing => node.deleting_since.is_some_and(|since| now >= later(since, OVERDUE_AFTER)),
        _ => false,
    };
    stuck && !node.is_ready() && now >= later(node.since, policy.grace + OVERDUE_AFTER)
}

/// Its workload waits for a person. `is_overdue` says that it already pages under that name.
pub fn is_stranded(case: &Case, is_overdue: bool, now: Timestamp) -> bool {
    let (node, is_long_ago) = (&case.node, |time| now > later(time, STRANDED_AFTER));
    let is_released = node.release_taint().is_some();
    if case.gone || !node.in_scope {
        return false;
    }
    // Only a controller manager that is down leaves such a Node Ready.
    if node.is_ready() {
        let is_off = case.reason == Reason::Ready && case.evidence.as_ref().is_some_and(Evidence::is_off);
        return is_off && !is_released && case.renewed().is_some_and(is_long_ago);
    }
    let holds_volumes =
        node.volumes_attached > 0 && !is_overdue && case.prospects.hold_end.is_none_or(|end| now >= end);
    // A StatefulSet's pod waits with no attached volume too, and for these reasons nothing else raises an alarm.
    let is_kept = match case.reason {
        Reason::KubeletAlive { .. } if case.has_a_lease_from_the_future(now) => true,
        Reason::KubeletAlive { .. } | Reason::InstanceAlive | Reason::Stopped | Reason::Finalizing => {
            case.live().is_some()
        }
        _ => false,
    };
    is_long_ago(node.since) && (holds_volumes || (is_kept && !is_released))
}
