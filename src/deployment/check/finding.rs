//! What one check found.

use crate::deployment::aws::Unanswered;
use crate::self_check::Status;

/// A status, and its detail.
pub type Finding = (Status, String);

/// What could not be read has not passed.
pub fn unread(unanswered: &Unanswered) -> Finding {
    (Status::Skipped, format!("Not checked: {unanswered}. {}.", unanswered.fix()))
}
