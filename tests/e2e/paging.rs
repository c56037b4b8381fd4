//! A waiting workload pages by name, once, and routine work never does.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;
use crate::workloads::{HOSTNAME, bind};
use crate::world::*;

const NEWLY: &str = "NodesNewlyStranded";

pub fn waiting(name: &str, instance: &str) -> NodeSpec {
    NodeSpec::dead(name, instance).not_ready_for(7200).volume("ebs.csi.aws.com")
}

pub fn released_a_day_ago(node: NodeSpec) -> NodeSpec {
    let mut node = node.released();
    node.json["spec"]["taints"][0]["timeAdded"] = json!(ago(86_400));
    node
}

struct Sns(FakeEc2);

struct Message {
    text: String,
    attributes: BTreeMap<String, String>,
}

impl Sns {
    fn work(&self) {
        self.0.hook(|_| {
            Some(Reply::new(
                200,
                "<PublishResponse><PublishResult><MessageId>1</MessageId></PublishResult></PublishResponse>",
            ))
        });
    }

    /// Those since the last look.
    fn messages(&self) -> Vec<Message> {
        let message = |call: Ec2Call| {
            let part = |n, part| call.parameters.get(&format!("MessageAttributes.entry.{n}.{part}")).cloned();
            let attributes = (1..).map_while(|n| part(n, "Name").zip(part(n, "Value.StringValue"))).collect();
            Message { text: call.parameters["Message"].clone(), attributes }
        };
        self.0.take_calls().into_iter().map(message).collect()
    }
}

/// As `setup --alarm-email` leaves it.
fn on_call(world: World) -> (World, Sns) {
    let sns = Sns(FakeEc2::start());
    sns.work();
    let world = world.with_fake_ec2().with("AWS_ENDPOINT_URL_SNS", &sns.0.server.url());
    (world.with("ALARM_TOPIC_ARN", "arn:aws:sns:us-east-1:111122223333:alarms"), sns)
}

fn hung(world: &World, name: &str, number: usize) -> NodeSpec {
    let address = format!("10.0.0.{number}");
    NodeSpec::dead(name, &world.place(number, "running", &address)).at(&address)
}

#[test]
fn a_stranded_node_gets_one_event_and_one_message_however_many_processes_sweep() {
    let (world, sns) = on_call(World::new());
    let world = world.with("ALARM_TOPIC_ARN", "").with("REAPER_NOTIFY_TOPIC", "arn:aws:sns:us-east-1:111122223333:t");
    world.add(&[
        waiting("marked", &instance_id(1)).annotation("ec2-node-reaper/mismatch", "terminated"),
        waiting("stock", "").k3s("10.0.0.2"),
        released_a_day_ago(waiting("stuck", &world.place(3, "stopped", "10.0.0.3"))),
        waiting("just-released", &world.place(4, "stopped", "10.0.0.4")).released(),
    ]);
    let before = world.admin.list("/api/v1/nodes");
    assert!(!world.cli("plan").exits(0).stdout.contains("Nothing to do"));
    world.cli("invoke events/sweep.json --dry-run").exits(0);
    assert_eq!((world.admin.events("stock").len(), sns.messages().len()), (0, 0));

    let sweeps = [(); 3]
        .map(|()| world.function())
        .map(|mut function| std::thread::spawn(move || [function.sweep(), function.sweep()]));

    let runs = Vec::from_iter(sweeps.into_iter().flat_map(|sweep| sweep.join().unwrap()));
    runs.iter().for_each(|run| assert_eq!(run.metric("NodesStranded"), 3));
    assert!((1..=3).contains(&runs.iter().map(|run| run.metric(NEWLY).as_u64().unwrap()).sum::<u64>()));
    let email = |message: Message| message.text.parse::<Value>().unwrap()["email"].as_str().unwrap().to_owned();
    let emails: String = sns.messages().into_iter().map(email).collect();
    for (name, command) in [
        ("marked", "`kubectl annotate"),
        ("stock", "`ec2-node-reaper prune --function "),
        ("stuck", "`kubectl get pods"),
    ] {
        let warnings = Vec::from_iter(world.admin.events(name).into_iter().filter(|event| event["type"] == "Warning"));
        let [event] = &warnings[..] else { panic!("not one Event for {name}") };
        assert_eq!(event["reason"], "NodeStranded");
        assert_contains(event["message"].as_str().unwrap(), command);
        assert_contains(&emails, command);
        assert_eq!(emails.matches(&format!("{name} is stranded.")).count(), 1, "{emails}");
    }
    assert_eq!(world.admin.list("/api/v1/nodes"), before);
}

#[test]
fn a_page_names_the_stack_the_node_its_volumes_and_the_command_and_outlives_a_flap() {
    let (world, sns) = on_call(World::new().with("REAPER_VPC", "vpc-0a1b2c3d"));
    world.add(&[hung(&world, "db", 1).volume("ebs.csi.aws.com"), hung(&world, "empty", 2).not_ready_for(590)]);
    world.ec2.explain_stop(&instance_id(1), "Server.InternalError");

    let run = world.function().sweep();

    let [page] = &sns.messages()[..] else { panic!("not one message") };
    let command = "ec2-node-reaper release db --stop --function reaper --region us-east-1";
    ["stack reaper", "db is stranded", "1 volume (vol-1)", command]
        .into_iter()
        .for_each(|part| assert_contains(&page.text, part));
    let attributes = [("command", command), ("kind", "stranded"), ("node", "db"), ("stack", "reaper")];
    assert_eq!(page.attributes, attributes.map(|(name, value)| (name.into(), value.into())).into());
    let logged = run.lines().into_iter().find(|line| line["standing"] == "NodeStranded").unwrap();
    assert_eq!((&logged["node"], &logged["state_reason"]), (&json!("db"), &json!("Server.InternalError")));
    assert_eq!((run.metric(NEWLY), run.metric("NodesStranded")), (json!(1), json!(1)));

    // A new process each time, so only the Events remember.
    world.admin.must("DELETE", "/api/v1/nodes/empty", json!({}));
    world.admin.set_ready("db", "False", ago(0));
    let run = world.function().sweep();
    assert_eq!((run.metric(NEWLY), run.metric("NodesStranded"), sns.messages().len()), (json!(0), json!(1), 0));
    assert_eq!(world.cli("plan -o json").json()["stranded"], 1);

    world.admin.set_ready("db", "True", ago(1));
    assert_eq!(world.function().sweep().metric("NodesStranded"), 0);
    world.admin.set_ready("db", "Unknown", ago(0));
    assert_eq!(world.function().sweep().metric("NodesStranded"), 0);
    let mut reasons = world.admin.event_reasons("db");
    reasons.retain(|reason| reason != "NodeStillDown");
    reasons.sort();
    assert_eq!(reasons, ["NodeDown", "NodePaged", "NodeRecovered", "NodeStranded"]);
}

#[test]
fn a_second_node_raises_the_alarm_anew_while_a_parked_one_waits() {
    let (world, sns) = on_call(World::new().through_proxy());
    world.add(&[hung(&world, "parked", 1).not_ready_for(9000)]);
    assert_eq!(world.function().sweep().metric(NEWLY), 1);
    world.add(&[hung(&world, "later", 2).volume("ebs.csi.aws.com")]);

    // The message goes at once, and the metric waits until the alarm has had time to clear.
    let run = world.function().sweep();
    assert_eq!((run.metric(NEWLY), run.metric("NodesStranded")), (json!(0), json!(2)));
    assert_eq!(Vec::from_iter(sns.messages().iter().map(|it| &it.attributes["node"])), ["parked", "later"]);
    for event in world.admin.events("parked").iter().chain(&world.admin.events("later")) {
        let mut aged = event.clone();
        let stored = &mut aged["metadata"]["annotations"]["ec2-node-reaper/outage"];
        let mut outage: Value = stored.as_str().unwrap().parse().unwrap();
        outage["stranded"] = json!(ago(240));
        outage["paged"].as_object_mut().unwrap().values_mut().for_each(|at| *at = json!(ago(240)));
        *stored = outage.to_string().into();
        let name = event["metadata"]["name"].as_str().unwrap();
        world.admin.must("PUT", &format!("/api/v1/namespaces/default/events/{name}"), aged);
    }
    let mut function = world.function();
    assert_eq!((function.sweep().metric(NEWLY), sns.messages().len()), (json!(1), 0));

    world.proxy.take_calls();
    assert_eq!(function.sweep().metric(NEWLY), 0);
    // Unless a half hour has just begun.
    let calls = world.proxy.take_calls().into_iter().filter(|call| call.is("GET", "/events"));
    assert!(calls.count() == 0 || ago(0).as_second() % 1800 < 30);
}

#[test]
fn a_message_that_sns_refused_is_sent_by_a_later_process() {
    let (world, sns) = on_call(World::new());
    world.add(&[hung(&world, "db", 1).volume("ebs.csi.aws.com")]);
    sns.0.hook(|_| Some(ec2_error(403, "AuthorizationError")));
    let run = world.function().sweep();
    assert_contains(&run.ok()["notes"].to_string(), "a later run tries again");
    assert_eq!((run.metric(NEWLY), sns.messages().len()), (json!(1), 1));

    sns.work();
    wait_for("the message", 70, || {
        std::thread::sleep(Duration::from_secs(4));
        assert_eq!(world.function().sweep().metric(NEWLY), 0);
        sns.messages().pop()
    });

    world.function().sweep().ok();
    assert_eq!(sns.messages().len(), 0);
}

#[test]
fn a_pinned_claim_and_a_stuck_volume_page_from_the_run_that_deletes_the_node() {
    let (world, sns) = on_call(World::apart());
    let dead = |name, number| NodeSpec::dead(name, &world.place(number, "terminated", &format!("10.0.0.{number}")));
    bind(&world, "data", false, HOSTNAME, &["local"]);
    bind(&world, "zonal", false, "topology.kubernetes.io/zone", &["us-east-1a"]);
    bind(&world, "gone-with-its-pod", false, HOSTNAME, &["routine"]);
    let path = "/api/v1/persistentvolumes/gone-with-its-pod/status";
    world.admin.must("PATCH", path, json!({"status": {"phase": "Released"}}));
    world.add(&[
        dead("local", 1).label(HOSTNAME, "local"),
        released_a_day_ago(dead("stuck", 2).volume("ebs.csi.aws.com")),
        dead("routine", 3).label(HOSTNAME, "routine").label("topology.kubernetes.io/zone", "us-east-1a"),
    ]);

    for (number, named) in
        [(1, Some("The claim default/data is pinned")), (2, Some("(vol-1) still attached")), (3, None)]
    {
        let (run, messages) = (world.function().invoke(terminated_event(&instance_id(number))), sns.messages());
        assert_eq!((&run.ok()["deleted"], messages.len()), (&json!(1), named.iter().len()));
        assert_eq!(run.metric(NEWLY), json!(named.map(|_| 1)));
        messages.iter().zip(named).for_each(|(message, named)| assert_contains(&message.text, named));
    }
    assert_eq!(crate::workloads::names(&world, crate::workloads::CLAIMS).len(), 3);
}

#[test]
fn under_an_older_rbac_a_node_still_goes_and_still_pages_once_and_doctor_warns() {
    let (world, sns) = on_call(World::new().through_proxy());
    let denied = Reply::new(403, json!({"kind": "Status", "status": "Failure", "reason": "Forbidden", "code": 403}));
    world.proxy.hook(move |request, forward| match request.method.as_str() {
        "GET" if request.is("GET", "/events/") || request.is("GET", "/persistentvolumes") => denied.clone(),
        "POST" if request.body.contains("persistentvolumes") => {
            Reply::new(201, json!({"spec": {}, "status": {"allowed": false}}))
        }
        _ => forward(),
    });
    world.add_terminated(1);
    world.add(&[hung(&world, "db", 2).volume("ebs.csi.aws.com")]);

    let runs = [world.function().sweep(), world.function().sweep()];

    assert_eq!(runs.each_ref().map(|run| run.ok()["deleted"].clone()), [1, 0]);
    assert_eq!((runs.map(|run| run.metric(NEWLY)), sns.messages().len()), ([json!(1), json!(0)], 1));
    let checkup = world.function().invoke(json!({"action": "doctor"})).ok().clone();
    assert_contains(&checkup.to_string(), "Denied, so a claim that is pinned to a deleted Node causes no page");
}

#[test]
fn maintenance_and_a_boot_do_not_page_and_a_marked_node_with_no_volume_does() {
    let (world, sns) = on_call(World::new().with("REAPER_VPC", "vpc-0a1b2c3d"));
    world.add(&[
        hung(&world, "cordoned", 1).not_ready_for(9000).set("spec.unschedulable", json!(true)),
        hung(&world, "booting", 2).not_ready_for(30_000).volume("ebs.csi.aws.com"),
        NodeSpec::dead("marked", &instance_id(3)).not_ready_for(9000).annotation("ec2-node-reaper/mismatch", "absent"),
    ]);
    world.ec2.describe(&instance_id(2), &format!("<launchTime>{}</launchTime>", ago(20)));

    assert_eq!(world.function().sweep().metric("NodesStranded"), 1);

    assert_eq!(Vec::from_iter(sns.messages().iter().map(|it| &it.attributes["node"])), ["marked"]);
    let explained = world.cli("explain cordoned").exits(0).stdout;
    assert!(explained.contains("Cordoned:") && !explained.contains("--stop"), "{explained}");
    assert_contains(&world.cli("release cordoned --stop --dry-run").exits(0).stdout, "Cordoned:");
}

#[test]
fn a_finalizer_holds_no_pod_of_a_node_with_no_volume() {
    let world = World::new();
    let held = NodeSpec::dead("efs", &MOTO.launch_terminated()).set("metadata.finalizers", json!(["example.com/hold"]));
    world.add(&[held.set("metadata.deletionTimestamp", json!(ago(5)))]);
    assert_eq!(world.function().sweep().verdicts(), ["efs keep finalizing release"]);
}

#[test]
fn many_silent_nodes_are_one_page_with_one_command_that_stops_no_server() {
    let (world, sns) = on_call(World::new().with("REAPER_VPC", "vpc-0a1b2c3d"));
    let silent = |number| hung(&world, &format!("node-{number}"), number).volume("ebs.csi.aws.com");
    world.add(&[silent(1).label("node-role.kubernetes.io/etcd", "true"), silent(2), silent(3), silent(4)]);

    world.function().sweep().ok();

    let [page] = &sns.messages()[..] else { panic!("not one message") };
    for text in [&page.text, &world.cli("plan").exits(0).stdout] {
        [
            "4 Nodes have been silent since",
            "partition",
            "release node-2 node-3 node-4 --stop",
            "Do not stop the 1 server",
        ]
        .into_iter()
        .for_each(|part| assert_contains(text, part));
        assert_eq!(text.matches("--stop").count(), 1, "{text}");
    }
}

#[test]
fn plan_shows_a_hung_node_with_a_volume_at_once_and_first_with_its_pods() {
    let world = World::apart().with_fake_ec2().with("REAPER_VPC", "vpc-0a1b2c3d");
    world.add_terminated(1);
    world.add(&[hung(&world, "hung", 2).not_ready_for(5).volume("ebs.csi.aws.com")]);
    add_pod(&world.admin, "db-0", "hung", |_| ());

    let plan = world.cli("plan").exits(0).stdout;

    assert!(plan.lines().nth(1).unwrap().starts_with("hung"), "{plan}");
    let first = plan.lines().find(|line| line.starts_with("Next:")).unwrap();
    ["hung is down", "default/db-0", "release hung --stop"].into_iter().for_each(|part| assert_contains(first, part));
}

#[test]
fn a_sweep_that_fails_clears_no_alarm_and_every_exit_prints_one_json_document() {
    let world = World::new().with_fake_ec2();
    world.add_terminated(1);
    let declined = world.cli("sweep -o json").exits(3).json();
    assert_eq!((&declined["declined"], &declined["errors"]), (&json!(true), &json!([])));
    for (command, code) in
        [("explain nobody -ojson", 2), ("plan --output=json --nonsense", 2), ("plan -o json --grace x", 2)]
    {
        assert_eq!(world.cli(command).exits(code).json()["errors"].as_array().unwrap().len(), 1, "{command}");
    }

    world.ec2.hook(|_| Some(ec2_error(403, "UnauthorizedOperation")));

    assert_eq!(world.function().sweep().metric("NodesStranded"), Value::Null);
    assert_eq!(world.cli("plan -o json").exits(1).json().get("stranded"), Some(&Value::Null));
}

#[test]
fn an_event_names_the_person_who_gave_the_command() {
    let world = World::new().with_fake_ec2();
    world.add_terminated(1);
    world.cli("sweep --yes").exits(0);
    assert_contains(world.admin.events("dead-1")[0]["message"].as_str().unwrap(), "By: admin.");
}

#[test]
fn a_webhook_that_hangs_is_named() {
    let (world, silent) = (World::apart().with_fake_ec2(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["nodes"]});
    let webhook = json!({
        "name": "guard.example.com", "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://{}/", silent.local_addr().unwrap())},
    });
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    world.add_terminated(1);
    world.admin.must("POST", path, json!({"metadata": {"name": "guard"}, "webhooks": [webhook]}));
    wait_for("the webhook to bind", 60, || {
        let (status, _) = world.admin.send("DELETE", "/api/v1/nodes/dead-1?timeout=1s", &json!({"dryRun": ["All"]}));
        (status != 200).then_some(())
    });

    let failure = world.function().sweep().report()["errors"][0].clone();

    assert_contains(&failure.to_string(), "guard.example.com");
    assert!(!failure.to_string().contains("subnets"), "{failure}");
}
