//! Who is stranded, and the command that each is given.

use super::endings::{listed, releasing, stopped};
use super::hold::{among, released};
use super::scene::*;
use crate::failure::Kind;
use crate::fixtures::{NOW, ago, details, instance};
use crate::model::{Evidence, Identity, Lease, Mismatch, Readiness, Source, State};
use crate::report::{describe, way_out};

/// The command that it pages with, once it has been down for `seconds`.
fn page(scene: Scene, seconds: i64) -> Option<String> {
    let case = scene.with(|n| n.since = ago(seconds)).case();
    case.is_stranded.then(|| way_out(&case, NOW).command)
}

fn hung() -> Scene {
    listed(State::Running, "")
}

fn with_a_volume(scene: Scene) -> Scene {
    scene.with(|n| n.volumes_attached = 1)
}

const TAINT: &str = "kubectl taint node node-0 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute --overwrite";
const PODS: &str = "kubectl get pods -A -o wide --field-selector spec.nodeName=node-0";

#[test]
fn a_node_that_we_keep_is_stranded_after_ten_minutes_even_with_no_volume() {
    let adopted = Identity::Known { instance: instance(0), source: Source::Annotation };
    for (scene, command) in [
        (stopped(), "ec2-node-reaper release node-0"),
        (stopped().with(|n| n.identity = adopted), "ec2-node-reaper release node-0 --adopt"),
        (stopped().with(|n| n.uses_ceph = true), "ec2-node-reaper release node-0 --release always"),
        (hung(), "ec2-node-reaper release node-0 --stop"),
        (Scene { settings: vec![], ..hung() }, "ec2-node-reaper release node-0 --stop --vpc vpc-0a1b2c3d"),
        (hung().with(|n| n.addresses = vec![[10, 9, 9, 9].into()]), TAINT),
        (listed(State::Stopping, "").with(|n| n.ready = Readiness::False), "ec2-node-reaper release node-0 --stop"),
        (hung().with(|n| n.deleting_since = Some(ago(9000))), "ec2-node-reaper release node-0 --stop"),
        (hung().with(|n| n.ready = Readiness::False), "kubectl drain node-0 --ignore-daemonsets"),
        (releasing(stopped()).renewed(0), "kubectl drain node-0 --ignore-daemonsets"),
        (listed(State::ShuttingDown, ""), &instance(0).force_termination()),
        (terminated().renewed(-61), "kubectl -n kube-node-lease delete lease node-0"),
    ] {
        assert_eq!(page(scene.clone(), 601).as_deref(), Some(command));
        assert_eq!(page(scene, 600), None);
    }
    assert_eq!(page(released(stopped(), 9000, 0), 9000), None);
}

#[test]
fn with_a_volume_attached_it_is_stranded_whatever_the_reason() {
    let stock = || terminated().with(|n| (n.identity, n.addresses) = (Identity::Adoptable, vec![ADDRESS]));
    let unknown = terminated().evidence(Evidence::Unknown(failure(Kind::Ec2Denied)));
    for (scene, command) in [
        (terminated().held_by(details(9)), describe(&instance(9)).as_str()),
        (
            absent().with(|n| n.mismatch = Some(Mismatch::Absent)),
            "kubectl annotate node node-0 ec2-node-reaper/mismatch-",
        ),
        (stock(), "ec2-node-reaper prune"),
        (stock().with(|n| n.control_plane = true), TAINT),
        (stock().with(|n| n.identity = Identity::AdoptedElsewhere), "ec2-node-reaper explain node-0 --adopt"),
        (unknown, "ec2-node-reaper doctor"),
        (absent().with(|n| n.control_plane = true), TAINT),
        (absent().beside(other(2).ready()), TAINT),
        (absent().set("REAPER_FORGOTTEN_LIMIT", "0"), "ec2-node-reaper sweep --forgotten-limit 1"),
        (terminated(), "ec2-node-reaper sweep"),
        (
            terminated().set("REAPER_GRACE", "1h").set("REAPER_RELEASE", "off"),
            "ec2-node-reaper release node-0 --release always",
        ),
        (terminated().renewed(0), "kubectl drain node-0 --ignore-daemonsets"),
    ] {
        assert_eq!(page(with_a_volume(scene.clone()), 601).as_deref(), Some(command));
        assert_eq!((page(with_a_volume(scene.clone()), 600), page(scene, 601)), (None, None), "{command}");
    }
    assert_eq!(page(with_a_volume(stopped()).with(|n| n.in_scope = false), 9000), None);
}

#[test]
fn a_released_node_has_its_hold_and_an_overdue_one_pages_under_that_name() {
    for (down, hold) in [(1, 120), (4, 600)] {
        assert_eq!(page(among(down, released(stopped(), hold - 1, 1)), 9000), None);
        assert_eq!(page(among(down, released(stopped(), hold, 1)), 9000).as_deref(), Some(PODS));
    }
    let overdue = with_a_volume(terminated()).with(|n| n.since = ago(9000)).case();
    assert!(overdue.is_overdue && !overdue.is_stranded);
    assert!(!hung().with(|n| (n.deleting_since, n.since) = (Some(ago(9000)), ago(9000))).case().is_overdue);
}

#[test]
fn a_ready_node_is_stranded_when_its_instance_is_off_and_its_lease_long_silent() {
    for off in [terminated(), absent(), stopped()] {
        assert!(page(off.clone().ready().renewed(601), 9000).unwrap().contains("kube-controller-manager"));
        assert_eq!(page(off.clone().ready().renewed(600), 9000), None);
        assert_eq!(page(off.clone().ready().lease(Lease::Missing), 9000), None);
        off.ready().renewed(9000).is("keep ready");
    }
    assert_eq!(page(with_a_volume(hung()).ready().renewed(9000), 9000), None);
}
