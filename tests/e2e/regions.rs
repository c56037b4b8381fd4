//! We run in us-east-1, and part of the cluster runs in eu-west-1.

use serde_json::json;

use crate::support::*;
use crate::world::*;

fn zoneless(name: &str, instance: &str) -> NodeSpec {
    NodeSpec::dead(name, "").provider_id(&format!("aws:////{instance}")).not_ready_for(7200)
}

fn live_in_europe() -> NodeSpec {
    NodeSpec::ready("live", "").provider_id(&format!("aws:///eu-west-1a/{}", MOTO.in_region("eu-west-1").launch()))
}

#[test]
fn any_one_clue_leads_to_the_instances_region() {
    let (world, europe) = (World::new().with("REAPER_ADOPT", "true"), MOTO.in_region("eu-west-1"));
    let id = europe.launch();
    let host = json!([{"type": "InternalDNS", "address": "ip-10-0-0-1.eu-west-1.compute.internal"}]);
    let nodes = [
        zoneless("n", &id).label("topology.kubernetes.io/zone", "eu-west-1a"),
        zoneless("n", &id).label("topology.ebs.csi.aws.com/zone", "eu-west-1a"),
        zoneless("n", &id).set("status.addresses", host),
        zoneless(&format!("{id}.eu-west-1.compute.internal"), "").provider_id(""),
    ];
    for expected in ["keep instance-alive", "delete terminated delete"] {
        for node in &nodes {
            world.clear();
            world.add(std::slice::from_ref(node));
            assert_eq!(world.function().sweep().verdicts(), [format!("{} {expected}", node.name)], "{}", node.json);
        }
        europe.terminate(&id);
    }
}

#[test]
fn with_no_clue_absent_means_absent_from_every_region_of_the_cluster() {
    let (world, europe) = (World::new(), MOTO.in_region("eu-west-1"));
    world.add(&[zoneless("forgotten", &instance_id(1))]);
    assert_eq!(world.function().sweep().verdicts(), ["forgotten delete forgotten delete"]);

    world.add(&[
        live_in_europe(),
        zoneless("forgotten", &instance_id(1)),
        zoneless("partitioned", &europe.launch()),
        NodeSpec::ready("healthy", "").provider_id(&europe.launch()),
    ]);
    let run = world.function().sweep();
    assert_eq!(run.verdicts(), ["forgotten delete forgotten delete", "partitioned keep instance-alive"]);
    assert_eq!(world.admin.annotation("healthy", "mismatch"), None);
}

#[test]
fn a_denied_region_keeps_only_the_nodes_that_could_be_in_it() {
    let world = World::new().with_fake_ec2();
    world.ec2.hook(|call| call.is_for("eu-west-1").then(|| ec2_error(403, "UnauthorizedOperation")));
    world.add(&[
        NodeSpec::ready("live", &world.place(1, "running", "10.0.0.1")).at("10.0.0.1"),
        NodeSpec::dead("at-home", &instance_id(2)).at("10.0.0.2"),
        NodeSpec::dead("denied", "").provider_id(&format!("aws:///eu-west-1a/{}", instance_id(3))),
        zoneless("guessed", &instance_id(4)),
    ]);

    let run = world.function().sweep();

    assert_contains(run.failed_with("Ec2Denied"), "eu-west-1");
    assert_eq!(
        run.verdicts(),
        ["at-home delete forgotten delete", "denied keep ec2-unknown", "guessed keep ec2-unknown"]
    );
}
