//! From a payload to its answer. The Lambda and `invoke` share this.

use jiff::SignedDuration;
use serde::Serialize;

use super::trigger::Trigger;
use crate::decide::Stopped;
use crate::doctor::{self, Checkup};
use crate::failure::Failure;
use crate::kubernetes::Venue;
use crate::net::Deadline;
use crate::reaper::{Request, Scope};
use crate::report::Report;
use crate::setup::{LiveReaper, Setup};

/// Long enough for a Node to turn NotReady and sit out the default grace.
const EVENT_WAIT: SignedDuration = SignedDuration::from_mins(4);
/// Ends before the next sweep begins.
const SWEEP_WAIT: SignedDuration = SignedDuration::from_secs(50);

/// Bad settings are kept as an error for each invocation, where `doctor` can report them.
pub struct Handler {
    setup: Result<Setup, Failure>,
    reaper: Result<LiveReaper, Failure>,
    venue: Venue,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Reply {
    Report(Report),
    Checkup(Checkup),
}

impl Handler {
    pub fn new(setup: Result<Setup, Failure>, venue: Venue) -> Self {
        let reaper = setup.as_ref().map_err(Clone::clone).and_then(Setup::reaper);
        Self { setup, reaper, venue }
    }

    pub async fn handle(&self, payload: &[u8], deadline: Deadline) -> Result<Reply, Failure> {
        let (scope, note) =
            match Trigger::parse(payload, self.setup.as_ref().map_or(Stopped::Keep, |setup| setup.settings.stopped))? {
                Trigger::Doctor => return Ok(Reply::Checkup(doctor::examine(self.setup.as_ref(), deadline).await)),
                Trigger::Run { scope, note } => (scope, note),
            };
        let reaper = self.reaper.as_ref().map_err(Clone::clone)?;
        let max_wait = reaper.settings.max_wait.unwrap_or(default_wait(self.venue, &scope));
        let mut outcome = reaper.run(Request::standing(scope.clone(), max_wait, deadline)).await;
        outcome.notes.extend(note.inspect(|note| tracing::warn!("{note}")));
        let mut report = Report::new(&outcome, &reaper.settings);
        self.setup.as_ref().map_err(Clone::clone)?.announce(reaper, &mut report, deadline).await;
        Ok(Reply::Report(report))
    }

    pub fn credential_expiry(&self) -> Option<jiff::Timestamp> {
        self.reaper.as_ref().ok()?.cluster.api.credential_expiry()
    }
}

pub fn default_wait(venue: Venue, scope: &Scope) -> SignedDuration {
    match (venue, scope) {
        (Venue::Workstation, _) => SignedDuration::ZERO,
        (Venue::Lambda, Scope::Sweep) => SWEEP_WAIT,
        (Venue::Lambda, _) => EVENT_WAIT,
    }
}
