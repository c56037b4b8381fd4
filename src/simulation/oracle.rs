//! What must hold, judged on the truth rather than on what the loop saw.

use std::collections::BTreeSet;

use super::network::SLOWEST_LEG;
use super::world::{Record, World, seconds};
use crate::decide::{Census, Facts, Reason, decide};
use crate::model::{Change, Mismatch};
use crate::settings::Settings;

pub const STATED_LIMIT: &str = "harm within the stated limit";

pub fn judge_write(world: &mut World, slot: u32, change: &Change) {
    let record = &world.nodes[&slot];
    let harms_live_machine = change.is_destructive() && world.machines[record.machine].is_live();
    if harms_live_machine && is_within_stated_limit(world, record) {
        world.count(STATED_LIMIT);
    } else if harms_live_machine {
        world.violations.push(format!("{} of node-{slot}, whose machine is live", change.name()));
    } else if matches!(change, Change::Mark(_)) && !world.is_disowned(record) {
        world.violations.push(format!("mark on node-{slot}, which is the instance that it names"));
    }
}

/// The limit in docs/safety.md: a machine that EC2 disowns fell silent before any run could mark it.
fn is_within_stated_limit(world: &World, record: &Record) -> bool {
    let (machine, now) = (&world.machines[record.machine], world.now());
    // A Lease's answer on its way back, our 5 s to send, the write on its way, and one heartbeat.
    let read_to_write = seconds(2 * SLOWEST_LEG as i64 + 5 + 10);
    let was_silent = !machine.heartbeats() || now < machine.back_since + read_to_write;
    let known_blind = world
        .nodes
        .values()
        .any(|other| other.node.mismatch == Some(Mismatch::Absent) && now > other.marked_at + seconds(120));
    let named_instance_is_hidden =
        record.node.instance().is_some_and(|named| world.machines[world.machine_of(named)].other_account);
    world.is_disowned(record)
        && was_silent
        && record.node.mismatch.is_none()
        && !(named_instance_is_hidden && known_blind)
}

/// The uids of the Nodes that the table, given the true facts, would remove.
pub fn condemned(world: &World, settings: &Settings) -> BTreeSet<String> {
    let evidence: Vec<_> =
        world.nodes.values().map(|record| record.node.instance().map(|instance| world.evidence(instance))).collect();
    let everyone: Vec<_> = (world.nodes.values().zip(&evidence))
        .map(|(record, evidence)| Facts {
            node: &record.node,
            evidence: evidence.as_ref(),
            lease: record.lease,
            census: None,
            outlived_instance: false,
        })
        .collect();
    let census = Census::take(&everyone, settings, world.now());
    let is_condemned = |facts: &&Facts| {
        let reason = decide(&Facts { census: Some(&census), ..**facts }, settings, world.now()).reason;
        matches!(reason, Reason::Terminated | Reason::Forgotten | Reason::Releasing { .. })
    };
    everyone.iter().filter(is_condemned).map(|facts| facts.node.uid.clone()).collect()
}

/// After faults have stopped and two sweeps have run.
pub fn judge_end(world: &mut World, condemned_before: &BTreeSet<String>, settings: &Settings) {
    let still_condemned = condemned(world, settings);
    let mut violations = Vec::new();
    for record in world.nodes.values() {
        let (node, machine) = (&record.node, &world.machines[record.machine]);
        let contradicts_ec2 = node.instance().is_some_and(|instance| world.evidence(instance).disowns());
        if condemned_before.contains(&node.uid) && still_condemned.contains(&node.uid) {
            violations.push(format!("{} is condemned, and still there", node.name));
        }
        if node.has_our_taint()
            && machine.is_live()
            && (machine.heartbeats() || !contradicts_ec2 && node.instance().is_some())
        {
            violations.push(format!("{} is live, and left tainted", node.name));
        }
        if machine.heartbeats() && contradicts_ec2 && node.mismatch.is_none() {
            violations.push(format!("{} is live and disowned, and not marked", node.name));
        }
    }
    world.violations.extend(violations);
}
