//! Is there a live machine behind an instance that EC2 disowns?
//!
//! The proof is a Lease that changes between two of our reads. Comparing its time with
//! ours would mark a dead Node whose clock ran fast, and nothing would then remove it.

use jiff::{SignedDuration, Timestamp};

use super::{is_new, later};
use crate::model::{Evidence, Lease, Node};

const SHUTDOWN_ALLOWANCE: SignedDuration = SignedDuration::from_secs(30);
/// A kubelet renews every 10 s.
const RENEWAL_EXPECTED_WITHIN: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug)]
pub struct Suspicion {
    renewals_count_from: Timestamp,
    first_read: Option<(Timestamp, Lease)>,
    confirmed: bool,
}

impl Suspicion {
    /// `None` if EC2's answer contradicts nothing.
    pub fn arises(node: &Node, evidence: &Evidence, now: Timestamp) -> Option<Self> {
        let renewals_count_from = match evidence {
            _ if node.mismatch.is_some() || node.deleting_since.is_some() => return None,
            Evidence::Terminated => later(now, SHUTDOWN_ALLOWANCE),
            Evidence::Absent if !is_new(node, now) => now,
            _ => return None,
        };
        Some(Self { renewals_count_from, first_read: None, confirmed: false })
    }

    pub fn wants_lease(&self, now: Timestamp) -> bool {
        now >= self.renewals_count_from
    }

    pub fn observe(&mut self, lease: Lease, now: Timestamp) {
        if lease != Lease::Unknown && self.wants_lease(now) {
            let (_, first) = *self.first_read.get_or_insert((now, lease));
            self.confirmed |= lease != first && lease != Lease::Missing;
        }
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmed
    }

    /// The earliest moment at which another read could tell us more within this run.
    pub fn next_read(&self, now: Timestamp) -> Option<Timestamp> {
        match self.first_read {
            None => Some(self.renewals_count_from.max(now)),
            Some((read, _)) => (!self.confirmed && now < later(read, RENEWAL_EXPECTED_WITHIN)).then_some(now),
        }
    }
}
