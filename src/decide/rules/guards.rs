//! What stands between EC2's word and any harm to a Node.

use jiff::Timestamp;

use super::heartbeat::{Heartbeat, Life, heartbeat, life};
use super::witness;
use crate::decide::facts::{Facts, Need};
use crate::decide::reason::Proof;
use crate::failure::Failure;
use crate::model::{Evidence, Mismatch};

pub enum Guard {
    LeaseUnread(Failure),
    Mismatch(Proof),
    /// Its kubelet has outlived its instance. That is worth a mark even if the look-up by address failed.
    Outlived(Mismatch, Option<Failure>),
    HoldersUnread(Failure),
    Beating {
        until: Timestamp,
    },
    InDoubt {
        until: Timestamp,
    },
}

/// `None` when nothing does.
pub fn guard(facts: &Facts, evidence: &Evidence) -> Result<Option<Guard>, Need> {
    witness::summon(facts)?;
    let pulse = match facts.pulse()? {
        Ok(pulse) => pulse,
        Err(failure) => return Ok(Some(Guard::LeaseUnread(failure.clone()))),
    };
    let (silent_since, heard) = match heartbeat(pulse, facts.node.ready, facts.now) {
        Heartbeat::Silent { since } => (since, None),
        Heartbeat::Beating { until } => (Timestamp::MIN, Some(Guard::Beating { until })),
        Heartbeat::InDoubt { until } => (Timestamp::MIN, Some(Guard::InDoubt { until })),
    };
    let testimony = witness::testimony(facts, evidence, silent_since)?;
    Ok(match (testimony, life(facts, evidence, pulse)) {
        (Ok(Some(proof)), _) => Some(Guard::Mismatch(proof)),
        (testimony, Life::Proven(mark)) => Some(Guard::Outlived(mark, testimony.err())),
        (Err(failure), _) => Some(Guard::HoldersUnread(failure)),
        (Ok(None), _) => heard,
    })
}
