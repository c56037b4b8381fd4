//! The kubelet's heartbeat.

use jiff::{SignedDuration, Timestamp};

use super::Readiness;

const SILENT_AFTER: SignedDuration = SignedDuration::from_secs(30);
/// A live kubelet with a slow clock writes Ready=False and Leases that look old.
const SILENT_AFTER_READY_FALSE: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lease {
    /// The API server itself says that there is none.
    Missing,
    Renewed(Timestamp),
    /// Not read, or not readable. Never to be treated as silent.
    Unknown,
}

impl Lease {
    /// If the kubelet is heartbeating, the last moment at which that holds without a renewal.
    pub fn heartbeating_until(self, ready: Readiness, now: Timestamp) -> Option<Timestamp> {
        let Self::Renewed(renewed) = self else { return None };
        let patience = match ready {
            Readiness::False => SILENT_AFTER_READY_FALSE,
            _ => SILENT_AFTER,
        };
        let until = renewed.checked_add(patience).unwrap_or(Timestamp::MAX);
        (now <= until).then_some(until)
    }
}
