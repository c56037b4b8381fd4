//! The Node of a stopped instance. It can come back, so it is at most released.

use super::hold::may_release;
use crate::decide::facts::Facts;
use crate::decide::policy::Stopped;
use crate::model::{Details, State, StopCause};

/// A hibernated machine resumes its old processes, so only a stop that wiped memory counts.
pub fn is_to_be_released(facts: &Facts, live: &Details) -> bool {
    facts.policy.stopped == Stopped::Release
        && (&live.state, live.stop_cause) == (&State::Stopped, StopCause::WipedMemory)
        && may_release(facts)
}

pub fn is_released(facts: &Facts, live: &Details) -> bool {
    live.state == State::Stopped && facts.node.has_our_taint()
}
