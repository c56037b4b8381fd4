//! Which machine is behind this Node? The one answer for the witness, adoption, a stopped instance, `release` and `prune`.
//!
//! Two instances in a VPC cannot hold one address at once, so this needs no earlier sight of the Node.

use std::net::Ipv4Addr;

use jiff::Timestamp;

use super::network::{Vpc, vpc_of};
use super::speaker::{Burden, can_have_spoken};
use crate::decide::facts::{Facts, Need, Purpose, Reading, require};
use crate::decide::reason::{Clue, Gap, Proof};
use crate::failure::Failure;
use crate::model::{Details, Evidence, Identity, Instance, InstanceId, Node};

pub enum Behind {
    /// The instance that was put forward. Enough to adopt it, to stop it, and to release the Node once it is stopped.
    Named,
    /// No other instance can have spoken for the Node. Enough to release and delete it after a termination.
    /// With what is lacking, if a live instance was put forward.
    NobodyElse(Option<Gap>),
    Another(Proof),
    Unknown(Failure),
}

/// Returns early with `$on_failure` if the reading is a call that failed.
macro_rules! or_else {
    ($reading:expr, $on_failure:expr) => {
        match $reading? {
            Ok(fact) => fact,
            Err(failure) => return Ok($on_failure(failure.clone())),
        }
    };
}

/// EC2 must have been asked after `silent_since`, so that it had time to list whoever spoke last.
pub fn behind(facts: &Facts, candidate: Option<&Details>, silent_since: Timestamp) -> Result<Behind, Need> {
    // EC2's replicas can still list a terminated instance at its address.
    let named = facts.node.instance().filter(|_| facts.last_heard() != Some(&Evidence::Absent));
    let own = candidate.map(|live| &live.instance).or(named).map(|instance| &instance.id);
    let mut unknown = None;
    for (suspect, clue) in or_else!(suspects(facts, silent_since), Behind::Unknown) {
        match if Some(&suspect.instance.id) == own { Ok(false) } else { is_a_rival(facts, suspect, clue)? } {
            Ok(true) => return Ok(Behind::Another(Proof::Holder(suspect.instance.id.clone(), clue))),
            Ok(false) => {}
            Err(failure) => unknown = Some(failure),
        }
    }
    Ok(match (unknown, candidate) {
        (Some(failure), _) => Behind::Unknown(failure),
        (None, None) => Behind::NobodyElse(None),
        (None, Some(live)) => {
            or_else!(gap(facts, live), Behind::Unknown).map_or(Behind::Named, |gap| Behind::NobodyElse(Some(gap)))
        }
    })
}

/// Asks EC2 now, so that a Lease that is read next does not go stale while it answers.
pub fn summon(facts: &Facts) -> Result<(), Need> {
    suspects(facts, Timestamp::MIN).map(drop)
}

/// The live instances that the Node's addresses and name point to.
fn suspects<'a>(facts: &Facts<'a>, since: Timestamp) -> Reading<'a, Vec<(&'a Details, Clue)>> {
    let node = facts.node;
    let id_in_name = node.id_in_name();
    // A machine can take a Node over only under the Node's name, and no other has this one.
    if node.instance().is_some_and(|named| Some(&named.id) == id_in_name.as_ref()) {
        return Ok(Ok(Vec::new()));
    }
    let spelled = node.spelled_address.filter(|address| !node.addresses.contains(address));
    let addresses: Vec<Ipv4Addr> = node.addresses.iter().copied().chain(spelled).collect();
    let (holders, namesakes) = (facts.holders_of(&addresses, since), namesakes(facts, id_in_name, since));
    require(holders.as_ref().err().into_iter().chain(namesakes.as_ref().err()).flat_map(|need| need.iter().cloned()))?;
    let clue = |holder: &Details| if holder.address == spelled { Clue::SpelledAddress } else { Clue::InternalIp };
    let (holders, namesakes) = (holders?, namesakes?);
    Ok(holders.and_then(|holders| {
        let holders = holders.into_iter().map(|holder| (holder, clue(holder)));
        Ok(holders.chain(namesakes?.into_iter().map(|live| (live, Clue::Name))).collect())
    }))
}

fn namesakes<'a>(facts: &Facts<'a>, id: Option<InstanceId>, since: Timestamp) -> Reading<'a, Vec<&'a Details>> {
    let Some(id) = id else { return Ok(Ok(Vec::new())) };
    let there = |region| facts.evidence_about(&Instance { region, zone: None, id: id.clone() }, since);
    let answers: Vec<_> = facts.known.places(facts.node).into_iter().map(there).collect::<Result<_, _>>()?;
    let failure = answers.iter().find_map(|evidence| evidence.failure());
    Ok(failure.map_or_else(|| Ok(answers.into_iter().filter_map(Evidence::alive).collect()), Err))
}

/// Every doubt counts for the suspect, since that only keeps the Node.
fn is_a_rival(facts: &Facts, suspect: &Details, clue: Clue) -> Result<Result<bool, Failure>, Need> {
    if can_have_spoken(facts, suspect, Burden::ToKeep)? == Ok(false) {
        return Ok(Ok(false));
    }
    // An id, unlike an address, means the same in every VPC.
    if clue != Clue::Name && or_else!(vpc_of(facts, suspect), Err) == Vpc::Unrelated {
        return Ok(Ok(false));
    }
    or_else!(facts.node_list_since_it_changed(), Err);
    let others =
        facts.everyone(Purpose::Census).filter(|other| other.node.uid != facts.node.uid && !other.dossier.gone);
    for other in others.filter(|other| other.node.is_ready() && may_be(other.node, suspect)) {
        if can_have_spoken(&other, suspect, Burden::ToVouch)? == Ok(true) {
            return Ok(Ok(false));
        }
    }
    Ok(Ok(true))
}

/// It has the Node's address or name, and the Node names no other.
fn may_be(node: &Node, live: &Details) -> bool {
    let is_unnamed = matches!(node.identity, Identity::Adoptable | Identity::AdoptedElsewhere);
    (is_unnamed || node.identity.instance().is_some_and(|named| named.id == live.instance.id))
        && (node.is_at(live) || node.is_named_after(live))
}

/// What is lacking before a live instance counts as the Node's own. Here every doubt counts against it.
pub fn gap(facts: &Facts, live: &Details) -> Result<Result<Option<Gap>, Failure>, Need> {
    let is_named_after_it = facts.node.is_named_after(live);
    Ok(Ok(if !facts.node.is_at(live) && !is_named_after_it {
        Some(Gap::Elsewhere)
    } else if !or_else!(can_have_spoken(facts, live, Burden::ToVouch), Err) {
        Some(Gap::Newcomer)
    } else {
        match or_else!(vpc_of(facts, live), Err) {
            Vpc::Unrelated | Vpc::AloneInIts => Some(Gap::UnrelatedVpc),
            Vpc::Unknown if !is_named_after_it => Some(Gap::UnknownVpc),
            Vpc::Unknown | Vpc::TheClusters => None,
        }
    }))
}
