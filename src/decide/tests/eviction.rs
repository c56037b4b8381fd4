//! Pods before a release.

use jiff::{SignedDuration, Timestamp};

use super::scene::*;
use crate::decide::{Again, Answer, Consent, Known, Question, Removed, Review, Step};
use crate::failure::Kind;
use crate::fixtures::{NOW, ago, instance, settings};
use crate::model::{Change, Object, Pod, Taint, keys};

pub fn object(name: &str) -> Object {
    Object { namespace: "default".into(), name: name.into(), uid: format!("uid-{name}").into() }
}

pub fn pod(name: &str) -> Pod {
    Pod { object: object(name), resource_version: "7".into(), tolerates_our_taint: false, belongs_to_the_node: false }
}

pub fn evicting() -> Scene {
    let pods = vec![
        pod("db-0"),
        Pod { tolerates_our_taint: true, ..pod("stubborn") },
        Pod { belongs_to_the_node: true, ..pod("agent") },
    ];
    Scene { pods: Some(pods), ..terminated() }.with(|n| n.since = ago(5)).set("REAPER_EVICT", "true")
}

#[test]
fn only_movable_pods_with_claims_are_deleted_and_only_just_before_a_taint() {
    assert_eq!(evicting().decision().changes, [Change::Evict(vec![object("db-0")]), Change::Release]);
    assert_eq!(Scene { pods: Some(vec![]), ..evicting() }.decision().changes, [Change::Release]);
    assert_eq!(Scene { settings: vec![], ..evicting() }.decision().changes, [Change::Release]);
    for unreleased in [
        evicting().with(|n| n.taints = vec![Taint::ours(NOW)]),
        evicting().with(|n| n.uses_ceph = true),
        evicting().renewed(0),
        evicting().evidence(running()),
    ] {
        assert!(!unreleased.decision().asked.contains(&Question::Pods("node-0".into())));
    }
}

#[test]
fn an_eviction_waits_a_moment_for_kubernetes_to_close_the_node_to_the_replacements() {
    let turned = |seconds_ago| evicting().with(|n| n.since = ago(seconds_ago));
    let tainted = |key: &str, effect: &str| {
        turned(0).with(|n| n.taints = vec![Taint { key: key.into(), effect: effect.into(), ..Taint::ours(NOW) }])
    };
    for open in [turned(0), tainted("dedicated", "NoSchedule"), tainted(keys::UNREACHABLE, "NoExecute")] {
        let decision = open.decision();
        assert_eq!((decision.changes, decision.verdict.again), (vec![], Again::Soon(ago(-5))));
    }
    let closed = [keys::UNREACHABLE, keys::NOT_READY].map(|key| tainted(key, "NoSchedule"));
    for due in closed.into_iter().chain([turned(5), turned(-60)]) {
        assert_eq!(due.decision().changes, [Change::Evict(vec![object("db-0")]), Change::Release]);
    }
    assert_eq!(Scene { pods: Some(vec![]), ..turned(0) }.decision().changes, [Change::Release]);
}

fn with_pods(count: usize) -> Scene {
    Scene {
        pods: Some((0..count).map(|n| pod(&format!("db-{n}"))).collect()),
        consent: Consent::Standing,
        ..evicting()
    }
}

fn after(milliseconds: i64) -> Timestamp {
    NOW + SignedDuration::from_millis(milliseconds)
}

/// The next write or pause, and what was asked before it. Each pod's delete ends as `removed`, a moment later.
fn turn(scene: &Scene, known: &mut Known, at: i64, removed: Removed) -> (String, Vec<Question>) {
    let (step, asked) = scene.step_from(known, after(at));
    let summary = match step {
        Step::Pause(until) => format!("pause until {}", until.duration_since(NOW).as_millis()),
        Step::Write(warrant) if warrant.change == Change::Release => "release".into(),
        Step::Write(warrant) => {
            assert_eq!(warrant.answer_by, Some(after(4000)));
            for part in warrant.parts() {
                assert_eq!(Vec::from_iter(part.pods.iter().map(|pod| &pod.object)), part.change.objects());
                known.tried_to_remove("node-0", &part.change, removed.clone(), after(at + 1));
            }
            Vec::from_iter(warrant.pods.iter().map(|pod| pod.object.name.as_ref())).join(" ")
        }
        other => format!("{other:?}"),
    };
    (summary, asked)
}

fn left(scene: &Scene, known: &Known) -> Option<(usize, bool)> {
    let policy = settings(&scene.settings).policy();
    Review::of("node-0", known, &policy, NOW)
        .shortfall(&scene.brief())
        .map(|left| (left.pods.len(), left.cause.is_some()))
}

#[test]
fn the_node_is_read_after_the_list_and_after_each_round_and_the_taint_waits_for_the_caches() {
    let (scene, node) = (with_pods(5), Question::Node("node-0".into()));
    let mut known = scene.known(ago(1));
    let (first, asked) = turn(&scene, &mut known, 0, Removed::ByUs);
    assert_eq!(
        (first.as_str(), &asked[2..]),
        ("db-0 db-1 db-2 db-3", &[Question::Pods("node-0".into()), node.clone()][..])
    );
    assert_eq!(turn(&scene, &mut known, 10, Removed::ByAnother), ("db-4".into(), vec![node]));
    assert_eq!(turn(&scene, &mut known, 510, Removed::ByUs).0, "pause until 511");
    assert_eq!((turn(&scene, &mut known, 511, Removed::ByUs).0.as_str(), left(&scene, &known)), ("release", None));
}

#[test]
fn a_node_that_turns_ready_loses_no_further_round() {
    let (scene, mut known) = (with_pods(5), with_pods(5).known(NOW));
    turn(&scene, &mut known, 0, Removed::ByUs);
    assert!(matches!(scene.ready().step_from(&mut known, after(10)).0, Step::Rest(_)));
}

#[test]
fn no_round_begins_so_late_that_the_taint_would_wait_five_seconds() {
    for (at, next) in [(3499, "db-4"), (3500, "release")] {
        let (scene, mut known) = (with_pods(5), with_pods(5).known(NOW));
        turn(&scene, &mut known, 0, Removed::ByUs);
        assert_eq!(left(&scene, &known), Some((1, false)));
        assert_eq!(turn(&scene, &mut known, at, Removed::ByUs).0, next);
    }
}

#[test]
fn a_pod_that_did_not_go_is_listed_again_after_the_others_while_there_is_time() {
    let (scene, mut known) = (with_pods(5), with_pods(5).known(NOW));
    let mut turn = |at, removed| turn(&scene, &mut known, at, removed);
    let not_yet = || Removed::NotYet(failure(Kind::KubernetesConflict));
    turn(0, Removed::Refused(failure(Kind::KubernetesForbidden)));
    assert_eq!((turn(10, not_yet()).0, turn(20, not_yet()).0), ("db-4".into(), "pause until 36".into()));
    let (again, asked) = turn(36, not_yet());
    assert_eq!((again.as_str(), &asked[0]), ("db-4", &Question::Pods("node-0".into())));
    assert_eq!((turn(40, not_yet()).0, turn(1700, not_yet()).0), ("pause until 137".into(), "db-4".into()));
    assert_eq!(turn(1710, not_yet()).0, "pause until 2201");
    assert_eq!((turn(2201, not_yet()).0.as_str(), left(&scene, &known)), ("release", Some((5, true))));
}

#[test]
fn the_time_for_an_eviction_begins_once_the_other_facts_are_fresh_and_anew_after_a_wait() {
    let (scene, name) = (with_pods(1), String::from("node-0"));
    let mut known = scene.known(ago(9));
    for question in [Question::Instance(instance(0)), Question::Lease(name.clone())] {
        known.learn(seen(scene.answer(&question), ago(9)));
    }
    assert_eq!(scene.step_from(&mut known, NOW).1[..2], [Question::Lease(name.clone()), Question::Pods(name.clone())]);
    known.resume(&name, after(9000));
    assert!(scene.step_from(&mut known, after(9000)).1.contains(&Question::Pods(name)));
}

#[test]
fn a_failed_list_holds_up_no_taint_and_only_a_long_row_of_them_turns_eviction_off() {
    let (unlisted, mut known) = (Scene { pods: None, ..evicting() }, evicting().known(NOW));
    assert_eq!(
        (unlisted.decide_from(&mut known, NOW).changes, left(&unlisted, &known)),
        (vec![Change::Release], Some((0, true)))
    );
    for (failures, then_one_works, changes) in [(31, false, 2), (32, false, 1), (32, true, 2)] {
        let mut known = evicting().known(NOW);
        for number in 1..=failures {
            let (name, slow) = (format!("node-{number}"), failure(Kind::KubernetesUnavailable));
            match number % 2 {
                0 => known.learn(seen(Answer::Pods(name, Err(slow)), NOW)),
                _ => known.tried_to_remove(&name, &Change::Evict(vec![]), Removed::NotYet(slow), NOW),
            }
        }
        let last = if then_one_works { Removed::ByUs } else { Removed::NotYet(failure(Kind::KubernetesConflict)) };
        known.tried_to_remove("node-99", &Change::Evict(vec![]), last, NOW);
        assert_eq!(evicting().decide_from(&mut known, NOW).changes.len(), changes);
    }
}
