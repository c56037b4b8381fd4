//! Waiting for instances that we have stopped.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::command::deadline;
use super::terminal;
use crate::failure::{Failure, Kind};
use crate::model::{Evidence, Instance, State};
use crate::net::Deadline;
use crate::reaper::Cloud;
use crate::setup::LiveReaper;
use crate::text::span;

/// After this, AWS advises asking its support.
const LONGEST_STOP: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_secs(2);

pub struct Stopping {
    /// Each with its Node's name, and what was last said of it.
    instances: BTreeMap<Instance, (String, String)>,
    began: Timestamp,
    limit: Deadline,
}

impl Stopping {
    pub fn new(stopped: impl Iterator<Item = (Instance, String)>, began: Timestamp) -> Self {
        let instances = stopped.map(|(instance, node)| (instance, (node, String::new()))).collect();
        Self { instances, began, limit: Deadline::after(LONGEST_STOP) }
    }

    /// The next Nodes whose instances are off, so that none waits for a slower one. Empty once all are.
    pub async fn next_off(&mut self, reaper: &LiveReaper) -> Result<Vec<String>, Failure> {
        while let Some(slowest) = self.instances.keys().next() {
            if self.limit.has_passed() {
                return Err(Failure::new(
                    Kind::DeadlineReached,
                    format!("{} has not stopped after ten minutes, so its Node is not released", slowest.id),
                    format!("Run this command again, ask AWS Support, or run `{}`", slowest.force_termination()),
                ));
            }
            let answers =
                reaper.cloud.look_up(&Vec::from_iter(self.instances.keys().cloned()), deadline(&reaper.settings)).await;
            let (waited, mut off) = (reaper.now().duration_since(self.began), Vec::new());
            self.instances.retain(|instance, (node, said)| {
                let (state, is_off) = match answers.get(instance) {
                    Some(Evidence::Alive(live)) => (live.state.to_string(), live.state == State::Stopped),
                    // An Auto Scaling group may terminate it before we see it stopped.
                    Some(Evidence::Terminated) => ("terminated".into(), true),
                    _ => ("not answered for by EC2".into(), false),
                };
                // A line for each new state, and one every 15 seconds.
                let progress = format!("{state} {}", waited.as_secs() / 15);
                if std::mem::replace(said, progress.clone()) != progress {
                    terminal::note(&format!("{} is {state} ({})", instance.id, span(waited)));
                }
                off.extend(is_off.then(|| node.clone()));
                !is_off
            });
            if !off.is_empty() {
                return Ok(off);
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(Vec::new())
    }
}
