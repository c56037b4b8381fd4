//! Thirty Nodes die at once under the real controllers, each with one StatefulSet volume and 40 other pods.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::bench::*;
use crate::support::*;

const LOST: usize = 30;
const OTHER_PODS: usize = 40;

pub fn with_eviction(binary: &Path) {
    judge(lose_a_zone(binary, "true", ""), 20.0);
}

pub fn under_a_raised_limit(binary: &Path) {
    let loss = lose_a_zone(binary, "false", "--kube-api-qps=200 --kube-api-burst=300");
    at_most("last volume: seconds after NotReady", loss.last_volume, 60.0);
    // Kubernetes' own queue of evictions decides this.
    show("replacements evicted", loss.replacements_evicted);
}

pub fn with_neither(binary: &Path) {
    let loss = lose_a_zone(binary, "false", "");
    show("last volume: seconds after NotReady", loss.last_volume);
    show("replacements evicted", loss.replacements_evicted);
}

struct Loss {
    last_volume: f64,
    replacements_evicted: f64,
}

fn judge(loss: Loss, seconds: f64) {
    at_most("last volume: seconds after NotReady", loss.last_volume, seconds);
    at_most("replacements evicted", loss.replacements_evicted, 0.0);
}

fn lose_a_zone(binary: &Path, evict: &str, controller_flags: &str) -> Loss {
    let mut bench = Bench::start(binary);
    bench.plane.apply_optional("evict");
    let names: Vec<_> = (0..2 * LOST).map(node_name).collect();
    let (lost, spare) = names.split_at(LOST);
    let host = |(number, name): (usize, &String)| {
        let zone = if number < LOST { "us-east-1a" } else { "us-east-1b" };
        bench
            .host(name, number)
            .label("topology.kubernetes.io/zone", zone)
            .set("spec.unschedulable", json!(number >= LOST))
    };
    bench.plane.add(&names.iter().enumerate().map(host).collect::<Vec<_>>());
    let kubelets =
        Kubelets::start(&bench.plane.admin, &Vec::from_iter(names.iter().map(String::as_str)), Duration::from_secs(10));
    bench.plane.start_controllers(controller_flags);
    let (admin, workload) = (&bench.plane.admin, Workload::deploy_replicas(&bench.plane.admin, LOST));
    in_parallel(lost, |node| (0..OTHER_PODS).for_each(|number| add_running_pod(admin, node, number)));
    spare.iter().for_each(|node| admin.patch_node(node, json!({"spec": {"unschedulable": false}})));
    let homes = workload.volumes_on();

    lost.iter().for_each(|node| kubelets.silence(node));
    (0..LOST).for_each(|number| bench.ec2.set(&instance_id(number), "terminated"));
    let (mut moved, mut replacements) = (BTreeMap::new(), BTreeSet::new());
    let is_over = AtomicBool::new(false);
    let not_ready = std::thread::scope(|scope| {
        scope.spawn(|| run_the_function(&bench, evict, &is_over));
        let not_ready = scope.spawn(|| {
            let when = |node| wait_for("NotReady", 300, || admin.not_ready_since(node));
            lost.iter().map(|node| (node, when(node))).collect::<BTreeMap<_, _>>()
        });
        // An eviction that is still queued could hit a replacement, so the watch lasts until the queue is empty.
        wait_for("the volumes to move, and the last eviction", 900, || {
            for (pod, _) in workload.volumes_on().into_iter().filter(|(_, node)| spare.contains(node)) {
                moved.entry(pod).or_insert_with(Timestamp::now);
            }
            let on_spare = |pod: &Value| spare.iter().any(|node| pod["spec"]["nodeName"] == *node);
            replacements
                .extend(workload.pods().into_iter().filter(on_spare).map(|pod| pod["metadata"]["uid"].to_string()));
            (moved.len() == LOST && is_all_evicted(admin)).then_some(())
        });
        is_over.store(true, Ordering::SeqCst);
        not_ready.join().unwrap()
    });

    let seconds: Vec<_> =
        moved.iter().map(|(pod, at)| at.duration_since(not_ready[&homes[pod]]).as_secs_f64()).collect();
    let standing = workload.pods().iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).count();
    let (first, last) = (not_ready.values().min().unwrap(), not_ready.values().max().unwrap());
    show("seconds from the first NotReady to the last", last.duration_since(*first).as_secs_f64());
    show("first volume: seconds after NotReady", seconds.iter().copied().reduce(f64::min).unwrap());
    show("median volume: seconds after NotReady", median(seconds.clone()));
    Loss { last_volume: worst(seconds), replacements_evicted: replacements.len() as f64 - standing as f64 }
}

fn add_running_pod(admin: &Client, node: &str, number: usize) {
    let name = format!("{node}-{number}");
    let spec = json!({"nodeName": node, "containers": [{"name": "web", "image": "web"}]});
    admin.must("POST", PODS, json!({"metadata": {"name": name, "labels": {"app": "web"}}, "spec": spec}));
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    admin.must("PATCH", &format!("{PODS}/{name}/status"), json!({"status": status}));
}

fn is_all_evicted(admin: &Client) -> bool {
    std::thread::sleep(Duration::from_secs(2));
    admin
        .list(&format!("{PODS}?labelSelector=app=web"))
        .iter()
        .all(|pod| pod["metadata"]["deletionTimestamp"].is_string())
}

/// One batch of events, and then a sweep each minute.
fn run_the_function(bench: &Bench, evict: &str, is_over: &AtomicBool) {
    let mut function = bench.function(&[("REAPER_EVICT", evict)]);
    function.invoke(queue_batch((0..LOST).map(|number| terminated_event(&instance_id(number)).to_string()))).ok();
    for _ in (0..15).take_while(|_| !is_over.load(Ordering::SeqCst)) {
        let run = function.sweep();
        run.ok();
        std::thread::sleep(Duration::from_secs(60).saturating_sub(run.elapsed));
    }
}
