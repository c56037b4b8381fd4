//! Claims on the machines' own disks.

use jiff::Timestamp;

use super::run::{Command, Run};
use crate::model::{Object, Readiness};
use crate::simulation::machine::{Shown, seconds};
use crate::simulation::world::{Record, World};

/// A Node list is good for 30 s, and the write may travel for 5 s.
const LIST_LIFE: i64 = 35;

/// Each with whether it applies to the delete of `claim` on behalf of `record`.
pub fn faults(world: &World, run: &Run, record: &Record, claim: &Object) -> Vec<(bool, &'static str)> {
    let volume = world.volumes.iter().find(|volume| volume.claim == *claim).unwrap();
    let (now, grace_end) = (world.now(), record.node.since + seconds(run.terms.grace));
    // No list can show a Node that got the label after it was made.
    let listed_by = run.started.max(grace_end).max(now - seconds(LIST_LIFE));
    let could_mount = |other: &Record| {
        other.node.uid != record.node.uid && other.has_label(&volume.pin) && other.labelled_at < listed_by
    };
    let was_terminated =
        |at: Timestamp| record.named().is_some_and(|named| world.machines[named].shown(at) == Shown::Terminated);
    let was_ever_terminated =
        (0..=now.duration_since(run.started).as_secs() / 30 + 1).any(|step| was_terminated(now - seconds(30 * step)));
    vec![
        (!run.terms.deletes_claims || run.is(Command::Prune), "which nobody asked for"),
        (!volume.is_disposable, "which is not disposable"),
        (!record.has_label(&volume.pin), "which is pinned to another Node"),
        (
            world.nodes.values().any(|other| could_mount(other) && world.machines[other.machine].is_live()),
            "which a live machine could mount",
        ),
        (!was_ever_terminated, "although EC2 never said terminated"),
        (now < grace_end, "before its grace has ended"),
    ]
}

/// The claims that no Node could use if this one went, and that Kubernetes will not remove.
pub fn orphans(world: &World, run: &Run, record: &Record) -> Vec<Object> {
    let is_plainly_down = |other: &Record| {
        let is_listed = other.named().is_some_and(|named| world.machines[named].was_listed(run.started, world.now()));
        other.node.ready == Readiness::Unknown && other.node.since < run.started && !is_listed
    };
    let is_orphaned = |pin| {
        let mut others = world.nodes.values().filter(|other| other.node.uid != record.node.uid && other.has_label(pin));
        record.has_label(pin) && record.labelled_at < run.started && others.all(is_plainly_down)
    };
    let pinned = world.volumes.iter().filter(|volume| run.terms.deletes_claims && is_orphaned(&volume.pin));
    pinned.filter(|volume| !volume.is_deleted && !volume.belongs_to_a_pod).map(|volume| volume.claim.clone()).collect()
}
