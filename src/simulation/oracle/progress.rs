//! What must have been done by when.

use jiff::Timestamp;

use super::run::Terms;
use super::sight::has_a_rival;
use crate::model::{Mismatch, Readiness, State};
use crate::simulation::landscape::Landscape;
use crate::simulation::machine::{Machine, Name, Net, Power, Shown, seconds};
use crate::simulation::world::{DETACH_TIME, Record, World};

/// With no faults, from the moment that a write falls due: the next sweep, and its calls.
const BY_SWEEP: i64 = 65;
/// The same for a release, when the instance's event arrived.
const BY_EVENT: i64 = 3;
const LONGEST_HOLD: i64 = 600;

fn shown(world: &World, record: &Record) -> Option<Shown> {
    record.named().map(|named| world.machines[named].shown(world.now()))
}

/// The Node's machine is dead, the Node is ours, and nothing gives a reason to think it alive.
fn is_plainly_dead(world: &World, record: &Record) -> bool {
    matches!(shown(world, record), Some(Shown::Terminated | Shown::Nothing))
        && record.node.mismatch.is_none()
        && !world.machines[record.machine].is_live()
        && !has_a_rival(world, record, world.now())
}

fn waits_for_release(record: &Record, terms: &Terms) -> bool {
    terms.releases && record.node.volumes_attached > 0 && !record.node.uses_ceph && record.evicting_since.is_none()
}

/// In a history with no faults and a sweep each minute. `told` has the machines whose event arrived at once.
pub fn judge_pace(world: &mut World, terms: &Terms, told: &[usize]) {
    let (now, mut late) = (world.now(), Vec::new());
    for record in world.nodes.values().filter(|record| record.is_what_it_names()) {
        let (node, machine) = (&record.node, &world.machines[record.machine]);
        let is_listed = machine.is_live() && !machine.other_account;
        if node.mismatch.is_some() && is_listed && now > record.marked_at.max(machine.listed_from) + seconds(BY_SWEEP) {
            late.push(format!("{} keeps a wrong mark", node.name));
        }
        let Power::Terminated { shown, .. } = machine.power else { continue };
        if node.ready != Readiness::Unknown
            || machine.shown(now) != Shown::Terminated
            || !is_plainly_dead(world, record)
        {
            continue;
        }
        let neighbour_ended = |other: &Machine| match other.power {
            Power::Terminated { shown, .. } if other.slot == machine.slot => Some(shown),
            _ => None,
        };
        let provable = (world.machines.iter().filter_map(neighbour_ended))
            .chain([shown, machine.listed_from, node.since, record.heard + seconds(30 + machine.clock_skew)])
            .chain(node.deleting_since)
            .fold(Timestamp::MIN, Timestamp::max);
        let by_event = told.contains(&record.machine) && provable == node.since && node.deleting_since.is_none();
        if waits_for_release(record, terms) && now > provable + seconds(if by_event { BY_EVENT } else { BY_SWEEP }) {
            late.push(format!("{} is not released in time", node.name));
        }
        let last_hold_ends = world.last_stuck_release + seconds(LONGEST_HOLD + terms.grace);
        let deletable = provable.max(node.since + seconds(terms.grace)).max(last_hold_ends);
        if node.deleting_since.is_none() && now > deletable + seconds(2 * BY_SWEEP + DETACH_TIME) {
            late.push(format!("{} is not deleted in time", node.name));
        }
        world.tally.entry("pace judged").and_modify(|count| *count += 1).or_insert(1);
    }
    world.violations.extend(late);
}

/// The Node and EC2 show enough for its own instance to be known as such.
pub fn is_provably_its_own(record: &Record, machine: &Machine, terms: &Terms, landscape: &Landscape) -> bool {
    let is_at_its_address = machine.net != Net::Overlay && (terms.knows_its_vpc || landscape.anchored);
    record.is_what_it_names() && !machine.other_account && (machine.name == Name::Id || is_at_its_address)
}

/// Over an hour after the last disturbance, and after sweeps with no faults. The last counted `alarmed` in an alarm's metric.
pub fn judge_end(world: &mut World, terms: &Terms, landscape: &Landscape, alarmed: &[String]) {
    let (now, mut violations) = (world.now(), Vec::new());
    let is_absent = |record: &Record| shown(world, record) == Some(Shown::Nothing);
    let is_heard = |record: &Record| world.machines[record.machine].heartbeats();
    let is_hidden = |record: &Record| {
        world.machines[record.machine].other_account
            && matches!(shown(world, record), Some(Shown::Nothing | Shown::Terminated))
    };
    let shows_blindness =
        |record: &Record| record.node.mismatch == Some(Mismatch::Absent) || (is_hidden(record) && is_heard(record));
    let absence_proves_nothing = world.nodes.values().filter(|record| is_absent(record) && !is_heard(record)).count()
        > terms.forgotten_limit
        || world.nodes.values().any(shows_blindness);
    for record in world.nodes.values() {
        let (node, machine) = (&record.node, &world.machines[record.machine]);
        let is_held = node.volumes_attached > 0 || node.has_our_taint();
        let work_is_left = waits_for_release(record, terms)
            || (node.deleting_since.is_none() && !(is_held && now < world.last_stuck_release + seconds(LONGEST_HOLD)));
        let is_known_by_provider_id = landscape.overlay && landscape.anchored && record.provider == Some(machine.index);
        let is_to_be_released = terms.releases_stopped
            && shown(world, record) == Some(Shown::Alive(State::Stopped))
            && (is_provably_its_own(record, machine, terms, landscape) || is_known_by_provider_id)
            && !machine.can_write();
        let is_on_its_way = node.deleting_since.is_some_and(|since| now < since + seconds(16 * 60));
        let stays_down = node.in_scope && node.ready != Readiness::True && record.evicting_since.is_none();
        let is_off = record.is_what_it_names()
            && matches!(machine.shown(now), Shown::Alive(State::Stopped | State::ShuttingDown));
        let in_plain_sight = machine.is_live() && !machine.other_account && record.named().is_some() && !is_off;
        let faults = [
            (
                is_plainly_dead(world, record) && !(is_absent(record) && absence_proves_nothing) && work_is_left,
                "is dead, and still holds its workload",
            ),
            (is_to_be_released && waits_for_release(record, terms), "is stopped, and still holds its workload"),
            (stays_down && !is_on_its_way && !alarmed.contains(&node.name), "stays down with no alarm"),
            (node.has_our_taint() && (machine.heartbeats() || in_plain_sight), "is live, and left tainted"),
            (
                machine.heartbeats() && is_hidden(record) && node.mismatch.is_none(),
                "is another account's, and not marked",
            ),
        ];
        violations
            .extend(faults.iter().filter(|(applies, _)| *applies).map(|(_, fault)| format!("{} {fault}", node.name)));
    }
    world.violations.extend(violations);
}
