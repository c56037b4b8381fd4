//! The address witness: does another instance hold this Node's address, and can the heartbeats be its own?
//!
//! Two instances in a VPC cannot hold one address at once, so this needs no earlier sight of the Node.

use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};

use crate::decide::facts::{Facts, Need, Networks, Purpose, require};
use crate::decide::reason::Proof;
use crate::failure::Failure;
use crate::model::{Details, Evidence, Lease, Readiness, Region, later};

/// For the difference between EC2's clock and the cluster's.
const CLOCK_MARGIN: SignedDuration = SignedDuration::from_mins(1);

pub type Testimony = Result<Option<Proof>, Failure>;

/// A machine can take a Node over only under the Node's name, and no other has this id in its own.
fn is_needed(facts: &Facts) -> bool {
    facts.node.instance().is_some_and(|named| !facts.node.name.contains(named.id.as_str()))
}

/// Asks now, so that a Lease that is read next does not go stale while EC2 answers.
pub fn summon(facts: &Facts) -> Result<(), Need> {
    if is_needed(facts) { facts.holders_since(Timestamp::MIN).map(drop) } else { Ok(()) }
}

/// EC2 must have been asked after `silent_since`, so that it had time to list whoever spoke last.
pub fn testimony(facts: &Facts, evidence: &Evidence, silent_since: Timestamp) -> Result<Testimony, Need> {
    let Some(named) = facts.node.instance().filter(|_| is_needed(facts)) else { return Ok(Ok(None)) };
    let holders = match facts.holders_since(silent_since)? {
        Ok(holders) => holders,
        Err(failure) => return Ok(Err(failure.clone())),
    };
    let is_an_echo = |holder: &Details| holder.instance.id == named.id && *evidence != Evidence::Absent;
    let mut testimony = Ok(None);
    for holder in holders.into_iter().filter(|holder| !is_an_echo(holder) && may_have_spoken(facts, holder)) {
        match is_in_the_cluster_s_network(facts, holder)? {
            Ok(true) => return Ok(Ok(Some(Proof::Holder(holder.instance.id.clone())))),
            Ok(false) => {}
            Err(failure) => testimony = Err(failure),
        }
    }
    Ok(testimony)
}

/// The Lease is on the kubelet's clock and `Unknown` on the control plane's, so the later one counts.
fn may_have_spoken(facts: &Facts, holder: &Details) -> bool {
    let last_heartbeat = match (facts.node.ready, facts.dossier.lease()) {
        (Readiness::Unknown, Some(Lease::Renewed(renewed))) => renewed.max(facts.node.since),
        (Readiness::Unknown, Some(Lease::Missing)) => facts.node.since,
        _ => Timestamp::MAX,
    };
    holder.launched.is_none_or(|launched| launched <= later(last_heartbeat, CLOCK_MARGIN))
}

/// Unrelated VPCs share address ranges. When the cluster's own are not known, any counts.
fn is_in_the_cluster_s_network(facts: &Facts, holder: &Details) -> Result<Result<bool, Failure>, Need> {
    let Some(vpc) = &holder.vpc else { return Ok(Ok(true)) };
    if !facts.policy.vpcs.is_empty() {
        return Ok(Ok(facts.policy.vpcs.contains(vpc)));
    }
    let networks = networks(facts, &holder.instance.region)?;
    Ok(match &networks.failure {
        _ if networks.vpcs.contains(vpc) => Ok(true),
        Some(failure) => Err(failure.clone()),
        None => Ok(networks.vpcs.is_empty()),
    })
}

fn networks(facts: &Facts, region: &Region) -> Result<Rc<Networks>, Need> {
    let take = || {
        let (mut networks, mut missing) = (Networks::default(), Vec::new());
        for other in facts.everyone(Purpose::Verdict).filter(|other| other.known.places(other.node).contains(region)) {
            match other.evidence() {
                Err(need) => missing.extend(need.iter().cloned()),
                Ok(Evidence::Alive(live)) if live.instance.region == *region => networks.vpcs.extend(live.vpc.clone()),
                Ok(Evidence::Unknown(failure)) if other.is_unanswered_in(region) => {
                    networks.failure = Some(failure.clone());
                }
                Ok(_) => {}
            }
        }
        require(missing).map(|()| Rc::new(networks))
    };
    facts.known.memo.borrow_mut().networks.entry(region.clone()).or_insert_with(take).clone()
}
