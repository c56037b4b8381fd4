//! A drill at the default timers, in a cluster with DaemonSets that really run.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::site::{SPARES, Site};
use super::writer::{on_nodes, pod_template};
use crate::bench::show;
use crate::support::*;

pub fn beside_daemon_sets(site: &Site, binary: &Path) {
    let admin = site.admin();
    let pools = on_nodes(json!({"key": "pool", "operator": "In", "values": ["spare", "drill"]}));
    let (linux, everything) = (json!({"kubernetes.io/os": "linux"}), json!([{"operator": "Exists"}]));
    for (name, selector, tolerations) in [
        ("like-kube-proxy", &linux, &everything),
        ("unscheduled-too", &json!({}), &json!([{"operator": "Exists", "effect": "NoSchedule"}])),
        ("catch-all", &json!({}), &everything),
    ] {
        let pod = json!({"containers": [{}], "nodeSelector": selector, "tolerations": tolerations, "affinity": pools});
        let mut template = pod_template(name, pod);
        template["metadata"]["labels"]["daemon"] = "true".into();
        let set = json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"app": name}}, "template": template}});
        admin.must("POST", "/apis/apps/v1/namespaces/default/daemonsets", set);
    }
    let pods = |phase: &str| admin.list(&format!("{PODS}?labelSelector=daemon&fieldSelector=status.phase{phase}"));
    let running = || BTreeSet::from_iter(pods("=Running").iter().map(|pod| pod["metadata"]["uid"].to_string()));
    let before = wait_for("the DaemonSets", 120, || Some(running()).filter(|pods| pods.len() == 3 * SPARES.len()));

    let (moto, plane) = (Moto::start(), &site.bench.plane);
    let stack = Stack::deploy(&moto, binary, &plane.reaper_kubeconfig(), &[("REAPER_SELECTOR", "pool=drill")]);
    let mut command = Command::new(binary);
    command.env_clear().envs(aws_variables(&stack.aws.server.url())).env("KUBECONFIG", &plane.admin_kubeconfig);
    command.args(["drill", "--yes", "-o", "json", "--function", &stack.name, "--subnet-id", &moto.create_network().1]);
    let mut drill = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut attracted = BTreeSet::new();
    while drill.try_wait().unwrap().is_none() {
        attracted
            .extend(pods("!=Running").iter().map(|pod| pod["metadata"]["labels"]["app"].as_str().unwrap().to_owned()));
        std::thread::sleep(std::time::Duration::from_secs(1));
    }

    let report: Value = serde_json::from_slice(&drill.wait_with_output().unwrap().stdout).unwrap();
    assert!(report["ok"] == true && report["trigger"] == "event", "{report:#}");
    assert_eq!(attracted, ["catch-all".to_owned()].into());
    wait_for("the stand-in's pod to go", 120, || pods("!=Running").is_empty().then_some(()));
    assert_eq!(running(), before);
    for entry in report["timeline"].as_array().unwrap() {
        show(&format!("drill: seconds until {}", entry["step"].as_str().unwrap()), entry["seconds"].as_f64().unwrap());
    }
}
