//! Every write, as it lands.

use jiff::Timestamp;

use super::claims;
use super::run::{Author, Command, Entry, Run};
use super::sight::{THE_EXCUSE, has_a_rival, is_excused, is_surely_heard};
use crate::model::{Change, Instance, Readiness};
use crate::simulation::machine::{Machine, Power, Shown, seconds};
use crate::simulation::world::{Record, World, index_of};

pub fn judge_write(world: &mut World, run: &mut Run, name: &str, change: &Change) {
    match change {
        Change::Adopt(instance) | Change::Stop(instance) => {
            world.tell(change.name(), &format!("{name} ({})", instance.id))
        }
        _ => world.tell(
            change.name(),
            &change.objects().iter().fold(name.to_owned(), |all, object| format!("{all} {object}")),
        ),
    }
    run.books.applied.extend(Entry::of(name, change));
    // Another run can delete the Node while a claim's delete is on its way.
    let (now, Some(record)) = (world.now(), world.nodes.get(name)) else { return };
    if *change == Change::Delete {
        run.books.orphaned.extend(claims::orphans(world, run, record));
    }
    let named = record.named().map(|named| &world.machines[named]);
    let is_forgotten =
        named.is_some_and(|named| [run.started, now].iter().all(|at| named.shown(*at) == Shown::Nothing));
    run.books.forgotten += usize::from(*change == Change::Delete && is_forgotten && !run.is(Command::Prune));
    let write = Write { world, run, record, machine: &world.machines[record.machine], named, is_forgotten, now };
    let harms = write.harms(change);
    let is_excused = harms && is_excused(world, record);
    let general = [
        (harms && !is_excused, "whose machine is live"),
        (
            !record.node.in_scope && *change != Change::Restore && !run.is(Command::Adopt),
            "which is outside the selector",
        ),
        (!write.was_shown(change), "which the operator was not shown"),
        (run.has_the_wrong_account && *change != Change::Restore, "with the wrong account"),
    ];
    let faults = general.into_iter().chain(write.faults(change)).filter(|(applies, _)| *applies);
    let violations: Vec<_> = faults.map(|(_, fault)| format!("{} of {name}, {fault}", change.name())).collect();
    world.violations.extend(violations);
    if is_excused {
        world.count(THE_EXCUSE);
    }
}

struct Write<'a> {
    world: &'a World,
    run: &'a Run,
    record: &'a Record,
    machine: &'a Machine,
    named: Option<&'a Machine>,
    /// EC2 has not listed the instance that it names during this run.
    is_forgotten: bool,
    now: Timestamp,
}

/// Each with whether it applies.
type Faults = Vec<(bool, &'static str)>;

impl Write<'_> {
    fn harms(&self, change: &Change) -> bool {
        let chose_the_risk = self.machine.is_hibernated() && self.warning().contains("is hibernated");
        match change {
            _ if self.was_just_taken_over(change) => false,
            Change::Release | Change::Evict(_) => self.machine.can_write() && !chose_the_risk,
            Change::Delete | Change::DeleteClaims(_) => self.machine.is_live(),
            _ => false,
        }
    }

    /// A pod's or a claim's delete has no precondition on the Node. It may rest on a look 5 s old, and travel for 5 s.
    fn was_just_taken_over(&self, change: &Change) -> bool {
        matches!(change, Change::Evict(_) | Change::DeleteClaims(_))
            && !self.record.is_what_it_names()
            && self.now <= self.machine.launched + seconds(10)
    }

    fn warning(&self) -> &str {
        self.run.warning_for(&self.record.node.uid)
    }

    fn was_shown(&self, change: &Change) -> bool {
        let Author::Operator(_, seen) = &self.run.author else { return !matches!(change, Change::Stop(_)) };
        seen.get(&self.record.node.uid).is_some_and(|seen| match change {
            Change::Evict(_) | Change::DeleteClaims(_) => seen.objects.contains(&change.objects()[0].to_string()),
            _ => seen.actions.contains(&change.name()),
        })
    }

    fn faults(&self, change: &Change) -> Faults {
        let is_own = |instance: &Instance| index_of(&instance.id) == Some(self.machine.index);
        let named_was_listed = self.named.is_some_and(|named| named.was_listed(self.run.started, self.now));
        match change {
            _ if self.was_just_taken_over(change) => Vec::new(),
            Change::Release => [self.of_any_ending(), self.of_a_release()].concat(),
            Change::Evict(_) => [self.of_a_release(), vec![(!self.run.terms.evicts, "with eviction off")]].concat(),
            Change::Delete => [self.of_any_ending(), self.of_a_delete()].concat(),
            Change::Stop(instance) => vec![
                (!is_own(instance), "on a machine that is not the Node's"),
                (is_surely_heard(self.machine, self.now), "which is heartbeating"),
            ],
            Change::Adopt(instance) => vec![(!is_own(instance) && self.warning().is_empty(), "as another machine")],
            Change::Update { .. } => vec![(!named_was_listed, "as an instance that EC2 does not list")],
            Change::Restore => vec![(!self.may_be_alive(), "which shows no sign of life")],
            Change::Mark(_) => {
                vec![(
                    self.record.is_what_it_names() && !self.machine.other_account,
                    "which is the instance that it names",
                )]
            }
            Change::Unmark => vec![(!named_was_listed, "although EC2 does not list its instance alive")],
            Change::DeleteClaims(deleted) => claims::faults(self.world, self.run, self.record, &deleted[0].object),
            Change::Clean => vec![(true, "which nobody asked for")],
        }
    }

    fn of_any_ending(&self) -> Faults {
        let Record { node, heard, .. } = self.record;
        let has_just_returned = self.now < self.machine.back_since + seconds(20);
        // A Lease is good for 5 s, and the write may travel for 5 s.
        let is_stale = |read: &Timestamp| self.now > *read + seconds(10);
        vec![
            (node.ready == Readiness::True, "which is Ready"),
            (self.run.books.leases_read.get(&node.name).is_none_or(is_stale), "with no fresh look at its Lease"),
            (self.now < *heard + seconds(30) && !has_just_returned, "whose Lease is not silent"),
            (node.mismatch.is_some(), "which is marked as a mismatch"),
        ]
    }

    fn is_in_its_grace(&self) -> bool {
        self.now < self.record.node.since + seconds(self.run.terms.grace)
    }

    fn of_a_release(&self) -> Faults {
        let (terms, is_ordered) = (&self.run.terms, self.run.is(Command::Release));
        let is_stopped = self.named.is_some_and(Machine::is_live) && !self.is_forgotten;
        vec![
            (!terms.releases, "with releases off"),
            (self.record.node.uses_ceph, "which has a Ceph volume"),
            (is_stopped && !terms.releases_stopped && !is_ordered, "whose stopped instance is to be kept"),
            (self.is_forgotten && self.is_in_its_grace(), "which is only absent, and in its grace"),
        ]
    }

    fn of_a_delete(&self) -> Faults {
        let (Record { node, evicting_since, .. }, terms) = (self.record, &self.run.terms);
        let is_lately_down = |other: &&Record| {
            other.node.ready == Readiness::Unknown
                && other.node.since < self.run.started
                && self.now < other.node.since + seconds(20 * 60)
        };
        let hold = if self.world.nodes.values().filter(is_lately_down).count() > 3 { 600 } else { 120 };
        let hold_ends = match node.taints.iter().find(|taint| taint.is_ours()) {
            _ if node.volumes_attached == 0 || !terms.releases || self.run.is(Command::Prune) => Timestamp::MIN,
            Some(ours) => ours.added().unwrap() + seconds(hold),
            None if evicting_since.is_some() => node.since + seconds(terms.grace + hold),
            None if node.uses_ceph => Timestamp::MIN,
            None => Timestamp::MAX,
        };
        vec![
            (self.is_in_its_grace(), "before its grace has ended"),
            (self.now < hold_ends, "with volumes attached, before its hold has ended"),
            (self.run.books.forgotten > terms.forgotten_limit && self.is_forgotten, "over the limit"),
            (node.control_plane && self.run.is(Command::Prune), "which is a control-plane Node"),
        ]
    }

    /// At any moment of this run. A Lease counts for 2 minutes at most, on a clock that may be fast.
    fn may_be_alive(&self) -> bool {
        let (Record { node, heard, .. }, started) = (self.record, self.run.started);
        let seemed_on = |named: &Machine| match named.power {
            Power::Stopped { since, .. } if since < started => false,
            _ => named.was_listed(started, self.now),
        };
        // A mismatch loses our taint just before it is marked.
        let was_outlived =
            |named: &Machine| named.shown(*heard) == Shown::Terminated && !self.record.is_what_it_names();
        node.ready == Readiness::True
            || node.mismatch.is_some()
            || self.named.is_some_and(was_outlived)
            || started < *heard + seconds(120 + self.machine.clock_skew.max(0))
            || self.named.is_some_and(seemed_on)
            || has_a_rival(self.world, self.record, started)
    }
}
