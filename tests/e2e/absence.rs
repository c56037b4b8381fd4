//! EC2 lists neither a forgotten instance nor another account's. The Node's address tells them apart.

use serde_json::json;

use crate::support::*;
use crate::world::*;

const OTHER_ACCOUNT: &str = "210987654321";

/// With one Ready Node, whose instance shows the cluster's VPC.
fn world() -> World {
    let world = World::new().with_fake_ec2();
    world.add(&[NodeSpec::ready("live", &world.place(100, "running", "10.0.0.100")).at("10.0.0.100")]);
    world
}

fn silent_for_hours(name: &str, number: usize, address: &str) -> NodeSpec {
    NodeSpec::dead(name, &instance_id(number)).not_ready_for(20_000).at(address)
}

#[test]
fn another_accounts_node_that_was_never_seen_ready_is_kept_with_the_command_that_removes_it() {
    let world = world();
    world.ec2.hook(|call| {
        (call.action() == "DescribeNetworkInterfaces").then(|| interfaces(&[("10.0.0.2", OTHER_ACCOUNT)]))
    });
    world.add(&[
        silent_for_hours("outside", 1, "172.20.0.1"),
        silent_for_hours("theirs", 2, "10.0.0.2"),
        NodeSpec::dead("ours", &instance_id(3)).at("10.0.0.3"),
        silent_for_hours("stock", 4, "").k3s("10.0.0.2"),
    ]);

    let run = world.with("REAPER_FORGOTTEN_LIMIT", "1");
    let verdicts = run.function().sweep().verdicts();

    let kept = ["outside keep mismatch", "stock keep unmanaged", "theirs keep mismatch"];
    assert_eq!(verdicts, [&["ours delete forgotten delete"][..], &kept].concat());
    assert_contains(&run.cli("explain theirs").exits(0).stdout, "`kubectl delete node theirs`");
    assert_contains(&run.cli("prune --yes").exits(0).stdout, "held by another account's network interface");
    assert_eq!(run.admin.node_names(), ["live", "outside", "stock", "theirs"]);
}

#[test]
fn motos_subnets_tell_a_forgotten_node_from_one_outside_them() {
    let world = World::new();
    world.add(&[
        NodeSpec::ready("live", &MOTO.launch()),
        NodeSpec::forgotten("ours", 1),
        silent_for_hours("outside", 2, "100.64.0.2"),
    ]);
    assert_eq!(world.function().sweep().verdicts(), ["ours delete forgotten delete", "outside keep mismatch"]);
}

#[test]
fn a_warm_process_marks_another_accounts_node_that_joins_between_two_looks() {
    let world = world();
    let mut function = world.function();
    function.sweep().ok();
    world.add(&[NodeSpec::ready("theirs", &instance_id(1)).age(1200).at("10.0.0.1")]);
    assert_eq!(function.sweep().verdicts(), ["theirs keep mismatch mark"]);
}

#[test]
fn where_the_address_proves_nothing_an_absent_node_waits_for_the_hour() {
    let world = world();
    world.add(&[NodeSpec::dead("no-address", &instance_id(1)).not_ready_for(190)]);
    assert_eq!(world.function().sweep().verdicts(), ["no-address wait unproven"]);

    world.admin.must("DELETE", "/api/v1/nodes/no-address", json!({}));
    world.add(&[NodeSpec::dead("recent", &instance_id(2)).at("10.0.0.2")]);
    world.ec2.hook(|call| (call.action() == "DescribeSubnets").then(|| subnets(call, OTHER_ACCOUNT)));
    assert_eq!(world.function().sweep().verdicts(), ["recent wait unproven"]);

    world.ec2.hook(|call| (call.action() == "DescribeSubnets").then(|| Reply::new(200, "<html>")));
    world.function().sweep().failed_with("Ec2BadReply");

    world.ec2.hook(|call| (call.action() != "DescribeInstances").then(|| ec2_error(403, "UnauthorizedOperation")));
    world.add(&[silent_for_hours("old", 3, "10.0.0.3")]);
    assert_eq!(world.function().sweep().verdicts(), ["old delete forgotten delete", "recent wait unproven"]);
    let checks = world.cli("doctor -o json").exits(0).json()["checks"].clone();
    let warned = checks.as_array().unwrap().iter().filter(|check| check["status"] == "warn");
    let warned: Vec<_> = warned.filter_map(|check| check["name"].as_str()?.strip_prefix("ec2: ")).collect();
    assert_eq!(warned, ["DescribeSubnets", "DescribeNetworkInterfaces"]);
}

#[test]
fn two_waves_of_absent_nodes_count_together() {
    let world = world().with("REAPER_MAX_WAIT", "10s");
    let wave = |number: usize| {
        let node = NodeSpec::dead(&format!("n{number}"), &instance_id(number)).at(&format!("10.0.0.{number}"));
        node.not_ready_for(if number <= 8 { 121 } else { 116 })
    };
    world.add(&(1..=16).map(wave).collect::<Vec<_>>());
    assert_eq!(world.function().sweep().ok()["counts"]["over-limit"], 16);
}

#[test]
fn a_sweep_with_the_wrong_profile_is_refused_if_the_only_ready_node_is_skipped() {
    let world = World::new().with_fake_ec2();
    world.add(&[
        NodeSpec::ready("server", &instance_id(1)).at("10.0.0.1").label("ec2-node-reaper/skip", "true"),
        silent_for_hours("worker", 2, "10.0.0.2"),
    ]);
    assert_contains(&world.cli("sweep --yes").exits(1).stderr, "probably for another account");
    assert_eq!(world.function().sweep().verdicts(), ["worker keep ec2-blind"]);
}

#[test]
fn prune_leaves_out_the_only_node_that_is_not_on_ec2() {
    let world = world();
    let taint = json!([{"key": "virtual-kubelet.io/provider", "value": "any", "effect": "NoSchedule"}]);
    world.add(&[
        silent_for_hours("agent", 1, "").k3s("192.168.7.20"),
        silent_for_hours("virtual", 2, "10.0.0.2").provider_id("").set("spec.taints", taint),
        silent_for_hours("dead", 3, "").k3s("10.0.0.3"),
    ]);
    world.ec2.hook(|call| (call.action() != "DescribeInstances").then(|| ec2_error(403, "UnauthorizedOperation")));
    assert_contains(
        &world.cli("prune").exits(3).stderr,
        "The machine of agent may be outside this account, or not on EC2",
    );

    world.ec2.hook(|_| None);
    world.cli("prune --yes").exits(0);
    assert_eq!(world.admin.node_names(), ["agent", "live", "virtual"]);
}

#[test]
fn a_silent_node_keeps_its_absent_mark_whoever_sweeps() {
    let world = world();
    let marked = |name, instance: &str| NodeSpec::dead(name, instance).annotation("ec2-node-reaper/mismatch", "absent");
    world.add(&[
        marked("hung", &world.place(1, "running", "10.0.0.1")),
        marked("dead", &world.place(2, "terminated", "10.0.0.2")),
    ]);
    assert_eq!(world.function().sweep().verdicts(), ["dead delete terminated delete", "hung keep instance-alive"]);
    assert_eq!(world.admin.annotation("hung", "mismatch").as_deref(), Some("absent"));
}

#[test]
fn an_absent_typhoon_controller_counts_as_a_server() {
    let world = world();
    world.add(&[NodeSpec::dead("server", &instance_id(1))
        .at("10.0.0.1")
        .label("node.kubernetes.io/controller", "true")]);
    assert_eq!(world.function().sweep().verdicts(), ["server wait unproven"]);
}

#[test]
fn a_zone_label_that_names_no_region_is_no_clue() {
    let world = world();
    world.ec2.hook(|call| call.is_for("on-prem-1").then(|| ec2_error(401, "AuthFailure")));
    let edge = NodeSpec::ready("edge", "").k3s("192.168.7.20").label("topology.kubernetes.io/zone", "on-prem-1");
    let zoneless = silent_for_hours("zoneless", 1, "10.0.0.1").provider_id(&format!("aws:////{}", instance_id(1)));
    world.add(&[edge.label("ec2-node-reaper/skip", "true"), zoneless]);
    assert_eq!(world.function().sweep().ok()["deleted"], 1);
}
