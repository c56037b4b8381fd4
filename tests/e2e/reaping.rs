//! Events and sweeps when nothing goes wrong.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::*;
use crate::world::*;

#[test]
fn an_event_deletes_its_node_and_leaves_a_report_a_log_line_and_an_event() {
    let (world, instance) = (World::new(), MOTO.launch_terminated());
    world.add(&[NodeSpec::dead("dead", &instance), NodeSpec::dead("not-named", &MOTO.launch_terminated())]);
    let uid = world.admin.node("dead").unwrap()["metadata"]["uid"].clone();
    let mut function = world.function();

    let run = function.invoke(terminated_event(&instance));

    assert_eq!(world.admin.node_names(), ["not-named"]);
    assert_eq!(*run.ok(), run.report());
    assert_eq!(run.ok()["counts"], json!({"terminated": 1}));
    assert_eq!(run.verdicts(), ["dead delete terminated delete"]);
    let line = run.lines().into_iter().find(|line| line["action"] == "delete").unwrap();
    for entry in [&run.ok()["nodes"][0], &line] {
        assert_eq!(
            [&entry["uid"], &entry["instance"], &entry["evidence"]],
            [&uid, &json!(instance), &json!("terminated")]
        );
    }
    assert_eq!(world.admin.event_reasons("dead"), ["NodeDeleted"]);
    assert_eq!(world.admin.events("dead")[0]["involvedObject"]["uid"], uid);
    assert_eq!(function.invoke(terminated_event(&instance)).ok()["nodes"], json!([]), "a duplicate is a quiet success");
}

#[test]
fn an_event_is_no_evidence_and_other_payloads_change_nothing() {
    let (world, running, terminated) = (World::new(), MOTO.launch(), MOTO.launch_terminated());
    world.add(&[NodeSpec::dead("partitioned", &running), NodeSpec::dead("dead", &terminated)]);
    let mut function = world.function();
    let mut stopped = terminated_event(&terminated);
    stopped["detail"]["state"] = "stopped".into();

    assert_eq!(function.invoke(terminated_event(&running)).verdicts(), ["partitioned keep instance-alive"]);
    assert_eq!(function.invoke(stopped).ok()["counts"], json!({}));
    assert_eq!(function.invoke(terminated_event(&instance_id(1))).ok()["counts"], json!({}));
    assert_contains(
        function.invoke(json!({"key1": "value1"})).failed_with("InvalidPayload"),
        "Send an EC2 Instance State-change",
    );
    assert_contains(
        function.invoke(format!("\"{}\"", "x".repeat(3 << 20))).failed_with("InvalidPayload"),
        "larger than 2 MiB",
    );
    assert_eq!(world.admin.node_names(), ["dead", "partitioned"]);
}

#[test]
fn a_sweep_gives_each_node_its_row_of_the_table() {
    let (world, terminated, stopped) =
        (World::new().with("REAPER_SELECTOR", "pool!=other"), MOTO.launch_terminated(), MOTO.launch());
    MOTO.query("ec2", &[("Action", "StopInstances"), ("InstanceId.1", &stopped)]);
    let dead = |name| NodeSpec::dead(name, &terminated);
    world.add(&[
        dead("a-outside").label("pool", "other"),
        dead("b-skipped").annotation("ec2-node-reaper/skip", "true"),
        dead("c-k3s").k3s("10.0.0.1"),
        dead("d-finalizing")
            .set("metadata.finalizers", json!(["example.com/hold"]))
            .set("metadata.deletionTimestamp", json!(ago(5))),
        dead("e-marked").annotation("ec2-node-reaper/mismatch", "terminated"),
        NodeSpec::ready("f-ready", &MOTO.launch()),
        NodeSpec::dead("g-stopped", &stopped),
        dead("h-heartbeating").lease_age(0),
        dead("i-in-grace").not_ready_for(10),
        dead("j-terminated"),
        dead("k-volumes").volume("ebs.csi.aws.com"),
        dead("l-ceph").volume("rook-ceph.rbd.csi.ceph.com"),
        NodeSpec::dead("m-new", &instance_id(1)).age(400),
        NodeSpec::forgotten("n-forgotten", 2),
    ]);

    let run = world.function().invoke(include_str!("../../events/scheduler.json"));

    assert_eq!(
        run.verdicts(),
        [
            "a-outside keep excluded",
            "b-skipped keep excluded",
            "c-k3s keep unmanaged",
            "d-finalizing keep finalizing release",
            "e-marked keep mismatch",
            "g-stopped keep instance-alive",
            "h-heartbeating wait kubelet-alive",
            "i-in-grace wait in-grace release",
            "j-terminated delete terminated delete",
            "k-volumes wait releasing release",
            "l-ceph delete terminated delete",
            "m-new wait unproven",
            "n-forgotten delete forgotten delete",
        ]
    );
    assert_eq!(run.ok()["counts"]["ready"], 1);
    let initials = |names: Vec<String>| names.iter().map(|name| &name[..1]).collect::<String>();
    assert_eq!(initials(world.admin.node_names()), "abcdefghikm");
    let tainted = world.admin.node_names().into_iter().filter(|name| world.admin.out_of_service_taint(name).is_some());
    assert_eq!(initials(tainted.collect()), "dik");
}

#[test]
fn an_early_event_waits_releases_and_deletes_in_one_invocation() {
    let world = World::new().through_proxy().with_fake_ec2().with("REAPER_MAX_WAIT", "").with("REAPER_GRACE", "4");
    let theirs = json!({"key": "dedicated", "value": "db", "effect": "NoExecute", "timeAdded": ago(99)});
    world.ec2.set(&instance_id(1), "terminated");
    world.add(&[NodeSpec::ready("db", &instance_id(1))
        .lease_age(40)
        .volume("ebs.csi.aws.com")
        .set("spec.taints", json!([theirs]))]);
    let mut function = world.function();

    let (run, not_ready_at) = std::thread::scope(|scope| {
        let run = scope.spawn(move || function.invoke(terminated_event(&instance_id(1))));
        wait_for("the function to ask EC2", 30, || world.ec2.take_calls().pop());
        let not_ready_at = ago(0);
        world.admin.set_ready("db", "Unknown", not_ready_at);
        let taint = wait_for("the release", 30, || world.admin.out_of_service_taint("db"));
        assert!(taint["timeAdded"].as_str().unwrap().parse::<Timestamp>().unwrap() >= not_ready_at);
        assert_eq!(world.admin.node("db").unwrap()["spec"]["taints"], json!([theirs, taint]));
        world.admin.patch_status("db", json!({"volumesAttached": null}));
        (run.join().unwrap(), not_ready_at)
    });

    assert_eq!(run.verdicts(), ["db delete terminated release delete"]);
    assert_eq!(world.admin.event_reasons("db"), ["NodeReleased", "NodeDeleted"]);
    let deleted = run.lines().into_iter().find(|line| line["action"] == "delete").unwrap();
    assert!(
        deleted["timestamp"].as_str().unwrap().parse::<Timestamp>().unwrap()
            >= not_ready_at + SignedDuration::from_secs(4)
    );
    assert_eq!(world.ec2.take_calls().len(), 0, "while it waits, it asks only Kubernetes");
    assert_eq!(world.proxy.take_calls().iter().filter(|call| call.is("GET", "/nodes?")).count(), 1);
}

#[test]
fn a_delete_is_held_until_the_volumes_have_detached() {
    let world = World::new();
    world.add(&[NodeSpec::dead("db", &MOTO.launch_terminated()).volume("ebs.csi.aws.com")]);
    let mut function = world.function();
    assert_eq!(function.sweep().verdicts(), ["db wait releasing release"]);
    assert_eq!(function.sweep().verdicts(), ["db wait releasing"]);
    world.admin.patch_status("db", json!({"volumesAttached": null}));
    assert_eq!(function.sweep().verdicts(), ["db delete terminated delete"]);
}

#[test]
fn an_event_for_a_forgotten_instance_looks_at_the_whole_cluster() {
    let world = World::new().with("REAPER_FORGOTTEN_LIMIT", "1");
    let event = || world.function().invoke(terminated_event(&instance_id(1)));
    world.add(&[NodeSpec::forgotten("forgotten", 1)]);
    assert_eq!(event().verdicts(), ["forgotten wait unproven"]);

    world.add(&[NodeSpec::ready("witness", &MOTO.launch()), NodeSpec::ready("other", &instance_id(2))]);
    assert_eq!(event().verdicts(), ["forgotten keep ec2-blind"]);

    world.add(&[NodeSpec::forgotten("other", 2)]);
    let over_limit = event();
    assert_eq!(over_limit.verdicts(), ["forgotten keep over-limit"]);
    assert_contains(over_limit.ok()["nodes"][0]["detail"].as_str().unwrap(), "REAPER_FORGOTTEN_LIMIT=2");

    world.admin.must("DELETE", "/api/v1/nodes/other", json!({}));
    assert_eq!(event().verdicts(), ["forgotten delete forgotten delete"]);
}

#[test]
fn each_node_is_looked_up_in_its_own_region() {
    let (world, terminated_at_home) = (World::new().with("AWS_REGION", "eu-west-1"), MOTO.launch_terminated());
    let node = |name, prefix: &str| NodeSpec::dead(name, "").provider_id(&format!("{prefix}{terminated_at_home}"));
    world.add(&[
        node("by-label", "aws:////").label("topology.kubernetes.io/region", "us-east-1"),
        node("by-zone", "aws://us-east-1-bos-1a/"),
        node("guessed", ""),
    ]);
    let expected =
        ["by-label delete terminated delete", "by-zone delete terminated delete", "guessed delete terminated delete"];
    assert_eq!(world.function().sweep().verdicts(), expected);
}

#[test]
fn deleting_a_control_plane_node_warns_of_its_etcd_member_and_leaves_finalizers() {
    let world = World::new();
    let server = NodeSpec::dead("server", &MOTO.launch_terminated()).label("node-role.kubernetes.io/control-plane", "");
    world.add(&[server.set("metadata.finalizers", json!(["example.com/hold"]))]);
    let mut function = world.function();

    let run = function.sweep();

    for text in [&run.ok()["nodes"][0]["detail"], &world.admin.events("server")[0]["message"]] {
        assert_contains(text.as_str().unwrap(), "on kubeadm its etcd member remains");
    }
    let again = function.sweep();
    assert_eq!(again.verdicts(), ["server keep finalizing release"]);
    assert_contains(again.ok()["nodes"][0]["detail"].as_str().unwrap(), "example.com/hold");
}

#[test]
fn a_dry_run_plans_the_same_changes_and_writes_nothing() {
    let (world, terminated) = (World::new().through_proxy().with("REAPER_DRY_RUN", "True"), MOTO.launch_terminated());
    world.add(&[
        NodeSpec::dead("a", &terminated),
        NodeSpec::dead("b", &terminated).not_ready_for(5),
        NodeSpec::ready("c", &MOTO.launch()).released(),
    ]);

    let run = world.function().sweep();

    let planned: Vec<_> = run.ok()["nodes"].as_array().unwrap().iter().map(|node| node["planned"].clone()).collect();
    assert_eq!(planned, ["delete", "release", "restore"]);
    assert!(
        world.proxy.take_calls().iter().all(|call| call.method == "GET" || call.is("POST", "selfsubjectaccessreviews"))
    );
}

#[test]
fn a_mistyped_setting_stops_every_run() {
    let world = World::new().with("REAPER_DRYRUN", "true");
    world.add(&[NodeSpec::dead("dead", &MOTO.launch_terminated())]);
    assert_contains(world.function().sweep().failed_with("InvalidSettings"), "REAPER_DRYRUN is not a setting");
    assert_eq!(world.admin.node_names(), ["dead"]);
}

#[test]
fn our_taint_comes_off_live_nodes_even_outside_the_selector_and_with_ec2_down() {
    let world = World::new().with_fake_ec2().with("REAPER_SELECTOR", "managed").with("REAPER_RELEASE", "off");
    world.ec2.hook(|_| Some(ec2_error(403, "UnauthorizedOperation")));
    world.add(&[
        NodeSpec::ready("back", &instance_id(1)).label("managed", "").released(),
        NodeSpec::dead("outside", &instance_id(2)).lease_age(0).released(),
        NodeSpec::dead("silent", &instance_id(3)).released(),
    ]);
    let run = world.function().sweep();
    assert_eq!(run.verdicts(), ["back keep ready restore", "outside keep excluded restore", "silent keep excluded"]);
    assert_eq!(
        ["back", "outside", "silent"].map(|name| world.admin.out_of_service_taint(name).is_some()),
        [false, false, true]
    );
}

#[test]
fn live_machines_that_ec2_disowns_are_marked_and_then_survive_a_partition() {
    let world = World::new().with_fake_ec2().with("REAPER_MAX_WAIT", "");
    world.ec2.set(&instance_id(1), "terminated");
    world.ec2.set(&instance_id(2), "terminated");
    world.add(&[
        NodeSpec::ready("address-reused", &instance_id(1)),
        NodeSpec::ready("just-died", &instance_id(2)),
        NodeSpec::ready("just-joined", &instance_id(3)).age(60),
        NodeSpec::ready("other-account", &instance_id(4)),
    ]);
    let kubelets =
        Kubelets::start(&world.admin, &["address-reused", "just-joined", "other-account"], Duration::from_secs(1));
    let marks = || {
        world
            .admin
            .node_names()
            .iter()
            .map(|name| world.admin.annotation(name, "mismatch").unwrap_or_default())
            .collect::<Vec<_>>()
    };

    world.function().sweep().ok();
    assert_eq!(marks(), ["terminated", "", "", "absent"]);

    drop(kubelets);
    for name in ["address-reused", "other-account"] {
        world.admin.set_ready(name, "Unknown", ago(7200));
        world.admin.renew_lease(name, ago(7250));
    }
    world.ec2.set(&instance_id(2), "stopped");
    world.ec2.set(&instance_id(3), "running");
    assert_eq!(world.function().sweep().verdicts(), ["address-reused keep mismatch", "other-account keep mismatch"]);

    world.ec2.set(&instance_id(4), "running");
    assert_eq!(
        world.function().sweep().verdicts(),
        ["address-reused keep mismatch", "other-account keep instance-alive"]
    );
}

#[test]
fn the_selector_takes_the_nodes_that_the_api_server_would() {
    let mut world = World::new().with("REAPER_DRY_RUN", "true");
    let node = |name| NodeSpec::dead(name, "").provider_id("");
    world.add(&[
        node("a"),
        node("b").label("x", ""),
        node("c").label("x", "1"),
        node("d").label("x", "7").label("k.io/in", "in"),
    ]);
    for selector in
        ["x", "!x", "x=", "x!=", "x==1", "x in ()", "x in (1,)", "x notin (1, 7)", "x>1", "x<7", "x , k.io/in in(in)"]
    {
        world.set("REAPER_SELECTOR", selector);
        let ours: Vec<_> = world
            .function()
            .sweep()
            .verdicts()
            .into_iter()
            .filter_map(|line| line.strip_suffix(" keep unmanaged").map(|name| format!("node/{name}\n")))
            .collect();
        assert_eq!(ours.concat(), world.kubectl(&["get", "nodes", "-o", "name", "-l", selector]), "{selector}");
    }
}

#[test]
fn a_date_at_the_end_of_time_spoils_nothing() {
    let (world, terminated, never) = (World::new(), MOTO.launch_terminated(), "9999-12-31T23:59:59Z");
    let theirs = json!({"key": "theirs", "effect": "NoExecute", "timeAdded": never});
    let odd = NodeSpec::dead("odd", &terminated).set("spec.taints", json!([theirs]));
    let odd =
        odd.set("status.conditions", json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": never}]));
    world.add(&[odd, NodeSpec::dead("plain", &terminated)]);
    assert_eq!(world.function().sweep().verdicts(), ["odd wait in-grace release", "plain delete terminated delete"]);
    assert_eq!(world.admin.node("odd").unwrap()["spec"]["taints"][0], theirs);
}
