//! Which machine is behind a Node? Every command must give the same answer.

use serde_json::json;

use crate::support::*;
use crate::world::*;

const MISMATCH: &str = "ec2-node-reaper/mismatch";

/// One Ready Node shows the cluster's VPC.
fn cluster() -> World {
    let world = World::new().with_fake_ec2();
    world.add(&[NodeSpec::ready("live", &world.place(100, "running", "10.0.0.100")).at("10.0.0.100")]);
    world
}

fn launched(world: &World, id: &str, seconds_ago: i64) {
    world.ec2.describe(id, &format!("<launchTime>{}</launchTime>", ago(seconds_ago)));
}

fn stops(world: &World) -> Vec<String> {
    let calls = world.ec2.take_calls().into_iter().filter(|call| call.parameters["Action"] == "StopInstances");
    calls.flat_map(|call| call.named).collect()
}

#[test]
fn a_provider_id_that_is_cut_short_does_not_pass_for_the_id_in_the_name() {
    let (world, name) = (cluster(), "i-0a1b2c3d4e5f60718");
    world.ec2.set(name, "running");
    world.ec2.place(name, "10.0.0.1");
    for address in ["10.0.0.1", "100.101.5.6"] {
        world.add(&[NodeSpec::dead(name, "i-0a1b2c3d").at(address)]);
        assert_eq!(world.function().sweep().verdicts(), [format!("{name} keep mismatch")]);
        world.admin.must("DELETE", &format!("/api/v1/nodes/{name}"), json!({}));
    }
}

#[test]
fn an_instance_that_came_after_the_last_heartbeat_is_neither_adopted_nor_stopped() {
    let world = cluster().with("REAPER_ADOPT", "true").with("REAPER_VPC", "vpc-0a1b2c3d");
    let stranger = world.place(1, "running", "10.0.0.1");
    launched(&world, &stranger, 60);
    world.add(&[NodeSpec::ready("stock", "").k3s("10.0.0.1").lease_age(1500)]);

    assert_eq!(world.function().sweep().verdicts(), ["stock keep unmanaged"]);
    assert_contains(&world.cli(&format!("adopt stock {stranger}")).exits(3).stderr, "after its last heartbeat");

    world.admin.must("DELETE", "/api/v1/nodes/stock", json!({}));
    world.add(&[NodeSpec::dead("adopted", &stranger).at("10.0.0.1").not_ready_for(1500)]);
    assert_contains(&world.cli("release adopted --stop --yes").exits(1).stderr, "after its last heartbeat");
    assert_eq!(stops(&world), [""; 0]);
}

#[test]
fn a_stopped_instance_at_another_address_releases_nothing_unless_the_cluster_is_on_an_overlay() {
    let world = cluster().with("REAPER_STOPPED", "release");
    let stopped = world.place(1, "stopped", "10.0.0.9");
    world.ec2.explain_stop(&stopped, "Client.UserInitiatedShutdown");
    world.add(&[NodeSpec::dead("db", &stopped).at("100.101.5.6").not_ready_for(700)]);

    let run = world.function().sweep();
    assert_eq!((run.verdicts(), run.metric("NodesStranded")), (vec!["db keep instance-alive".into()], json!(1)));
    assert_contains(run.ok()["nodes"][0]["detail"].as_str().unwrap(), "does not hold its InternalIP");
    world.cli("release db --yes").exits(1);

    world.admin.patch_status("live", json!({"addresses": [{"type": "InternalIP", "address": "100.101.5.7"}]}));
    assert_eq!(world.function().sweep().verdicts(), ["db keep stopped release"]);
    world.ec2.set(&stopped, "running");
    world.cli("release db --stop --yes").exits(1);
    assert_eq!(stops(&world), [""; 0]);
}

#[test]
fn prune_leaves_out_a_node_whose_name_spells_an_address_that_is_held() {
    let world = cluster();
    let holder = world.place(6, "running", "10.0.0.6");
    let dead = |name, address| NodeSpec::dead(name, "").k3s(address);
    world.add(&[dead("ip-10-0-0-6", "100.101.5.6"), dead("ip-10-0-0-7", "100.101.5.7")]);
    assert_contains(&world.cli("prune --yes").exits(0).stdout, &holder);
    assert_eq!(world.admin.node_names(), ["ip-10-0-0-6", "live"]);
}

#[test]
fn a_newcomer_at_an_adopted_nodes_address_keeps_it_only_if_it_came_before_the_node_turned() {
    let world = cluster().with("REAPER_ADOPT", "true");
    world.ec2.set(&instance_id(9), "terminated");
    for (number, name, seconds_ago) in [(1, "after", 30), (2, "before", 70)] {
        launched(&world, &world.place(number, "running", &format!("10.0.0.{number}")), seconds_ago);
        let node = NodeSpec::dead(name, "").k3s(&format!("10.0.0.{number}")).not_ready_for(60);
        let node = node.annotation("ec2-node-reaper/instance", &format!("aws:///us-east-1a/{}", instance_id(9)));
        world.add(&[node.annotation("ec2-node-reaper/system-uuid", &format!("uuid-{name}"))]);
    }
    assert_eq!(world.function().sweep().verdicts(), ["after wait in-grace release", "before keep mismatch"]);
}

#[test]
fn an_instance_that_is_behind_another_ready_node_speaks_for_no_second_one() {
    let world = cluster();
    world.ec2.set(&instance_id(1), "terminated");
    let addresses = ["10.0.0.1", "10.0.0.100"].map(|address| json!({"type": "InternalIP", "address": address}));
    world.add(&[NodeSpec::dead("db", &instance_id(1)).not_ready_for(5).set("status.addresses", json!(addresses))]);
    assert_eq!(world.function().sweep().verdicts(), ["db wait in-grace release"]);
}

#[test]
fn a_hung_ipv6_only_node_is_stopped_by_its_name_or_by_its_instances_own_address() {
    let world = cluster();
    for (number, name) in [(1, instance_id(1)), (2, "db".into())] {
        let id = instance_id(number);
        world.ec2.set(&id, "running");
        world.ec2.describe(&id, "<vpcId>vpc-0a1b2c3d</vpcId>");
        world.add(&[NodeSpec::dead(&name, &id).at(&format!("2600:1f18::{number}"))]);
    }
    assert_contains(&world.cli("release db --stop --yes").exits(1).stderr, "does not hold its InternalIP");
    let addresses = "<ipv6AddressesSet><item><ipv6Address>2600:1f18:0::2</ipv6Address></item></ipv6AddressesSet>";
    world
        .ec2
        .describe(&instance_id(2), &format!("<networkInterfaceSet><item>{addresses}</item></networkInterfaceSet>"));

    for name in [instance_id(1), "db".into()] {
        world.cli(&format!("release {name} --stop --yes")).exits(0);
        assert_eq!(world.admin.event_reasons(&name), ["InstanceStopped", "NodeReleased"]);
    }
    assert_eq!(stops(&world), [instance_id(1), instance_id(2)]);
}

#[test]
fn a_sweep_with_the_wrong_account_is_refused_and_marks_nothing() {
    let world = World::new().with_fake_ec2();
    world.add(&[NodeSpec::ready("a", &instance_id(1)), NodeSpec::ready("b", &instance_id(2))]);
    let before = world.admin.list("/api/v1/nodes");

    assert_contains(&world.cli("sweep --yes").exits(1).stderr, "lists none of the Ready Nodes");
    assert!(!world.cli("plan").exits(0).stdout.contains("Run `ec2-node-reaper sweep"));
    assert_eq!(world.admin.list("/api/v1/nodes"), before);

    world.ec2.set(&instance_id(1), "running");
    world.cli("sweep --yes").exits(0);
    assert_eq!(world.admin.annotation("b", "mismatch").as_deref(), Some("absent"));
}

#[test]
fn a_warm_sweep_takes_a_wrong_mark_off_at_once() {
    let world = cluster();
    let mut function = world.function();
    function.sweep().ok();
    world.admin.patch_node("live", json!({"metadata": {"annotations": {MISMATCH: "absent"}}}));
    assert_eq!(function.sweep().verdicts(), ["live keep ready unmark"]);
}
