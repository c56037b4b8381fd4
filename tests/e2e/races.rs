//! The cluster changes between our read and our write.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::*;
use crate::world::*;

fn world_with_dead_node() -> World {
    let world = World::new().through_proxy();
    world.add(&[NodeSpec::dead("worker", &MOTO.launch_terminated())]);
    world
}

/// The replacement is not Ready yet, so the admission policy would not save it.
#[test]
fn a_same_name_node_that_replaced_the_one_we_read_survives() {
    for (method, volumes) in [("DELETE", Value::Null), ("PATCH", json!([{"name": "v", "devicePath": ""}]))] {
        let world = world_with_dead_node();
        world.admin.patch_status("worker", json!({"volumesAttached": volumes}));
        let (admin, replacement) = (world.admin.clone(), NodeSpec::dead("worker", &MOTO.launch()));
        world.proxy.before_first(method, "/nodes/worker", move || {
            admin.must("DELETE", "/api/v1/nodes/worker", Value::Null);
            admin.must("POST", "/api/v1/nodes", replacement.json);
        });

        let run = world.function().sweep();

        assert_eq!(run.verdicts(), ["worker keep instance-alive"]);
        assert_eq!(run.ok()["nodes"][0]["uid"], world.admin.node("worker").unwrap()["metadata"]["uid"]);
        assert_eq!(world.admin.out_of_service_taint("worker"), None);
    }
}

#[test]
fn a_node_that_came_back_after_we_read_it_survives() {
    // With Ready=False only our own precondition stands between the Node and the delete.
    for (status, verdict) in [("True", "worker keep ready"), ("False", "worker wait kubelet-alive")] {
        let world = world_with_dead_node();
        let admin = world.admin.clone();
        world.proxy.before_first("DELETE", "/nodes/worker", move || {
            admin.renew_lease("worker", ago(0));
            admin.set_ready("worker", status, ago(0));
        });

        let run = world.function().sweep();

        run.ok();
        assert_eq!(run.verdicts(), [verdict]);
        assert_eq!(world.admin.node_names(), ["worker"]);
    }
}

#[test]
fn a_taint_added_after_we_read_the_node_is_not_overwritten() {
    let world = World::new().through_proxy();
    world.add(&[NodeSpec::dead("worker", &MOTO.launch_terminated()).not_ready_for(5)]);
    let (admin, theirs) = (world.admin.clone(), json!({"key": "theirs", "effect": "NoSchedule"}));
    let patch = json!({"spec": {"taints": [theirs]}});
    world.proxy.before_first("PATCH", "/nodes/worker", move || admin.patch_node("worker", patch));

    assert_eq!(world.function().sweep().verdicts(), ["worker wait in-grace release"]);
    assert_eq!(world.admin.node("worker").unwrap()["spec"]["taints"][0], theirs);
}

#[test]
fn a_node_that_someone_else_deleted_first_is_done() {
    let world = world_with_dead_node();
    let admin = world.admin.clone();
    world.proxy.before_first("DELETE", "/nodes/worker", move || {
        drop(admin.must("DELETE", "/api/v1/nodes/worker", Value::Null))
    });

    let run = world.function().sweep();

    assert_eq!((&run.ok()["deleted"], &run.ok()["nodes"][0]["gone"]), (&json!(0), &json!(true)));
}

#[test]
fn every_write_carries_the_uid_and_resource_version_that_were_read() {
    let world = world_with_dead_node();
    world.add(&[NodeSpec::ready("back", &MOTO.launch()).released()]);
    let versions = ["worker", "back"].map(|name| {
        let metadata = &world.admin.node(name).unwrap()["metadata"];
        json!({"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]})
    });

    world.function().sweep().ok();

    let calls = world.proxy.take_calls();
    let body = |method| {
        serde_json::from_str::<Value>(&calls.iter().find(|call| call.is(method, "/nodes/")).unwrap().body).unwrap()
    };
    assert_eq!([body("DELETE")["preconditions"].take(), body("PATCH")["metadata"].take()], versions);
}

#[test]
fn absence_is_asked_for_again_after_a_wait() {
    let world = World::new().with_fake_ec2().with("REAPER_MAX_WAIT", "20").with("REAPER_GRACE", "4");
    world.ec2.set(&instance_id(1), "running");
    world.add(&[
        NodeSpec::ready("witness", &instance_id(1)),
        NodeSpec::dead("lagging", &instance_id(2)).not_ready_for(0),
    ]);
    let (asked_before, page) = (AtomicBool::new(false), ec2_page(&[], ""));
    world.ec2.set(&instance_id(2), "running");
    world.ec2.hook(move |_| (!asked_before.swap(true, Ordering::SeqCst)).then(|| Reply::new(200, &page)));

    assert_eq!(world.function().sweep().verdicts(), ["lagging keep instance-alive"]);
}

#[test]
fn a_failed_delete_is_not_sent_again_without_a_new_look_at_the_lease() {
    let world = world_with_dead_node();
    let (admin, failed_before) = (world.admin.clone(), AtomicBool::new(false));
    world.proxy.hook(move |request, forward| {
        if request.is("DELETE", "/nodes/worker") && !failed_before.swap(true, Ordering::SeqCst) {
            admin.renew_lease("worker", ago(0));
            return Reply::new(500, "");
        }
        forward()
    });

    assert_eq!(world.function().sweep().verdicts(), ["worker wait kubelet-alive"]);
}
