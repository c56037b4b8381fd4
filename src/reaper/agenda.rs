//! Who is due when. The load of waiting is capped, whatever the cluster's size.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::decide::Again;
use crate::model::later;

const SHORTEST_POLL: SignedDuration = SignedDuration::from_secs(1);
/// With eviction, a volume moves within seconds, and the polls are a large part of that.
const SHORTEST_EAGER_POLL: SignedDuration = SignedDuration::from_millis(250);
/// A run polls at most about 50 Nodes a second.
const POLL_SHARE_PER_NODE: SignedDuration = SignedDuration::from_millis(20);
/// A wait with a known end joins only one poll in this many, to notice a machine that returns.
const IDLE_POLL_FACTOR: u32 = 10;
/// Timers can fire a little early.
const JUST_AFTER: SignedDuration = SignedDuration::from_millis(2);

/// Tasks go by their number. All are polled together, so that what they then need is one batch.
pub struct Agenda {
    wait_end: Timestamp,
    shortest_poll: SignedDuration,
    dates: BTreeSet<(Timestamp, usize)>,
    waiting: BTreeMap<usize, Wait>,
    /// When the current interval began, and its length in per cent of the usual.
    interval: (Timestamp, i32),
    polls: u32,
}

struct Wait {
    date: Option<Timestamp>,
    /// It joins one poll in this many.
    poll_factor: u32,
}

impl Agenda {
    pub fn new(wait_end: Timestamp, is_eager: bool) -> Self {
        let shortest_poll = if is_eager { SHORTEST_EAGER_POLL } else { SHORTEST_POLL };
        Self {
            wait_end,
            shortest_poll,
            dates: BTreeSet::new(),
            waiting: BTreeMap::new(),
            interval: (wait_end, 100),
            polls: 0,
        }
    }

    /// A task whose next look would come after the end of the wait is left as it is.
    pub fn look_again(&mut self, task: usize, again: Again, now: Timestamp) {
        let (due, poll_factor) = match again {
            Again::At(due) if due <= self.wait_end => (due, IDLE_POLL_FACTOR),
            Again::Soon(due) if now < self.wait_end => (due, 1),
            _ => return,
        };
        if self.waiting.is_empty() {
            self.begin_interval(now);
        }
        let date = (due <= self.wait_end).then(|| later(due.max(now), JUST_AFTER));
        self.insert(task, Wait { date, poll_factor });
    }

    pub fn stop_waiting(&mut self, now: Timestamp) {
        self.wait_end = self.wait_end.min(now);
        self.dates.clear();
        self.waiting.clear();
    }

    pub fn next_date(&self) -> Option<Timestamp> {
        self.dates.first().map(|(date, _)| *date).into_iter().chain(self.next_poll()).min()
    }

    pub fn take_due(&mut self, now: Timestamp) -> Vec<usize> {
        let mut due: BTreeSet<_> =
            self.dates.iter().take_while(|(date, _)| *date <= now).map(|(_, task)| *task).collect();
        if self.next_poll().is_some_and(|poll| poll <= now) {
            self.polls += 1;
            self.begin_interval(now);
            let joins = |wait: &Wait| self.polls.is_multiple_of(wait.poll_factor);
            due.extend(self.waiting.iter().filter(|(_, wait)| joins(wait)).map(|(task, _)| *task));
        }
        due.iter().for_each(|task| self.remove(*task));
        due.into_iter().collect()
    }

    fn next_poll(&self) -> Option<Timestamp> {
        let nodes = i32::try_from(self.waiting.len()).ok().filter(|nodes| *nodes > 0)?;
        let (began, percent) = self.interval;
        Some(later(began, self.shortest_poll.max(POLL_SHARE_PER_NODE * nodes) * percent / 100))
            .filter(|at| *at <= self.wait_end)
    }

    fn begin_interval(&mut self, now: Timestamp) {
        self.interval = (now, fastrand::i32(80..=110));
    }

    fn insert(&mut self, task: usize, wait: Wait) {
        self.dates.extend(wait.date.map(|date| (date, task)));
        self.waiting.insert(task, wait);
    }

    fn remove(&mut self, task: usize) {
        if let Some(date) = self.waiting.remove(&task).and_then(|wait| wait.date) {
            self.dates.remove(&(date, task));
        }
    }
}
