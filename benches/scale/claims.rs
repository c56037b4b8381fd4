//! Many claims on one Node.

use std::path::Path;

use serde_json::json;

use crate::bench::*;
use crate::support::*;

pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// Disposable claims, each on a local volume of the Node that `host` names.
pub fn seed_claims(bench: &Bench, count: usize, host: impl Fn(usize) -> String) {
    let metadata = |number: usize| json!({"name": format!("data-{number}"), "namespace": "default", "uid": format!("{number:032x}")});
    let volume = |number: usize| {
        let mut volume = local_volume(&format!("pvc-{number:032x}"), HOSTNAME, &[&host(number)]);
        volume["spec"]["claimRef"] = metadata(number);
        volume
    };
    let claim = |number: usize| {
        let spec = json!({"volumeName": volume(number)["metadata"]["name"]});
        let mut claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata(number), "spec": spec});
        claim["metadata"]["labels"] = json!({"ec2-node-reaper/disposable": "true"});
        claim
    };
    bench.plane.seed("persistentvolumes", (0..count).map(volume));
    bench.plane.seed("persistentvolumeclaims/default", (0..count).map(claim));
}

/// A dry run is a plan. It is repeated in one process, since one takes too little CPU to measure.
pub fn plan_for_one_node(binary: &Path) {
    const PLANS: usize = 20;
    let cpu_seconds = |claims| {
        let bench = Bench::start(binary);
        bench.plane.apply_optional("local-volumes");
        bench.fill(3, 1, Size::Bare, |node| dead(node).label(HOSTNAME, &node_name(0)));
        seed_claims(&bench, claims, |_| node_name(0));
        let mut function = bench.function(&[("REAPER_LOCAL_VOLUMES", "true"), ("REAPER_DRY_RUN", "true")]);
        for _ in 0..PLANS {
            assert_eq!(function.sweep().ok()["nodes"][0]["claims"].as_object().unwrap().len(), claims);
        }
        let seconds = usage(function.pid()).1 / PLANS as f64;
        show(&format!("a plan for {claims} claims: CPU ms"), seconds * 1000.0);
        seconds
    };
    let few = cpu_seconds(110);
    at_most("times the CPU, for ten times the claims", cpu_seconds(1100) / few, 20.0);
}
