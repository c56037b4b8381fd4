//! Stock k3s, RKE2 and kubeadm Nodes.

use serde_json::json;

use crate::support::*;
use crate::world::*;

/// Returns the subnet too.
fn adopting_world() -> (World, String) {
    let (vpc, subnet) = MOTO.create_network();
    (World::new().with("REAPER_ADOPT", "true").with("REAPER_VPC", &vpc), subnet)
}

fn die(world: &World, name: &str, instance: &str) {
    MOTO.terminate(instance);
    world.admin.set_ready(name, "Unknown", ago(300));
    world.admin.renew_lease(name, ago(350));
}

#[test]
fn each_distributions_node_is_adopted_alive_and_reaped_dead() {
    let (world, subnet) = adopting_world();
    let nodes = [("k3s", "k3s://k3s", "10.0.1.1"), ("kubeadm", "", "10.0.1.2"), ("rke2", "rke2://rke2", "10.0.1.3")];
    let instances = nodes.map(|(_, _, address)| MOTO.launch_at(&subnet, address));
    world.add(
        &nodes.map(|(name, provider_id, address)| NodeSpec::ready(name, "").k3s(address).provider_id(provider_id)),
    );
    let mut function = world.function();

    assert_eq!(function.sweep().verdicts(), nodes.map(|(name, ..)| format!("{name} keep ready adopt")));

    for ((name, ..), instance) in nodes.iter().zip(&instances) {
        assert_eq!(world.admin.annotation(name, "instance"), Some(format!("aws:///us-east-1b/{instance}")));
        die(&world, name, instance);
    }
    world.admin.patch_status("rke2", json!({"volumesAttached": [{"name": "v", "devicePath": ""}]}));
    let mut without_adoption = Function::start(
        BINARY.as_ref(),
        &world.variables.clone().into_iter().filter(|(name, _)| name != "REAPER_ADOPT").collect(),
    );
    assert_eq!(without_adoption.sweep().ok()["counts"], json!({"unmanaged": 3}));
    assert_eq!(function.invoke(terminated_event(&instances[0])).verdicts(), ["k3s delete terminated delete"]);
    assert_eq!(function.sweep().verdicts(), ["kubeadm delete terminated delete", "rke2 wait releasing release"]);
}

#[test]
fn a_doubtful_address_adopts_nothing() {
    let (mut world, subnet) = adopting_world();
    let ((second_vpc, second_subnet), (_, foreign_subnet)) = (MOTO.create_network(), MOTO.create_network());
    world.set("REAPER_VPC", &format!("{}, {second_vpc}", world.variables["REAPER_VPC"]));
    for (subnet, address) in [
        (&subnet, "10.0.2.1"),
        (&second_subnet, "10.0.2.1"),
        (&foreign_subnet, "10.0.2.2"),
        (&subnet, "10.0.2.3"),
        (&subnet, "10.0.2.4"),
    ] {
        MOTO.launch_at(subnet, address);
    }
    MOTO.terminate(&MOTO.launch_at(&subnet, "10.0.2.5"));
    world.add(&[
        NodeSpec::ready("ambiguous", "").k3s("10.0.2.1"),
        NodeSpec::ready("other-vpc", "").k3s("10.0.2.2"),
        NodeSpec::dead("not-ready", "").k3s("10.0.2.3"),
        NodeSpec::ready("other-cloud", "").k3s("10.0.2.4").provider_id("hcloud://1"),
        NodeSpec::ready("not-running", "").k3s("10.0.2.5"),
    ]);

    assert_eq!(world.function().sweep().ok()["counts"], json!({"unmanaged": 5}));

    assert!(world.admin.node_names().iter().all(|name| world.admin.annotation(name, "instance").is_none()));
}

#[test]
fn a_new_machine_behind_an_adopted_node_is_safe_and_then_adopted_afresh() {
    let (mut world, subnet) = adopting_world();
    // moto never frees an address, so the new machine gets it in a second VPC.
    let (second_vpc, second_subnet) = MOTO.create_network();
    world.set("REAPER_VPC", &format!("{},{second_vpc}", world.variables["REAPER_VPC"]));
    let old = MOTO.launch_at(&subnet, "10.0.3.1");
    world.add(&[NodeSpec::ready("worker", "").k3s("10.0.3.1")]);
    let mut function = world.function();
    function.sweep().ok();
    die(&world, "worker", &old);
    let new = MOTO.launch_at(&second_subnet, "10.0.3.1");
    world.admin.patch_status("worker", json!({"nodeInfo": {"systemUUID": "new-machine"}}));

    assert_eq!(function.sweep().verdicts(), ["worker keep unmanaged"]);

    world.admin.set_ready("worker", "True", ago(0));
    world.admin.renew_lease("worker", ago(0));
    assert_eq!(function.sweep().verdicts(), ["worker keep ready adopt"]);
    assert_eq!(world.admin.annotation("worker", "instance"), Some(format!("aws:///us-east-1b/{new}")));
    assert_eq!(world.admin.annotation("worker", "system-uuid").as_deref(), Some("new-machine"));
}

#[test]
fn the_csi_annotation_or_the_name_identifies_a_node_with_no_vpc_set() {
    let (world, by_csi, by_name) =
        (World::new().with("REAPER_ADOPT", "true"), MOTO.launch_terminated(), MOTO.launch_terminated());
    let node_ids = json!({"ebs.csi.aws.com": by_csi}).to_string();
    world.add(&[
        NodeSpec::dead("worker", "").k3s("10.0.4.1").annotation("csi.volume.kubernetes.io/nodeid", &node_ids),
        NodeSpec::dead(&format!("{by_name}.ec2.internal"), "").provider_id(""),
    ]);
    assert_eq!(world.function().sweep().ok()["deleted"], 2);
}

#[test]
fn look_ups_are_batched_and_neither_adopted_nor_unmatched_nodes_cost_more() {
    let world = World::new().with_fake_ec2().with("REAPER_ADOPT", "true").with("REAPER_VPC", "vpc-0a1b2c3d");
    world.ec2.set(&instance_id(1), "running");
    let adopted =
        NodeSpec::ready("adopted", "").k3s("10.9.0.1").annotation("ec2-node-reaper/instance", &instance_id(1));
    let unmatched = (0..250).map(|n| NodeSpec::ready(&format!("on-premises-{n}"), "").k3s(&format!("192.0.2.{n}")));
    world
        .add(&unmatched.chain([adopted.annotation("ec2-node-reaper/system-uuid", "uuid-adopted")]).collect::<Vec<_>>());
    let mut function = world.function();

    function.sweep().ok();
    assert_eq!(world.ec2.take_calls().len(), 3, "two by address, and the look at Ready Nodes");
    function.sweep().ok();
    assert_eq!(world.ec2.take_calls().len(), 0);
}

#[test]
fn adopting_by_hand_asks_before_it_condemns_a_node() {
    let (world, subnet) = adopting_world();
    let (live, gone) = (MOTO.launch_at(&subnet, "10.0.5.1"), instance_id(7));
    world.add(&[
        NodeSpec::ready("live", "").k3s("10.0.5.1"),
        NodeSpec::dead("dead", "").k3s("10.0.5.2"),
        NodeSpec::dead("aws", &gone).at("10.0.5.4"),
    ]);

    assert_contains(&world.cli(&format!("adopt live {gone} --yes")).exits(2).stderr, "live is Ready, but");
    assert_contains(&world.cli(&format!("adopt aws {live}")).exits(2).stderr, "already says what it is");
    assert_contains(&world.cli(&format!("adopt dead {live}")).exits(3).stderr, "also the machine of a live Node");
    let other = MOTO.launch_at(&subnet, "10.0.5.3");
    assert_contains(&world.cli(&format!("adopt dead {other}")).exits(3).stderr, "is not an InternalIP of dead");
    assert_contains(&world.cli(&format!("adopt dead {gone}")).exits(3).stderr, "even if the id is mistyped");
    world.cli(&format!("adopt dead {gone} --yes --dry-run")).exits(0);
    assert_eq!(world.admin.annotation("dead", "instance"), None);

    assert_contains(
        &world.cli(&format!("adopt node/live {live}")).exits(0).stdout,
        &format!("node/live adopted as {live}\n"),
    );
    world.cli(&format!("adopt dead aws:///us-east-1a/{gone} --yes")).exits(0);
    assert_eq!(
        world.function().invoke(terminated_event(&gone)).verdicts(),
        ["aws delete forgotten delete", "dead delete forgotten delete"]
    );
}

#[test]
fn set_provider_id_fills_only_what_is_empty_and_only_after_a_yes() {
    let (world, subnet) = adopting_world();
    let instances = ["10.0.6.1", "10.0.6.2"].map(|address| MOTO.launch_at(&subnet, address));
    world.add(&[
        NodeSpec::ready("kubeadm", "").k3s("10.0.6.1").provider_id(""),
        NodeSpec::ready("k3s", "").k3s("10.0.6.2").label("node.kubernetes.io/instance-type", "k3s"),
    ]);
    let state = |name| {
        let node = world.admin.node(name).unwrap();
        (node["spec"]["providerID"].clone(), node["metadata"]["labels"].clone())
    };
    let labels = |kind| json!({"topology.kubernetes.io/zone": "us-east-1b", "topology.kubernetes.io/region": "us-east-1", "node.kubernetes.io/instance-type": kind});

    world.cli("adopt --set-provider-id").exits(3);
    let as_reaper = Ran::of(&mut cli(&world.scratch, &world.variables, "adopt --set-provider-id --yes"), "").exits(1);
    assert_contains(&as_reaper.stderr, "Use an admin's context");
    assert_eq!(state("kubeadm"), (json!(null), json!(null)));

    Ran::of(&mut world.command("adopt --set-provider-id"), "y\n").exits(0);
    assert_eq!(state("kubeadm"), (json!(format!("aws:///us-east-1b/{}", instances[0])), labels("m5.large")));
    assert_eq!(state("k3s"), (json!("k3s://k3s"), labels("k3s")));
}
