//! Pods before a release, claims before a delete, and what is left for a person.

use super::scene::*;
use crate::decide::{Again, Answer, ClaimFate, Consent, Fate, Question, Step, claims_of};
use crate::failure::Kind;
use crate::fixtures::{NOW, ago, instance, settings};
use crate::model::{Change, Claim, Labels, Object, Pin, Pod, Taint, Volume, keys};
use crate::report::left_by;

pub fn object(name: &str) -> Object {
    Object { namespace: "default".into(), name: name.into(), uid: format!("uid-{name}") }
}

pub fn pod(name: &str) -> Pod {
    Pod {
        object: object(name),
        resource_version: "7".into(),
        uses_a_claim: true,
        tolerates_our_taint: false,
        belongs_to_the_node: false,
    }
}

pub fn evicting() -> Scene {
    let pods = vec![
        pod("db-0"),
        Pod { uses_a_claim: false, ..pod("web") },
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
fn an_eviction_holds_for_the_pods_as_they_were_before_the_node_was_last_seen_down() {
    let (scene, name) = (Scene { consent: Consent::Standing, ..evicting() }, String::from("node-0"));
    let mut known = scene.known(ago(1));
    for question in [Question::Instance(instance(0)), Question::Lease(name.clone()), Question::Pods(name.clone())] {
        known.learn(seen(scene.answer(&question), NOW));
    }
    assert_eq!(scene.decide_from(&mut known, NOW).asked, [Question::Node(name.clone())]);

    let mut known = scene.known(NOW);
    let warrant = loop {
        match scene.next(&known, NOW) {
            Step::Fetch(need) => need.iter().for_each(|question| known.learn(seen(scene.answer(question), NOW))),
            Step::Write(warrant) => break warrant,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(warrant.pods, [pod("db-0")]);
    assert_eq!(warrant.narrowed_to(&[object("db-0"), object("web")]).change, warrant.change);
    assert_eq!(warrant.narrowed_to(&[]).change, Change::Evict(vec![]));
    known.resume(&name);
    assert!(scene.decide_from(&mut known, NOW).asked.contains(&Question::Pods(name)));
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

#[test]
fn a_failed_eviction_never_holds_up_a_taint_and_a_slow_one_is_not_tried_for_the_next_node() {
    let (unlisted, mut known) = (Scene { pods: None, ..evicting() }, evicting().known(NOW));
    assert_eq!(unlisted.decide_from(&mut known, NOW).changes, [Change::Release]);
    assert!(known.eviction_failure.is_some());
    for (kind, changes) in
        [(Kind::KubernetesUnavailable, 1), (Kind::KubernetesForbidden, 2), (Kind::KubernetesConflict, 2)]
    {
        let mut known = evicting().beside(other(1)).known(NOW);
        known.attempted("node-1", Change::Evict(vec![]), Fate::Failed(failure(kind)));
        assert_eq!(
            (evicting().decide_from(&mut known, NOW).changes.len(), known.eviction_failure.is_some()),
            (changes, true)
        );
    }
}

fn pin(key: &str, value: &str) -> Pin {
    Pin { key: key.into(), value: value.into() }
}

fn host() -> Pin {
    pin("kubernetes.io/hostname", "host-0")
}

fn labels(pins: &[Pin]) -> Labels {
    Labels::of(&pins.iter().map(|pin| (pin.key.clone(), pin.value.clone())).collect())
}

fn claim() -> Claim {
    Claim {
        object: object("data"),
        resource_version: "1".into(),
        volume: "pv".into(),
        disposable: true,
        deleting: false,
    }
}

fn with_local_volume(scene: Scene, terms: Vec<Vec<Pin>>, claim: Claim) -> Scene {
    let volumes = Some(vec![Volume { name: "pv".into(), claim: object("data"), terms }]);
    Scene { volumes, claims: vec![claim], ..scene }
        .with(|n| n.labels = labels(&[host()]))
        .set("REAPER_LOCAL_VOLUMES", "true")
}

pub fn local() -> Scene {
    with_local_volume(terminated(), vec![vec![host()]], claim())
}

/// The changes, and the commands that are left for a person.
fn outcome(scene: Scene) -> String {
    let decision = scene.decision();
    let follow_ups = decision.warrant.as_ref().map(left_by).unwrap_or_default();
    let commands = follow_ups.iter().map(|follow_up| follow_up.command.as_str());
    decision.changes.iter().map(|change| -> &str { change.name() }).chain(commands).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_claim_goes_just_before_its_node_only_if_every_condition_holds() {
    let (pinned, left) =
        (|terms| with_local_volume(terminated(), terms, claim()), "delete, kubectl -n default delete pvc data");
    let claimed = |claim| with_local_volume(terminated(), vec![vec![host()]], claim);
    assert_eq!(outcome(local()), "delete-claim, delete");
    assert_eq!(outcome(pinned(vec![vec![pin("zone", "a"), pin("metadata.name", "node-0")]])), "delete-claim, delete");
    assert_eq!(outcome(claimed(Claim { disposable: false, ..claim() })), left);
    assert_eq!(outcome(with_local_volume(absent(), vec![vec![host()]], claim())), left);
    for untouched in [
        Scene { settings: vec![], ..local() },
        pinned(vec![vec![pin("zone", "node-0")]]),
        pinned(vec![vec![host()], vec![pin("kubernetes.io/hostname", "host-1")]]),
        local().beside(other(1).ready().with(|n| n.labels = labels(&[host()]))),
        claimed(Claim { volume: "another".into(), ..claim() }),
        claimed(Claim { object: Object { uid: "new".into(), ..object("data") }, ..claim() }),
        claimed(Claim { deleting: true, ..claim() }),
    ] {
        assert_eq!(outcome(untouched), "delete");
    }
}

#[test]
fn volumes_are_listed_only_when_the_node_is_due_or_for_a_preview_of_its_held_delete() {
    let lists = |scene: Scene| scene.decision().asked.contains(&Question::Volumes);
    let held = || local().with(|n| n.volumes_attached = 1);
    assert!(lists(local()) && lists(held()));
    assert!(!lists(local().with(|n| n.since = ago(5))) && !lists(Scene { consent: Consent::Standing, ..held() }));
}

#[test]
fn a_claim_that_the_operator_was_not_shown_keeps_its_node() {
    assert_eq!(Scene { consent: Consent::Standing, ..local() }.decision().changes, [Change::DeleteClaim(claim())]);
}

#[test]
fn a_failure_that_may_pass_holds_the_node_for_ten_minutes_and_a_refusal_not_at_all() {
    let after = |fate, down_for| {
        let scene = local().with(|n| n.since = ago(down_for));
        let mut known = scene.known(NOW);
        known.attempted("node-0", Change::DeleteClaim(claim()), fate);
        let decision = scene.decide_from(&mut known, NOW);
        let claims = claims_of("node-0", &known, &settings(&scene.settings).policy(), NOW).unwrap();
        (
            decision.summary(),
            decision.warrant.map_or(0, |warrant| left_by(&warrant).len()),
            claims[0].1 == ClaimFate::Deleted,
        )
    };
    let (failed, deleted) = (|kind| Fate::Failed(failure(kind)), "delete terminated delete".to_owned());
    assert_eq!(
        after(failed(Kind::KubernetesUnavailable), 719),
        ("wait claims-pending KubernetesUnavailable".into(), 0, false)
    );
    assert_eq!(after(failed(Kind::KubernetesUnavailable), 720), (deleted.clone(), 1, false));
    assert_eq!(after(failed(Kind::KubernetesForbidden), 300), (deleted.clone(), 1, false));
    assert_eq!(after(Fate::Applied, 300), (deleted, 0, true));
    Scene { volumes: None, ..local() }.is("wait claims-pending KubernetesUnavailable");
    assert!(outcome(Scene { volumes: None, ..local() }.with(|n| n.since = ago(720))).contains("kubectl get pods"));
}

#[test]
fn old_lists_of_volumes_and_pods_are_fetched_again_before_a_write() {
    for (scene, question, life) in
        [(local(), Question::Volumes, 120), (evicting(), Question::Pods("node-0".into()), 30)]
    {
        let asks = |age| {
            let mut known = scene.known(NOW);
            known.learn(seen(scene.answer(&question), ago(age)));
            scene.decide_from(&mut known, NOW).asked.contains(&question)
        };
        assert!(asks(life) && !asks(life - 1));
    }
    let (scene, mut known) = (local(), local().known(NOW));
    scene.decide_from(&mut known, NOW);
    known.learn(seen(Answer::Claims("node-0".into(), vec![], Ok(vec![])), NOW));
    assert!(matches!(scene.next(&known, NOW), Step::Fetch(need) if matches!(need[0], Question::Claims(..))));
}

#[test]
fn a_kubeadm_server_leaves_its_etcd_member() {
    assert_eq!(outcome(terminated().with(|n| n.leaves_etcd_member = true)), "delete, ec2-node-reaper etcd-prune");
    assert_eq!(outcome(terminated().with(|n| (n.leaves_etcd_member, n.since) = (true, ago(5)))), "release");
}
