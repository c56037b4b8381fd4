//! Deadlines, and the one retry policy for calls to AWS and Kubernetes.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::time::Instant;

/// A retry is only worth starting if it has this long to finish.
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(500);

/// The moment by which a call must have returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(duration: Duration) -> Self {
        Self(Instant::now() + duration)
    }

    pub fn remaining(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    pub fn has_passed(self) -> bool {
        self.remaining().is_zero()
    }

    /// For a step that may hang, and must leave time for the steps behind it.
    pub fn halfway(self) -> Self {
        Self::after(self.remaining() / 2)
    }

    /// Earlier by `margin`, or by a tenth of the time left if that is less.
    pub fn with_margin(self, margin: Duration) -> Self {
        let remaining = self.remaining();
        Self::after(remaining - margin.min(remaining / 10))
    }
}

/// Calls `attempt` up to three times, with jittered pauses, while its error is transient.
pub async fn with_retries<T, E, Attempt>(
    deadline: Deadline,
    attempt: impl FnMut() -> Attempt,
    is_transient: impl FnMut(&E) -> bool,
) -> Result<T, E>
where
    Attempt: Future<Output = Result<T, E>>,
{
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(150))
        .with_factor(3.0)
        .with_jitter()
        .with_max_times(2);
    attempt
        .retry(backoff)
        .when(is_transient)
        .adjust(|_, pause| pause.filter(|pause| *pause + SHORTEST_ATTEMPT < deadline.remaining()))
        .await
}
