//! What we say about a pod, a claim or a follow-up is what happened to it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::claims::{dead, with_local_volumes};
use crate::support::*;
use crate::workloads::{CLAIMS, HOSTNAME, bind, denied, names, reported_pods};
use crate::world::*;

/// The first `method` on `path` is applied and answered 502. From then on, `lasting` requests get 502 too.
fn lose_the_answer(world: &World, (method, path): (&'static str, &'static str), lasting: fn(&Request) -> bool) {
    let is_lost = AtomicBool::new(false);
    world.proxy.hook(move |request, forward| {
        if request.is(method, path) && !is_lost.swap(true, Ordering::SeqCst) {
            forward();
        } else if !(is_lost.load(Ordering::SeqCst) && lasting(request)) {
            return forward();
        }
        Reply::new(502, "bad gateway")
    });
}

#[test]
fn a_claims_delete_is_sent_once_and_settled_by_reading_it() {
    let world = with_local_volumes();
    let sweep = |name: &str, lasting| {
        world.clear();
        world.add(&[dead(&world, name, 1)]);
        bind(&world, name, true, HOSTNAME, &[name]);
        lose_the_answer(&world, ("DELETE", "/persistentvolumeclaims/"), lasting);
        world.proxy.take_calls();
        let run = world.function().sweep();
        assert_eq!(world.proxy.take_calls().iter().filter(|call| call.is("DELETE", "claims/")).count(), 1);
        (run.report()["nodes"][0].clone(), run.result.is_ok())
    };

    let (node, is_ok) = sweep("settled", |request| request.is("DELETE", "claims/"));
    assert_eq!(
        (&node["claims"], &node["actions"], is_ok),
        (&json!({"default/settled": "deleted"}), &json!(["delete-claim", "delete"]), true)
    );
    assert_eq!(world.admin.event_reasons("settled"), ["ClaimDeleted", "NodeDeleted"]);

    let (node, is_ok) = sweep("open", |request| request.path.contains("claims/"));
    assert_eq!(
        (&node["claims"], &node["unconfirmed"], is_ok),
        (&json!({"default/open": "unconfirmed"}), &json!("delete-claim"), false)
    );
    assert!(!node["detail"].as_str().unwrap().contains("stays") && names(&world, CLAIMS).is_empty());
}

#[test]
fn a_deleted_claim_is_reported_whatever_becomes_of_its_node() {
    let world = with_local_volumes();
    world.add(&[dead(&world, "db", 1)]);
    bind(&world, "data", true, HOSTNAME, &["db"]);
    let (admin, is_deleted) = (world.admin.clone(), AtomicBool::new(false));
    world.proxy.hook(move |request, forward| {
        if request.is("DELETE", "claims/") {
            is_deleted.store(true, Ordering::SeqCst);
            admin.patch_node("db", json!({"metadata": {"labels": {"touched": "true"}}}));
        }
        if is_deleted.load(Ordering::SeqCst) && request.is("GET", "/leases/") { Reply::new(403, "") } else { forward() }
    });
    let run = world.function().sweep();
    assert_eq!(run.verdicts(), ["db keep lease-unknown delete-claim"]);
    assert_eq!(run.report()["nodes"][0]["claims"], json!({"default/data": "deleted"}));
}

#[test]
fn follow_ups_are_logged_before_the_delete_and_reported_when_it_is_unconfirmed() {
    let (world, command) = (with_local_volumes(), "kubectl -n default delete pvc data");
    world.add(&[dead(&world, "db", 1)]);
    bind(&world, "data", false, HOSTNAME, &["db"]);
    lose_the_answer(&world, ("DELETE", "/nodes/"), |request| request.path.contains("/nodes/"));

    let run = world.function().sweep();

    let line = |field: &str, value: &str| run.lines().iter().position(|line| line[field] == value).expect(field);
    assert!(line("follow_up", command) < line("sending", "delete"));
    let report = run.report();
    assert_eq!(
        (&report["nodes"][0]["unconfirmed"], &report["follow_ups"][0]["command"]),
        (&json!("delete"), &json!(command))
    );
    assert_eq!(run.metric("FollowUps"), 1);
    assert_contains(&json!(world.admin.events("db")).to_string(), command);
}

/// A Node in its grace, with `pods` pods that have claims.
fn evicting(pods: usize) -> World {
    let world = World::apart().with_fake_ec2().through_proxy().with("REAPER_EVICT", "true");
    world.apply_optional("evict");
    world.add(&[dead(&world, "db", 1).not_ready_for(10)]);
    (0..pods).for_each(|number| add_pod(&world.admin, &format!("db-{number}"), "db", |_| ()));
    add_pod(&world.admin, "probe", "db", |pod| pod["spec"]["volumes"] = json!([]));
    denied(&world, &format!("{PODS}/probe"), "only a scheduled pod that has a claim");
    world
}

#[test]
fn a_pods_delete_that_is_answered_late_or_not_at_all_is_on_the_books() {
    let world = evicting(3);
    world.proxy.hook(|request, forward| {
        let reply = forward();
        match request.path.rsplit('/').next().filter(|_| request.method == "DELETE") {
            Some(pod) if pod.starts_with("db-0") => std::thread::sleep(Duration::from_millis(2500)),
            Some(pod) if pod.starts_with("db-1") => return Reply::new(502, ""),
            Some(pod) if pod.starts_with("db-2") => return Reply::Hang,
            _ => {}
        }
        reply
    });

    let run = world.function().sweep();

    assert_eq!(reported_pods(run.ok(), "db").len(), 3);
    assert_eq!(run.verdicts(), ["db wait in-grace evict release"]);
    let calls = world.proxy.take_calls();
    assert_eq!(calls.iter().filter(|call| call.is("DELETE", "/pods/")).count(), 3);
    assert_contains(&calls.iter().find(|call| call.is("GET", "/pods")).unwrap().path, "resourceVersion=0");
}

#[test]
fn overlapping_runs_count_each_pod_once() {
    let world = evicting(25);
    let functions = [(); 4].map(|()| world.function());
    let sweeps = functions.map(|mut function| std::thread::spawn(move || function.sweep().report()));
    let reports = sweeps.map(|sweep| sweep.join().unwrap());
    let pods = reports.iter().flat_map(|report| report["nodes"][0]["pods"].as_array()).flatten();
    assert_eq!((pods.count(), names(&world, PODS)), (25, vec!["probe".into()]));
}

#[test]
fn a_node_that_turns_ready_loses_one_round_of_pods_at_most() {
    let world = evicting(20);
    let admin = world.admin.clone();
    world.proxy.before_first("DELETE", "/pods/", move || admin.set_ready("db", "True", ago(0)));
    let run = world.function().sweep();
    assert_eq!((run.verdicts(), names(&world, PODS).len()), (vec!["db keep ready evict".into()], 17));
    assert_eq!(world.admin.event_reasons("db"), ["PodsDeleted"]);
}

#[test]
fn the_notification_names_the_deleted_claims_cut_to_fit() {
    let topic = Moto::field(&MOTO.query("sns", &[("Action", "CreateTopic"), ("Name", "claims")]), "TopicArn");
    let (mut world, sns) = (with_local_volumes().with("REAPER_NOTIFY_TOPIC", &topic), FakeEc2::start());
    sns.hook(|_| {
        Some(Reply::new(
            200,
            "<PublishResponse><PublishResult><MessageId>1</MessageId></PublishResult></PublishResponse>",
        ))
    });
    world.set("AWS_ENDPOINT_URL_SNS", &sns.server.url());
    world.add(&[dead(&world, "db", 1)]);
    (0..40).for_each(|number| bind(&world, &format!("data-{number:02}-{}", "x".repeat(200)), true, HOSTNAME, &["db"]));

    world.function().sweep().ok();

    let message: Value = sns.take_calls()[0].parameters["Message"].parse().unwrap();
    let email = message["email"].as_str().unwrap();
    assert_contains(email, "delete-claim, delete. Reason: terminated. Deleted claims: default/data-00-");
    assert_contains(email, " and 38 others.");
}
