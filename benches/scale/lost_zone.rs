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

const RAISED_LIMIT: &str = "--kube-api-qps=200 --kube-api-burst=300";

pub fn with_eviction(binary: &Path) {
    let loss = lose_a_zone(binary, "true", "");
    at_most("last volume: seconds after NotReady", loss.after_not_ready, 5.0);
    at_most("replacements evicted", loss.replacements_evicted, 0.0);
}

pub fn with_both(binary: &Path) {
    at_most("last volume: seconds after death", lose_a_zone(binary, "true", RAISED_LIMIT).after_death, 75.0);
}

/// Whether a replacement is evicted is up to Kubernetes' own queue, so that is no target.
pub fn under_a_raised_limit(binary: &Path) {
    at_most("last volume: seconds after NotReady", lose_a_zone(binary, "false", RAISED_LIMIT).after_not_ready, 60.0);
}

pub fn with_neither(binary: &Path) {
    lose_a_zone(binary, "false", "");
}

/// The times are those of the last volume.
struct Loss {
    after_not_ready: f64,
    after_death: f64,
    replacements_evicted: f64,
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

    let death = Timestamp::now();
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

    let standing = workload.pods().iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).count();
    let replacements_evicted = replacements.len() as f64 - standing as f64;
    show("replacements evicted", replacements_evicted);
    let (first, last) = (not_ready.values().min().unwrap(), not_ready.values().max().unwrap());
    show("seconds from the first NotReady to the last", last.duration_since(*first).as_secs_f64());
    let last_volume = |what: &str, start: &dyn Fn(&String) -> Timestamp| {
        let seconds: Vec<_> = moved.iter().map(|(pod, at)| at.duration_since(start(pod)).as_secs_f64()).collect();
        show(&format!("seconds after {what}: first volume"), seconds.iter().copied().fold(f64::MAX, f64::min));
        show("median volume", median(seconds.clone()));
        show("last volume", worst(seconds.clone()));
        worst(seconds)
    };
    let after_not_ready = last_volume("NotReady", &|pod| not_ready[&homes[pod]]);
    Loss { after_not_ready, after_death: last_volume("death", &|_| death), replacements_evicted }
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
