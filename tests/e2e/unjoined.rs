//! Instances with the cluster's tag that are behind no Node.

use serde_json::json;

use crate::support::*;
use crate::world::*;

fn tag(instance: &str, key: &str, value: &str) {
    MOTO.query(
        "ec2",
        &[("Action", "CreateTags"), ("ResourceId.1", instance), ("Tag.1.Key", key), ("Tag.1.Value", value)],
    );
}

#[test]
fn a_tagged_instance_behind_no_node_is_reported_and_rechecked_and_never_touched() {
    let (mut world, (_, ours), (_, unrelated)) = (World::new(), MOTO.create_network(), MOTO.create_network());
    let mut moto = world.admin.clone();
    moto.url = MOTO.url.clone();
    let ec2 = Proxy::start(&moto);
    world.set("AWS_ENDPOINT_URL_EC2", &ec2.server.url());
    let [joined, skipped, stock, stray, late, spared, young, foreign] = [1, 2, 3, 4, 5, 6, 7, 8].map(|number| {
        let instance = MOTO.launch_at(if number == 8 { &unrelated } else { &ours }, &format!("10.0.66.{number}"));
        tag(&instance, "Cluster", "prod");
        instance
    });
    tag(&MOTO.launch_at(&ours, "10.0.66.9"), "Cluster", "prod-2");
    tag(&spared, "ec2-node-reaper/skip", "true");
    tag(&stray, "aws:autoscaling:groupName", "workers");
    // moto cannot launch in the past.
    ec2.hook(move |_, forward| {
        let Reply::Whole { status, body, .. } = forward() else { unreachable!() };
        let aged = |item: &str| match item.split_once("<launchTime>").filter(|_| !item.starts_with(&young)) {
            Some((head, rest)) => format!("{head}<launchTime>{}{}", ago(1000), &rest[rest.find('<').unwrap()..]),
            None => item.into(),
        };
        Reply::new(status, body.split("<instanceId>").map(aged).collect::<Vec<_>>().join("<instanceId>"))
    });
    world.add(&[
        NodeSpec::ready("joined", &joined),
        NodeSpec::ready("skipped", &skipped).label("ec2-node-reaper/skip", "true"),
        NodeSpec::ready("stock", "").k3s("10.0.66.3"),
    ]);
    assert_eq!(world.function().sweep().metric("InstancesUnjoined"), 0);
    world.set("REAPER_CLUSTER_TAG", "Cluster=prod");

    let plan = world.cli("plan").exits(0).stdout;
    assert!(
        [&stray, &late, "workers"].iter().all(|it| plan.contains(it))
            && !plan.contains(&stock)
            && !plan.contains(&foreign),
        "{plan}"
    );
    let mut function = world.function();
    let mut sweep = || {
        ec2.take_calls();
        let (run, calls) = (function.sweep(), ec2.take_calls());
        assert!(calls.iter().all(|call| call.body.contains("Action=DescribeInstances")));
        assert_eq!(run.metric("InstancesUnjoined"), run.ok()["unjoined"]);
        (run.ok()["unjoined"].clone(), calls.len())
    };
    assert_eq!([sweep(), sweep()], [(json!(2), 2), (json!(2), 1)]);
    world.add(&[NodeSpec::ready("late", &late)]);
    assert_eq!(sweep(), (json!(1), 2), "one call is the first look at the new Node");
    MOTO.terminate(&stray);
    assert_eq!([sweep(), sweep()], [(json!(0), 1), (json!(0), 0)]);

    ec2.fail("POST", "/", ec2_error(403, "UnauthorizedOperation"));
    let run = world.function().sweep();
    assert_eq!((run.metric("InstancesUnjoined"), run.metric("SuccessfulSweeps")), (json!(null), json!(1)));
}
