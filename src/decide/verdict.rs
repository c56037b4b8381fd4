//! Where a Node comes to rest.

use jiff::Timestamp;

use super::consent::Risk;
use super::reason::{Gap, Proof, Reason};
use crate::failure::Failure;
use crate::model::{Change, Mismatch};

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub reason: Reason,
    /// What kept us from knowing or doing more. It fails the run.
    pub failure: Option<Failure>,
    /// Why its address adopted nothing, or why `prune` leaves it out.
    pub refusal: Option<&'static str>,
    /// Why its stopped instance does not release it.
    pub gap: Option<Gap>,
    pub again: Again,
}

/// When another look could change the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Again {
    NotInThisRun,
    /// At that time, and before it only if the machine returns.
    At(Timestamp),
    /// At any moment, and at the latest at that time.
    Soon(Timestamp),
}

impl From<Reason> for Verdict {
    fn from(reason: Reason) -> Self {
        let again = match reason {
            Reason::KubeletAlive { until } | Reason::Releasing { until } => Again::Soon(until),
            _ => reason.due().map_or(Again::NotInThisRun, Again::At),
        };
        Self { reason, failure: None, refusal: None, gap: None, again }
    }
}

/// A rule's conclusion: a change to make, and the verdict if there is none or it is not made.
#[derive(Debug, PartialEq)]
pub(super) struct Ruling {
    pub verdict: Verdict,
    pub change: Option<Change>,
    pub risk: Option<Risk>,
    /// A short pause before the change, which is made whatever the run may wait.
    pub not_before: Option<Timestamp>,
}

impl From<Reason> for Ruling {
    fn from(reason: Reason) -> Self {
        Self { verdict: reason.into(), change: None, risk: None, not_before: None }
    }
}

impl Ruling {
    pub fn failed(reason: Reason, failure: &Failure) -> Self {
        Self::from(reason).failing(Some(failure))
    }

    pub fn marking(mark: Mismatch) -> Self {
        Self::from(Reason::Mismatch(Proof::Mark(mark))).making(Change::Mark(mark))
    }

    pub fn making(self, change: impl Into<Option<Change>>) -> Self {
        Self { change: change.into(), ..self }
    }

    pub fn not_before(self, not_before: Option<Timestamp>) -> Self {
        Self { not_before, ..self }
    }

    pub fn at_risk(self, risk: Option<Risk>) -> Self {
        Self { risk, ..self }
    }

    pub fn failing(mut self, failure: Option<&Failure>) -> Self {
        self.verdict.failure = self.verdict.failure.or(failure.cloned());
        self
    }

    pub fn for_lack_of(mut self, gap: Gap) -> Self {
        self.verdict.gap = Some(gap);
        self
    }

    pub fn refusing(mut self, why: &'static str) -> Self {
        self.verdict.refusal = Some(why);
        self
    }

    pub fn again(mut self, again: Again) -> Self {
        self.verdict.again = again;
        self
    }
}
