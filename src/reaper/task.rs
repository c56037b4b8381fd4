//! One Node's progress through a run, and the limits that keep it from going round in circles.

use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use jiff::SignedDuration;

use crate::decide::{Brief, PlannedWrite, Question, Risk, Verdict};
use crate::model::Change;
use crate::net::Deadline;

const MOST_RETRIES: u32 = 4;
/// Of one change, between two pauses. More means that something undoes it.
const MOST_WRITES: usize = 6;
/// Of one kind of fact. More means that each goes stale while the next is fetched.
const MOST_REFETCHES: usize = 4;
/// No fact goes stale sooner. Until then, a census may need the same kind of fact about one Node after another.
const SHORTEST_LIFE: Duration = Duration::from_secs(5);
const MOST_QUICK_REFETCHES: usize = 40;

pub struct Task {
    pub name: String,
    pub brief: Brief,
    /// The latest, or the one behind its latest warrant.
    pub verdict: Option<Verdict>,
    /// That of the last change that was withheld.
    pub risk: Option<Risk>,
    /// The deadline came first.
    pub cut_short: bool,
    /// Its pods have been listed to settle a delete that went unanswered.
    pub has_sought_survivors: bool,
    retries: u32,
    writes: Vec<Change>,
    /// Each with the moment from which its answer can have gone stale.
    refetched: Vec<(Discriminant<Question>, Deadline)>,
}

impl Task {
    pub fn new(name: String, brief: Brief) -> Self {
        Self {
            name,
            brief,
            verdict: None,
            risk: None,
            cut_short: false,
            has_sought_survivors: false,
            retries: 0,
            writes: Vec::new(),
            refetched: Vec::new(),
        }
    }

    pub fn rest(&mut self, verdict: Verdict) {
        self.verdict = Some(verdict);
        self.finish();
    }

    /// Its limits start afresh.
    pub fn finish(&mut self) {
        (self.retries, self.writes, self.refetched) = (0, Vec::new(), Vec::new());
    }

    pub fn withhold(&mut self, planned: &PlannedWrite) {
        (self.verdict, self.risk) = (Some(planned.reason.clone().into()), planned.risk);
    }

    pub fn may_write(&mut self, change: &Change) -> bool {
        self.refetched.clear();
        self.writes.push(change.clone());
        self.writes.iter().filter(|earlier| *earlier == change).count() <= MOST_WRITES
    }

    pub fn may_refetch(&mut self, question: &Question) -> bool {
        self.refetched.push((discriminant(question), Deadline::after(SHORTEST_LIFE)));
        let alike = || self.refetched.iter().filter(|(kind, _)| *kind == discriminant(question));
        let has_taken_long = alike().any(|(_, good_until)| good_until.has_passed());
        alike().count() <= if has_taken_long { MOST_REFETCHES } else { MOST_QUICK_REFETCHES }
    }

    /// `None` when the retries are used up.
    pub fn pause_before_retry(&mut self) -> Option<SignedDuration> {
        let pause = SignedDuration::from_millis(fastrand::i64(25..50) << (2 * self.retries.min(MOST_RETRIES)));
        self.retries += 1;
        (self.retries <= MOST_RETRIES).then_some(pause)
    }
}
