//! A waiting workload pages by name, once.

use serde_json::{Value, json};

use crate::support::*;
use crate::world::*;

pub fn waiting(name: &str, instance: &str) -> NodeSpec {
    NodeSpec::dead(name, instance).not_ready_for(7200).volume("ebs.csi.aws.com")
}

pub fn released_a_day_ago(node: NodeSpec) -> NodeSpec {
    let mut node = node.released();
    node.json["spec"]["taints"][0]["timeAdded"] = json!(ago(86_400));
    node
}

#[test]
fn a_stranded_node_gets_one_event_and_one_message_however_many_processes_sweep() {
    let (world, sns) = (World::new().with_fake_ec2(), FakeEc2::start());
    sns.hook(|_| Some(Reply::new(200, "<MessageId>1</MessageId>")));
    let world = world
        .with("AWS_ENDPOINT_URL_SNS", &sns.server.url())
        .with("REAPER_NOTIFY_TOPIC", "arn:aws:sns:us-east-1:111122223333:t");
    world.add(&[
        waiting("marked", &instance_id(1)).annotation("ec2-node-reaper/mismatch", "terminated"),
        waiting("stock", "").k3s("10.0.0.2"),
        released_a_day_ago(waiting("stuck", &world.place(3, "stopped", "10.0.0.3"))),
        waiting("just-released", &world.place(4, "stopped", "10.0.0.4")).released(),
    ]);
    let before = world.admin.list("/api/v1/nodes");
    assert!(!world.cli("plan").exits(0).stdout.contains("Nothing to do"));
    world.cli("invoke events/sweep.json --dry-run").exits(0);
    assert_eq!((world.admin.events("stock").len(), sns.take_calls().len()), (0, 0));

    let sweeps = [(); 3]
        .map(|()| world.function())
        .map(|mut function| std::thread::spawn(move || [function.sweep(), function.sweep()]));

    for run in sweeps.into_iter().flat_map(|sweep| sweep.join().unwrap()) {
        assert_eq!((run.metric("NodesStranded"), &run.ok()["version"]), (json!(3), &json!(env!("CARGO_PKG_VERSION"))));
    }
    let email =
        |call: &Ec2Call| call.parameters["Message"].parse::<Value>().unwrap()["email"].as_str().unwrap().to_owned();
    let emails: String = sns.take_calls().iter().map(email).collect();
    for (name, command) in [
        ("marked", "`kubectl annotate"),
        ("stock", "`ec2-node-reaper prune --function "),
        ("stuck", "`kubectl get pods"),
    ] {
        let [event] = &world.admin.events(name)[..] else { panic!("not one Event for {name}") };
        assert_eq!((&event["reason"], &event["type"]), (&json!("NodeStranded"), &json!("Warning")));
        assert_contains(event["message"].as_str().unwrap(), command);
        assert_contains(&emails, command);
        assert_eq!(emails.matches(&format!("{name} is stranded.")).count(), 1, "{emails}");
    }
    assert_eq!(world.admin.list("/api/v1/nodes"), before);
}
