//! When a Node gets its next look. The load of waiting is capped, whatever the cluster's size.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::Case;
use super::case::Step;
use crate::decide::Reason;
use crate::model::Change;

const SHORTEST_POLL: SignedDuration = SignedDuration::from_secs(1);
/// A run polls at most about 50 Nodes a second.
const POLL_SHARE_PER_NODE: SignedDuration = SignedDuration::from_millis(20);
/// A wait with a known end is polled this much less, only to notice a machine that returns.
const IDLE_POLL_FACTOR: i32 = 10;

/// More Nodes than this down at once are a crowd.
const CROWD: usize = 10;
/// Nodes that have been down for longer, such as stopped instances, make no crowd.
const CROWD_WINDOW: SignedDuration = SignedDuration::from_mins(10);
const NEIGHBOURS: usize = 40;

/// One jittered interval for a whole round, so that its Nodes stay in one batch.
pub fn poll_interval(cases: &[Case]) -> SignedDuration {
    let polled = |case: &&Case| match case.step {
        Step::Waiting(_) => true,
        Step::Decided => case.suspicion.is_some() || case.reason.due().is_some(),
        _ => false,
    };
    let nodes = i32::try_from(cases.iter().filter(polled).count()).unwrap_or(i32::MAX);
    SHORTEST_POLL.max(POLL_SHARE_PER_NODE * nodes) * fastrand::i32(75..=110) / 100
}

pub fn next_look(case: &Case, now: Timestamp, interval: SignedDuration, wait_end: Timestamp) -> Option<Timestamp> {
    let poll = now + interval;
    let look = match case.reason {
        // Without the release, volumes will not detach; other planned changes end the matter.
        _ if case.planned.as_ref().is_some_and(|change| *change != Change::Release) => return None,
        Reason::Releasing { .. } if case.planned.is_some() => return None,
        Reason::Ready if case.is_named() && case.is_terminated() => poll,
        Reason::Ready => case.suspicion.as_ref()?.next_read(now)?.max(poll),
        Reason::KubeletAlive { until } | Reason::Releasing { until } => poll.min(just_after(until)),
        Reason::InGrace { until } | Reason::Unproven { until, .. } if until <= wait_end => {
            just_after(until).min(now + interval * IDLE_POLL_FACTOR).min(wait_end)
        }
        _ => return None,
    };
    (look <= wait_end).then_some(look)
}

fn just_after(time: Timestamp) -> Timestamp {
    time.checked_add(SignedDuration::from_millis(2)).unwrap_or(time)
}

/// A sample of the Ready Nodes in the zone of an early event's Node. Asked about in the same
/// EC2 call, they show that a zone is lost before Kubernetes has marked anything.
pub fn neighbours(cases: &[Case]) -> BTreeSet<String> {
    let ready_instance = |case: &Case| case.node.instance().filter(|_| case.node.is_ready()).cloned();
    let Some(ours) = cases.iter().filter(|case| case.is_named()).find_map(ready_instance) else {
        return BTreeSet::new();
    };
    let same_zone = |case: &&Case| {
        ready_instance(case).is_some_and(|other| (&other.region, &other.zone) == (&ours.region, &ours.zone))
    };
    let names = cases.iter().filter(same_zone).map(|case| &case.node.name);
    fastrand::choose_multiple(names, NEIGHBOURS).into_iter().cloned().collect()
}

pub fn is_crowded(cases: &[Case], now: Timestamp) -> bool {
    let down = |case: &&Case| match case.node.is_ready() {
        true => case.is_terminated(),
        false => case.node.instance().is_some() && now.duration_since(case.node.since) < CROWD_WINDOW,
    };
    cases.iter().filter(down).count() > CROWD
}
