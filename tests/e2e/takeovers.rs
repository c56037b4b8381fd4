//! The Node `n` names a terminated instance, and an old one that is running holds its address.

use serde_json::json;

use crate::support::*;
use crate::world::*;

const ADDRESS: &str = "10.0.0.1";
const SKIP: &str = "ec2-node-reaper/skip";
const KEPT: &str = "n keep mismatch";

impl World {
    fn place_abroad(&self, number: usize, address: &str) -> String {
        self.ec2.set(&instance_id(number), "running");
        self.ec2.place_in(&instance_id(number), address, "vpc-0bbbbbbb");
        instance_id(number)
    }

    fn n(&self) -> NodeSpec {
        self.ec2.set(&instance_id(1), "terminated");
        NodeSpec::dead("n", &instance_id(1)).at(ADDRESS)
    }

    fn home(&self) -> NodeSpec {
        NodeSpec::ready("home", &self.place(100, "running", "10.0.0.100")).at("10.0.0.100")
    }

    /// That of one Node, with `nodes` as the whole cluster.
    fn verdict_among(&self, name: &str, nodes: &[NodeSpec]) -> String {
        self.clear();
        self.add(nodes);
        self.function().sweep().verdicts().into_iter().find(|verdict| verdict.starts_with(&format!("{name} "))).unwrap()
    }
}

#[test]
fn a_holder_counts_in_a_second_vpc_where_any_ready_node_has_its_instance() {
    let mut world = World::new().with_fake_ec2();
    world.place_abroad(2, ADDRESS);
    let abroad = NodeSpec::ready("abroad", &world.place_abroad(3, "10.0.0.3")).at("10.0.0.3");
    for neighbour in [abroad.clone().label(SKIP, "true"), abroad.clone().k3s("10.0.0.3")] {
        assert_eq!(world.verdict_among("n", &[world.n(), world.home(), neighbour]), KEPT);
    }
    world.set("REAPER_VPC", "vpc-0a1b2c3d");
    assert_eq!(world.verdict_among("n", &[world.n(), world.home(), abroad]), KEPT);
    assert_contains(&world.cli("doctor").exits(0).stdout, "Ready Nodes also run in vpc-0bbbbbbb");
    assert_eq!(world.verdict_among("n", &[world.n(), world.home()]), "n delete terminated delete");
}

#[test]
fn another_node_vouches_for_the_holder_only_while_it_heartbeats() {
    let world = World::new().with_fake_ec2().with("REAPER_ADOPT", "true").with("REAPER_VPC", "vpc-0a1b2c3d");
    let other = NodeSpec::ready("other", &world.place(2, "running", ADDRESS)).at(ADDRESS);
    for unconvincing in [other.clone().k3s(ADDRESS).lease_age(900), other.clone().k3s(ADDRESS).label(SKIP, "true")] {
        assert_eq!(world.verdict_among("n", &[world.n(), unconvincing]), KEPT);
    }
    assert_eq!(world.verdict_among("n", &[world.n(), other.condition("False", 20)]), "n delete terminated delete");
}

#[test]
fn a_name_that_is_the_dead_instances_id_does_not_turn_the_witness_off() {
    let (world, name) = (World::new().with_fake_ec2(), instance_id(1));
    world.place(2, "running", ADDRESS);
    world.ec2.set(&name, "terminated");
    let node = [NodeSpec::dead(&name, &name).at(ADDRESS)];
    assert_eq!(world.verdict_among(&name, &node), format!("{name} keep mismatch"));
}

#[test]
fn a_heartbeat_long_after_the_termination_marks_a_node_on_an_overlay() {
    let world = World::new().with_fake_ec2();
    let nodes = [world.n().at("100.64.0.1"), world.home().at("100.64.0.100")];
    let requested = ago(350 + 16 * 60).strftime("%F %T");
    world.ec2.describe(&instance_id(1), &format!("<reason>User initiated ({requested} GMT)</reason>"));
    assert_eq!(world.verdict_among("n", &nodes), "n keep mismatch mark");
    assert_eq!(world.admin.annotation("n", "mismatch").as_deref(), Some("terminated"));
}

#[test]
fn with_no_lease_a_status_that_was_just_posted_keeps_the_node() {
    let world = World::new().with_fake_ec2();
    let ready =
        json!({"type": "Ready", "status": "False", "lastTransitionTime": ago(900), "lastHeartbeatTime": ago(0)});
    world.add(&[world.n().set("status.conditions", json!([ready]))]);
    world.admin.must("DELETE", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n", json!({}));
    assert_eq!(world.function().sweep().verdicts(), ["n wait kubelet-alive"]);
}

#[test]
fn every_value_of_skip_but_false_spares_a_node() {
    let world = World::new().with_fake_ec2();
    for value in ["yes", "1", ""] {
        assert_eq!(world.verdict_among("n", &[world.n().label(SKIP, value)]), "n keep excluded");
    }
    assert_eq!(world.verdict_among("n", &[world.n().annotation(SKIP, "False")]), "n delete terminated delete");
}

#[test]
fn a_renamed_host_is_not_stopped_for_its_old_node_and_is_stopped_once_for_both() {
    let world = World::new().with_fake_ec2().with("REAPER_VPC", "vpc-0a1b2c3d");
    let instance = world.place(1, "running", ADDRESS);
    world.add(&[
        NodeSpec::dead("old", &instance).not_ready_for(900).at(ADDRESS),
        NodeSpec::ready("new", &instance).at(ADDRESS),
    ]);
    let stops = || world.ec2.take_calls().iter().filter(|call| call.action() == "StopInstances").count();

    let plan = world.cli("plan").exits(0).stdout;
    assert!(plan.contains("`kubectl delete node old`") && !plan.contains("--stop"), "{plan}");
    assert_contains(&world.cli("release old --stop --yes").exits(1).stderr, "`kubectl delete node old`");
    assert_eq!(stops(), 0);

    world.admin.set_ready("new", "Unknown", ago(100));
    world.admin.renew_lease("new", ago(150));
    assert_eq!(world.cli("release old new --stop --yes -o json").exits(0).json()["released"], 2);
    assert_eq!(stops(), 1);
}
