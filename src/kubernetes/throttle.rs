//! How hard we may press an API server that answers 429.

use std::cell::Cell;
use std::time::Duration;

use crate::net::Deadline;

const MOST_AT_ONCE: f64 = 16.0;
/// With these two, one refusal in ten costs nothing, and one in two leaves about three calls at once.
const GROWTH: f64 = 0.5;
const SHRINKAGE: f64 = 0.8;

pub struct Throttle {
    width: Cell<f64>,
    paused_until: Cell<Option<Deadline>>,
    /// How many reads in a row were refused, and how many writes.
    streaks: [Cell<usize>; 2],
}

impl Default for Throttle {
    fn default() -> Self {
        Self { width: Cell::new(MOST_AT_ONCE), paused_until: Cell::new(None), streaks: Default::default() }
    }
}

impl Throttle {
    /// How many calls should be under way at once.
    pub fn width(&self) -> usize {
        self.width.get().ceil() as usize
    }

    pub fn accepted(&self) {
        self.width.set((self.width.get() + GROWTH).min(MOST_AT_ONCE));
    }

    /// The refused call waits by itself. Only when all are refused does every call wait.
    pub fn refused(&self, retry_after: Duration) {
        self.width.set((self.width.get() * SHRINKAGE).max(1.0));
        if self.width() == 1 {
            self.paused_until.set(self.paused_until.get().max(Some(Deadline::after(retry_after))));
        }
    }

    /// Counts an answer, and says whether the server now seems to refuse all calls of that kind.
    pub fn refuses_all(&self, is_a_write: bool, was_refused: bool) -> bool {
        let streak = &self.streaks[usize::from(is_a_write)];
        streak.update(|streak| if was_refused { streak + 1 } else { 0 });
        streak.get() >= 2
    }

    /// For another server.
    pub fn start_afresh(&self) {
        self.paused_until.set(None);
        self.streaks.iter().for_each(|streak| streak.set(0));
    }

    pub fn pause(&self) -> Duration {
        self.paused_until.get().map_or(Duration::ZERO, Deadline::remaining)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(answers: impl Iterator<Item = bool>, throttle: &Throttle) -> (usize, bool) {
        answers
            .for_each(|refused| if refused { throttle.refused(Duration::from_secs(60)) } else { throttle.accepted() });
        (throttle.width(), !throttle.pause().is_zero())
    }

    #[test]
    fn only_sustained_refusals_shrink_it_and_it_grows_back() {
        let throttle = Throttle::default();
        assert_eq!(after((0..100).map(|n| n % 10 == 0), &throttle), (16, false));
        assert_eq!(after((0..100).map(|n| n % 2 == 0), &throttle), (3, false));
        assert_eq!(after((0..20).map(|_| true), &throttle), (1, true));
        assert_eq!(after((0..30).map(|_| false), &throttle).0, 16);
    }
}
