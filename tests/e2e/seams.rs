//! What happens between a fact and the write that rests on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::support::*;
use crate::world::*;

#[test]
fn a_lease_whose_answer_was_slow_is_read_again() {
    let world = World::new().through_proxy();
    world.add(&[NodeSpec::dead("returns", &MOTO.launch_terminated())]);
    let (admin, first) = (world.admin.clone(), AtomicBool::new(true));
    world.proxy.hook(move |request, forward| {
        let reply = forward();
        if request.is("GET", "/leases/") && first.swap(false, Ordering::SeqCst) {
            admin.renew_lease("returns", ago(-5));
            std::thread::sleep(Duration::from_millis(5200));
        }
        reply
    });
    assert_eq!(world.function().sweep().verdicts(), ["returns wait kubelet-alive"]);
}

#[test]
fn a_delete_whose_answer_is_lost_is_logged_first_and_settled_afterwards() {
    let world = World::new().through_proxy();
    let logged = |run: &Invocation, field: &str| run.lines().iter().filter(|line| line[field] == "delete").count();
    for (name, reads_fail) in [("settled", false), ("in-doubt", true)] {
        world.add(&[NodeSpec::dead(name, &MOTO.launch_terminated())]);
        let first_read = Arc::new(AtomicUsize::new(0));
        world.proxy.hook(move |request, forward| {
            // Even the first read after the delete fails, with all its retries.
            if request.is("GET", "/nodes/") && (reads_fail || first_read.fetch_add(1, Ordering::SeqCst) < 3) {
                return Reply::Reset;
            }
            let reply = forward();
            if request.is("DELETE", "/nodes/") { Reply::Reset } else { reply }
        });

        let run = world.function().sweep();

        let (report, events) = (run.report(), world.admin.event_reasons(name));
        assert_eq!((world.node_count(), logged(&run, "sending")), (0, 1));
        if reads_fail {
            run.failed_with("KubernetesUnreachable");
            assert_eq!(
                (&report["nodes"][0]["unconfirmed"], events),
                (&json!("delete"), vec!["ChangeUnconfirmed".into()])
            );
        } else {
            assert_eq!(
                (&run.ok()["deleted"], logged(&run, "action"), events),
                (&json!(1), 1, vec!["NodeDeleted".into()])
            );
        }
    }
}

#[test]
fn a_failed_list_for_the_census_is_blamed_on_kubernetes() {
    let world = World::new().through_proxy().with("REAPER_MAX_WAIT", "30");
    let live = NodeSpec::ready("live", &MOTO.launch());
    world.add(&[NodeSpec::dead("due-soon", &instance_id(1)).not_ready_for(114), live]);
    let lists = AtomicUsize::new(0);
    world.proxy.hook(move |request, forward| {
        match request.is("GET", "/nodes?") && lists.fetch_add(1, Ordering::SeqCst) > 0 {
            true => Reply::new(503, ""),
            false => forward(),
        }
    });

    let run = world.function().sweep();

    run.failed_with("KubernetesUnavailable");
    assert_eq!(run.verdicts(), ["due-soon keep nodes-unknown"]);
    assert_eq!(run.report()["nodes"][0]["evidence"], "absent");
}

#[test]
fn a_kubelet_with_a_slow_clock_that_reports_not_ready_is_not_silent() {
    let world = World::new();
    world.add(&[NodeSpec::dead("slow", &MOTO.launch_terminated()).condition("False", 600).lease_age(180)]);
    assert_eq!(world.function().sweep().verdicts(), ["slow wait kubelet-alive"]);
}

#[test]
fn a_terminated_node_that_a_finalizer_holds_is_released_and_nothing_is_stripped() {
    let world = World::new();
    let stuck = NodeSpec::dead("stuck", &MOTO.launch_terminated()).volume("ebs.csi.aws.com");
    world.add(&[stuck.set("metadata.finalizers", json!(["example.com/hold"]))]);
    world.admin.must("DELETE", "/api/v1/nodes/stuck", json!({}));

    assert_eq!(world.function().sweep().verdicts(), ["stuck keep finalizing release"]);
    assert_eq!(world.function().sweep().verdicts(), ["stuck keep finalizing"]);
    assert_eq!(world.admin.node("stuck").unwrap()["metadata"]["finalizers"], json!(["example.com/hold"]));
}

#[test]
fn someones_taint_that_evicts_nothing_is_no_release() {
    let world = World::new();
    let theirs = json!({"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoSchedule"});
    let node = NodeSpec::dead("tainted", &MOTO.launch_terminated()).volume("ebs.csi.aws.com");
    world.add(&[node.set("spec.taints", json!([theirs]))]);

    assert_eq!(world.function().sweep().verdicts(), ["tainted wait releasing release"]);

    let taints = world.admin.node("tainted").unwrap()["spec"]["taints"].clone();
    assert_eq!((&taints[0], &taints[1]["effect"]), (&theirs, &json!("NoExecute")));
}
