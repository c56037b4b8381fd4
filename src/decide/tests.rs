//! Each row of the verdict table, at its boundary and beside its near twin.

use super::*;
use crate::failure::{Failure, Kind};
use crate::fixtures::{NOW, ago, instance, node, region, settings};
use crate::model::{Identity, Instance, Mismatch, Readiness, Source, Taint};

/// A Node with its facts. Unchanged, it is deleted as `terminated`.
#[derive(Clone)]
struct Case {
    node: Node,
    evidence: Evidence,
    lease: Lease,
    outlived_instance: bool,
    others: Vec<Case>,
    settings: Vec<(&'static str, &'static str)>,
}

fn terminated() -> Case {
    Case {
        node: node(0),
        evidence: Evidence::Terminated,
        lease: Lease::Renewed(ago(350)),
        outlived_instance: false,
        others: vec![],
        settings: vec![],
    }
}

/// Unchanged, it is deleted as `forgotten`.
fn absent() -> Case {
    terminated().evidence(Evidence::Absent).beside(other(1).ready().evidence(running()))
}

fn other(number: u32) -> Case {
    Case { node: node(number), evidence: Evidence::Absent, ..terminated() }
}

fn running() -> Evidence {
    Evidence::Alive("running".into())
}

fn in_region(name: &str, number: u32) -> Identity {
    let instance = Instance { region: region(name), ..instance(number) };
    Identity::Known { instance, source: Source::ProviderId, region_guessed: false }
}

fn foreign_taint(time_added: Option<Timestamp>) -> Taint {
    Taint {
        value: Some("nodeshutdown".into()),
        time_added: time_added.map(|time| time.to_string()),
        ..Taint::ours(NOW)
    }
}

impl Case {
    fn with(mut self, edit: impl FnOnce(&mut Node)) -> Self {
        edit(&mut self.node);
        self
    }

    fn ready(self) -> Self {
        self.with(|node| node.ready = Readiness::True)
    }

    fn evidence(self, evidence: Evidence) -> Self {
        Self { evidence, ..self }
    }

    fn lease(self, lease: Lease) -> Self {
        Self { lease, ..self }
    }

    fn outlived(self) -> Self {
        Self { outlived_instance: true, ..self.lease(Lease::Renewed(NOW)) }
    }

    fn beside(mut self, other: Case) -> Self {
        self.others.push(other);
        self
    }

    fn set(mut self, name: &'static str, value: &'static str) -> Self {
        self.settings.push((name, value));
        self
    }

    fn facts(&self) -> Facts<'_> {
        Facts {
            node: &self.node,
            evidence: Some(&self.evidence),
            lease: self.lease,
            census: None,
            outlived_instance: self.outlived_instance,
        }
    }

    fn decision(&self) -> Decision {
        let settings = settings(&self.settings);
        let everyone: Vec<_> = self.others.iter().chain([self]).map(Case::facts).collect();
        let census = Census::take(&everyone, &settings, NOW);
        decide(&Facts { census: Some(&census), ..self.facts() }, &settings, NOW)
    }

    /// Expects "VERDICT REASON", and then the change if there is one.
    #[track_caller]
    fn is(&self, expected: &str) {
        let Decision { reason, change } = self.decision();
        let change = change.as_ref().map_or("", Change::name);
        assert_eq!(format!("{} {} {change}", reason.verdict(), reason.code()).trim(), expected);
    }
}

#[test]
fn row_1_keeps_a_node_out_of_scope() {
    terminated().with(|n| n.in_scope = false).is("keep excluded");
    terminated().with(|n| (n.in_scope, n.identity) = (false, Identity::Foreign)).is("keep excluded");
}

#[test]
fn row_2_keeps_a_node_that_names_no_instance() {
    terminated().with(|n| n.identity = Identity::Foreign).is("keep unmanaged");
    terminated().with(|n| n.identity = Identity::Adoptable).is("keep unmanaged");
}

#[test]
fn row_3_keeps_a_node_being_deleted_and_names_its_finalizers() {
    let with_finalizer = terminated().with(|n| n.finalizers = vec!["example.com/hold".into()]);
    with_finalizer.is("delete terminated delete");
    let finalizing = with_finalizer.with(|n| n.deleting_since = Some(NOW));
    finalizing.is("keep finalizing");
    assert!(explain(&finalizing.decision().reason, &finalizing.node).contains("example.com/hold"));
}

#[test]
fn row_4_keeps_a_marked_node_until_ec2_lists_it_alive() {
    for mark in [Mismatch::Terminated, Mismatch::Absent] {
        terminated().with(|n| n.mismatch = Some(mark)).is("keep mismatch");
        absent().with(|n| n.mismatch = Some(mark)).is("keep mismatch");
        absent().with(|n| n.mismatch = Some(mark)).evidence(running()).is("keep mismatch unmark");
    }
}

#[test]
fn row_5_keeps_a_ready_node_whatever_ec2_says() {
    terminated().ready().is("keep ready");
    absent().ready().is("keep ready");
}

#[test]
fn row_6_keeps_a_node_when_ec2_gave_no_answer() {
    absent().evidence(Evidence::Unknown(Failure::new(Kind::Ec2BadReply, "", ""))).is("keep ec2-unknown");
    let case = absent();
    for facts in [Facts { evidence: None, ..case.facts() }, case.facts()] {
        assert_eq!(decide(&facts, &settings(&[]), NOW), Decision { reason: Reason::Ec2Unknown, change: None });
    }
}

#[test]
fn row_7_keeps_a_node_whose_instance_is_in_any_other_state() {
    for state in ["pending", "running", "shutting-down", "stopping", "stopped", "hibernating"] {
        absent().evidence(Evidence::Alive(state.into())).is("keep instance-alive");
    }
}

#[test]
fn row_8_tells_an_unreadable_lease_from_a_missing_one() {
    terminated().lease(Lease::Unknown).is("keep lease-unknown");
    terminated().lease(Lease::Missing).is("delete terminated delete");
}

#[test]
fn row_9_waits_while_the_lease_is_renewed() {
    terminated().lease(Lease::Renewed(ago(30))).is("wait kubelet-alive");
    terminated().lease(Lease::Renewed(ago(31))).is("delete terminated delete");
    terminated().lease(Lease::Renewed(Timestamp::MAX)).is("wait kubelet-alive");
    let reports_false = terminated().with(|n| n.ready = Readiness::False);
    reports_false.clone().lease(Lease::Renewed(ago(120))).is("wait kubelet-alive");
    reports_false.lease(Lease::Renewed(ago(121))).is("delete terminated delete");
}

#[test]
fn row_10_waits_out_the_grace_and_releases_only_on_terminated() {
    terminated().with(|n| n.since = ago(119)).is("wait in-grace release");
    absent().with(|n| (n.since, n.volumes_attached) = (ago(119), 1)).is("wait in-grace");
    terminated().set("REAPER_GRACE", "301").is("wait in-grace release");
    terminated().with(|n| n.since = Timestamp::MAX).is("wait in-grace release");
    assert_eq!(terminated().with(|n| n.since = ago(100)).decision().reason.due(), Some(ago(-20)));
}

#[test]
fn row_11_deletes_confirmed_terminations_with_no_cap_or_witness() {
    terminated().with(|n| n.since = ago(120)).is("delete terminated delete");
    let alone = terminated().with(|n| (n.control_plane, n.created) = (true, ago(300)));
    alone.beside(other(1).ready()).set("REAPER_FORGOTTEN_LIMIT", "0").is("delete terminated delete");
}

#[test]
fn row_12_distrusts_absence_when_a_live_node_of_that_region_is_absent_too() {
    let unseen = |age| other(2).ready().with(|n| n.created = ago(age));
    absent().beside(unseen(600)).is("keep ec2-blind");
    absent().beside(unseen(600)).with(|n| n.since = ago(7200)).is("keep ec2-blind");
    absent().beside(unseen(599)).is("delete forgotten delete");
    absent().beside(unseen(600).with(|n| n.in_scope = false)).is("delete forgotten delete");
    absent().beside(unseen(600).with(|n| n.identity = in_region("eu-west-1", 2))).is("delete forgotten delete");
    absent().beside(other(2).with(|n| n.mismatch = Some(Mismatch::Absent))).is("keep ec2-blind");
    absent().beside(other(2).with(|n| n.mismatch = Some(Mismatch::Terminated))).is("delete forgotten delete");
}

#[test]
fn row_13_gives_each_doubt_an_hour() {
    let guessed = Identity::Known { instance: instance(0), source: Source::ProviderId, region_guessed: true };
    let unvouched = terminated().evidence(Evidence::Absent);
    for doubtful in [
        absent().with(|n| n.control_plane = true),
        absent().with(|n| n.identity = guessed),
        unvouched.clone(),
        unvouched.clone().beside(other(1).evidence(running())),
        unvouched.beside(other(1).ready().evidence(running()).with(|n| n.identity = in_region("eu-west-1", 1))),
    ] {
        doubtful.clone().with(|n| n.since = ago(3599)).is("wait unproven");
        doubtful.with(|n| n.since = ago(3600)).is("delete forgotten delete");
    }
}

#[test]
fn row_13_waits_for_a_new_node_to_be_ten_minutes_old() {
    absent().with(|n| n.created = ago(599)).is("wait unproven");
    absent().with(|n| n.created = ago(600)).is("delete forgotten delete");
}

#[test]
fn row_14_stops_when_too_many_are_forgotten_and_names_the_limit_that_clears_them() {
    let forgotten = |total| (2..=total).fold(absent(), |case, number| case.beside(other(number)));
    forgotten(10).is("delete forgotten delete");
    forgotten(11).is("keep over-limit");
    forgotten(11).set("REAPER_FORGOTTEN_LIMIT", "11").is("delete forgotten delete");
    assert!(explain(&forgotten(11).decision().reason, &node(0)).contains("REAPER_FORGOTTEN_LIMIT=11"));
    absent().set("REAPER_FORGOTTEN_LIMIT", "0").is("keep over-limit");
}

#[test]
fn row_14_counts_only_nodes_that_reach_it_or_might() {
    let beside = |other| absent().set("REAPER_FORGOTTEN_LIMIT", "1").beside(other);
    beside(other(2).evidence(Evidence::Terminated)).is("delete forgotten delete");
    beside(other(2).with(|n| n.since = ago(5))).is("delete forgotten delete");
    beside(other(2).with(|n| n.control_plane = true)).is("delete forgotten delete");
    beside(other(2).lease(Lease::Unknown)).is("keep over-limit");
}

#[test]
fn row_15_deletes_a_forgotten_node_and_releases_it_first_if_it_holds_volumes() {
    absent().is("delete forgotten delete");
    absent().with(|n| n.volumes_attached = 1).is("wait releasing release");
    absent().with(|n| n.volumes_attached = 1).set("REAPER_FORGOTTEN_LIMIT", "0").is("keep over-limit");
}

#[test]
fn a_delete_is_held_until_volumes_detach_or_for_ten_minutes() {
    let released = |taint, volumes| terminated().with(|n| (n.taints, n.volumes_attached) = (vec![taint], volumes));
    released(Taint::ours(ago(599)), 1).is("wait releasing");
    released(Taint::ours(ago(600)), 1).is("delete terminated delete");
    released(Taint::ours(ago(1)), 0).is("delete terminated delete");
    released(foreign_taint(Some(ago(599))), 1).is("wait releasing");
    released(foreign_taint(None), 1).with(|n| n.since = ago(719)).is("wait releasing");
    released(foreign_taint(None), 1).with(|n| n.since = ago(720)).is("delete terminated delete");
    released(foreign_taint(None), 1).with(|n| n.since = ago(5)).is("wait in-grace");
    released(Taint::ours(ago(1)), 1).set("REAPER_RELEASE", "off").is("delete terminated delete");
}

#[test]
fn the_release_setting_decides_about_ceph() {
    let ceph = terminated().with(|n| (n.volumes_attached, n.uses_ceph) = (1, true));
    ceph.is("delete terminated delete");
    ceph.clone().with(|n| n.since = ago(5)).is("wait in-grace");
    ceph.set("REAPER_RELEASE", "always").is("wait releasing release");
    terminated().with(|n| n.since = ago(5)).set("REAPER_RELEASE", "off").is("wait in-grace");
}

#[test]
fn our_taint_comes_off_a_live_node_whatever_else_holds() {
    let tainted = terminated().with(|n| n.taints = vec![Taint::ours(ago(5))]).set("REAPER_RELEASE", "off");
    let heartbeating = tainted.clone().lease(Lease::Renewed(NOW));
    heartbeating.is("wait kubelet-alive restore");
    heartbeating.clone().with(|n| n.in_scope = false).is("keep excluded restore");
    heartbeating.clone().with(|n| n.identity = Identity::Adoptable).is("keep unmanaged restore");
    heartbeating.with(|n| n.taints = vec![foreign_taint(None)]).is("wait kubelet-alive");
    tainted.clone().ready().lease(Lease::Unknown).is("keep ready restore");
    tainted.clone().evidence(running()).is("keep instance-alive restore");
    tainted.clone().with(|n| n.mismatch = Some(Mismatch::Terminated)).is("keep mismatch restore");
    tainted.with(|n| n.in_scope = false).is("keep excluded");
}

#[test]
fn a_kubelet_that_outlives_its_instance_is_marked() {
    assert_eq!(terminated().ready().outlived().decision().change, Some(Change::Mark(Mismatch::Terminated)));
    assert_eq!(absent().outlived().decision().change, Some(Change::Mark(Mismatch::Absent)));
    let silent_since = terminated().outlived().lease(Lease::Renewed(ago(60)));
    assert_eq!(silent_since.decision().change, Some(Change::Mark(Mismatch::Terminated)));
    absent().ready().outlived().with(|n| n.created = ago(599)).is("keep ready");
    terminated().ready().lease(Lease::Renewed(NOW)).is("keep ready");
}

#[test]
fn outliving_takes_a_renewal_seen_thirty_seconds_after_terminated() {
    let mut suspicion = Suspicion::arises(&node(0), &Evidence::Terminated, NOW).unwrap();
    let mut see = |at: i64, renewed: i64| {
        suspicion.observe(Lease::Renewed(ago(-renewed)), ago(-at));
        suspicion.is_confirmed()
    };
    assert!(!see(1, 0) && !see(29, 20), "renewals during shutdown prove nothing");
    assert!(!see(30, 500) && !see(40, 500), "nor does a fast clock");
    assert!(see(41, 510));
}

#[test]
fn a_node_is_overdue_a_quarter_of_an_hour_past_its_grace() {
    let overdue = |case: Case, seconds| {
        let case = case.with(|n| n.since = ago(seconds));
        is_overdue(&case.node, Some(&case.evidence), &case.decision().reason, &settings(&[]), NOW)
    };
    assert!(overdue(terminated(), 1020) && !overdue(terminated(), 1019));
    assert!(overdue(terminated().with(|n| n.deleting_since = Some(ago(900))), 9999));
    assert!(!overdue(terminated().with(|n| n.deleting_since = Some(ago(899))), 9999));
    assert!(!overdue(terminated().evidence(running()), 9999));
    assert!(!overdue(terminated().with(|n| (n.volumes_attached, n.taints) = (1, vec![Taint::ours(NOW)])), 9999));
}
