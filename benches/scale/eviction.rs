//! Eviction on Nodes that are full of pods.

use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use serde_json::{Value, json};

use crate::bench::*;
use crate::lambda;
use crate::support::*;

const NODES: usize = 100;

/// Dead Nodes in their grace, and `pods` on each, of which the first `with_claims` have a claim.
fn fill(bench: &Bench, pods: usize, with_claims: usize) {
    bench.fill(NODES + 1, NODES, Size::Bare, |node| node.not_ready_for(20));
    let pod = |number: usize| {
        let name = format!("pod-{number}");
        let claim = json!({"name": "data", "persistentVolumeClaim": {"claimName": name}});
        let volumes = Vec::from_iter((number % pods < with_claims).then_some(claim));
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "default", "uid": format!("{:032x}", fastrand::u128(..))},
            "spec": {"nodeName": node_name(number / pods), "containers": [{"name": "c", "image": "c"}], "volumes": volumes},
        })
    };
    bench.plane.seed("pods/default", (0..NODES * pods).map(pod));
    add_pod(&bench.plane.admin, "marker", &node_name(NODES), |_| ());
    wait_for("the watch cache", 300, || bench.plane.admin.get(&format!("{PODS}/marker?resourceVersion=0")));
    bench.plane.admin.must("DELETE", &format!("{PODS}/marker"), json!({"gracePeriodSeconds": 0}));
}

fn evicted(report: &Value) -> f64 {
    report["nodes"].as_array().unwrap().iter().flat_map(|node| node["pods"].as_array()).flatten().count() as f64
}

pub fn at_100_full_nodes(binary: &Path) {
    let bench = Bench::start(binary);
    bench.plane.apply_optional("evict");
    let once = |_| {
        fill(&bench, 110, 10);
        let run = bench.function(&[("REAPER_EVICT", "true"), ("REAPER_MAX_WAIT", "0")]).sweep();
        fill(&bench, 110, 10);
        [evicted(run.ok()), run.ok()["released"].as_f64().unwrap(), run.elapsed.as_secs_f64(), floor(&bench)]
    };
    let runs: Vec<_> = (0..3).map(once).collect();
    let fewest = |figure: usize| runs.iter().map(|run| run[figure]).fold(f64::MAX, f64::min);
    at_least("100 Nodes of 110 pods: evicted of 1,000", fewest(0), 1000.0);
    at_least("released of 100", fewest(1), 100.0);
    let [seconds, floor] = [2, 3].map(|figure| median(runs.iter().map(|run| run[figure])));
    show("seconds", seconds);
    show("floor: seconds", floor);
    at_most("times the floor", seconds / floor, 2.0);
}

/// The bare lists from the cache, deletes and taints, as the same ServiceAccount and 16 at a time.
fn floor(bench: &Bench) -> f64 {
    let client = bench.plane.admin.with_token(&bench.plane.reaper_token());
    let (nodes, pods, started) = (Vec::from_iter((0..NODES).map(node_name)), Mutex::new(Vec::new()), Instant::now());
    in_parallel(&nodes, |node| {
        let listed = client.list(&format!("/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName={node}"));
        let with_claims = listed.iter().filter(|pod| pod["spec"]["volumes"].is_array());
        pods.lock().unwrap().extend(with_claims.map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()));
    });
    let pods = pods.into_inner().unwrap();
    assert_eq!(pods.len(), 1000);
    in_parallel(&pods, |pod| _ = client.must("DELETE", &format!("{PODS}/{pod}"), json!({"gracePeriodSeconds": 0})));
    let taint = json!({"key": "node.kubernetes.io/out-of-service", "value": "ec2-node-reaper", "effect": "NoExecute"});
    in_parallel(&nodes, |node| client.patch_node(node, json!({"spec": {"taints": [taint]}})));
    started.elapsed().as_secs_f64()
}

pub fn at_1100_pods_a_node(binary: &Path) {
    let bench = Bench::start(binary);
    bench.plane.apply_optional("evict");
    fill(&bench, 1100, 1100);
    let mut function = bench.function(&[("REAPER_EVICT", "true"), ("REAPER_MAX_WAIT", "0")]);
    lambda::cap_memory(function.pid(), 96);
    let run = function.sweep();
    println!("  {}", run.result.as_ref().unwrap_err().1);
    at_least("100 Nodes of 1,100 pods with claims: released", run.report()["released"].as_f64().unwrap(), 100.0);
    show("seconds", run.elapsed.as_secs_f64());
    at_most("MiB resident", usage(function.pid()).0, 96.0);
}
