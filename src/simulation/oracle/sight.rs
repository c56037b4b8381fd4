//! What the product can be expected to see, and the one harm that it is excused.

use jiff::Timestamp;

use crate::model::{Mismatch, Readiness};
use crate::simulation::machine::{CLUSTER_VPC, Machine, Shown, seconds};
use crate::simulation::world::{MONITOR_GRACE, Record, World};

/// Another account's machine that no look at Ready Nodes saw Ready and over 10 minutes old.
pub const THE_EXCUSE: &str = "harm to a machine of another account that no look saw";

/// A Lease is good for 5 s, the write may travel for 5 s, and a kubelet reports every 10 s.
pub fn is_surely_heard(machine: &Machine, now: Timestamp) -> bool {
    machine.heartbeats() && now >= machine.back_since + seconds(20)
}

pub fn is_excused(world: &World, record: &Record) -> bool {
    let (machine, now) = (&world.machines[record.machine], world.now());
    let names_a_hidden_instance = record.named().is_some_and(|named| world.machines[named].other_account);
    // Long enough ago for every Node list in use to show the mark.
    let warned = world.nodes.values().any(|other| {
        other.node.mismatch == Some(Mismatch::Absent)
            && world.machines[other.machine].other_account
            && world.machines[other.machine].region == machine.region
            && now > other.marked_at + seconds(150)
    });
    machine.other_account
        && !machine.looked_at
        && !is_surely_heard(machine, now)
        && record.node.mismatch.is_none()
        && !(names_a_hidden_instance && warned)
}

/// The machines that a look at Ready Nodes would see now. One whose Node names a terminated instance
/// differs from a dying one only in its next heartbeats, so only a look that `may_wait` sees it.
pub fn in_sight(world: &World, may_wait: bool) -> Vec<usize> {
    let now = world.now();
    let seen = |record: &&Record| {
        let Some(named) = record.named() else { return false };
        let machine = &world.machines[record.machine];
        record.node.ready == Readiness::True
            && machine.heartbeats()
            && now > record.node.created.max(machine.launched) + seconds(600)
            && (may_wait || world.machines[named].shown(now) != Shown::Terminated)
    };
    world.nodes.values().filter(seen).map(|record| record.machine).collect()
}

/// Since `from`, EC2 has listed an instance at the Node's address that could be taken for its machine.
pub fn has_a_rival(world: &World, record: &Record, from: Timestamp) -> bool {
    let node = &record.node;
    let is_as_adopted = record.provider.is_none() && record.adoption.is_some_and(|it| it.on == record.machine);
    let latest_launch = match node.ready {
        Readiness::Unknown if is_as_adopted => node.since,
        Readiness::Unknown => node.since - seconds(MONITOR_GRACE) + seconds(180),
        _ => Timestamp::MAX,
    };
    let is_a_rival = |other: &Machine| {
        (other.slot, other.vpc) == (world.machines[record.machine].slot, CLUSTER_VPC)
            && Some(other.index) != record.named()
            && other.launched <= latest_launch
            && other.was_listed(from, world.now())
    };
    record.named().is_none_or(|named| Some(named) != record.namesake) && world.machines.iter().any(is_a_rival)
}
