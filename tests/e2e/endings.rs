//! Stopped and hung instances: the alarm, the setting, the `release` command, and the notification.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::*;
use crate::world::*;

fn state_event(instance: &str, state: &str) -> Value {
    let mut event = terminated_event(instance);
    event["detail"]["state"] = state.into();
    event
}

fn set_state(action: &str, instance: &str) {
    MOTO.query("ec2", &[("Action", action), ("InstanceId.1", instance)]);
}

#[test]
fn each_way_to_stay_down_is_counted_and_comes_with_its_command() {
    let world = World::new().with_fake_ec2();
    let nodes = [
        ("stopped", "stopped"),
        ("stopping", "stopping"),
        ("shutting-down", "shutting-down"),
        ("hung", "running"),
        ("future-lease", "terminated"),
        ("no-controller", "terminated"),
        ("rebooting", "running"),
        ("released", "stopped"),
        ("skipped", "stopped"),
    ];
    for (number, (name, state)) in nodes.into_iter().enumerate() {
        world.ec2.set(&instance_id(number), state);
        let down = NodeSpec::dead(name, &instance_id(number)).not_ready_for(700);
        world.add(&[match name {
            "future-lease" => down.lease_age(-9000),
            "no-controller" => down.condition("True", 9000),
            "rebooting" => down.not_ready_for(200),
            "released" => down.released(),
            "skipped" => down.label("ec2-node-reaper/skip", "true"),
            _ => down,
        }]);
    }
    let (mut function, before) = (world.function(), world.admin.list("/api/v1/nodes"));

    // The second sweep makes no look at Ready Nodes.
    for run in [function.sweep(), function.sweep()] {
        assert_eq!((run.metric("NodesStranded"), &run.ok()["stranded"]), (json!(6), &json!(6)));
        let entries = run.ok()["nodes"].as_array().unwrap().iter();
        assert!(entries.into_iter().all(|node| node["stranded"] == node["detail"].as_str().unwrap().contains("Run `")));
    }
    assert_eq!(world.admin.list("/api/v1/nodes"), before);
    let plan = world.cli("plan").exits(0).stdout;
    assert_contains(
        &plan,
        "hung is stranded. Its instance is running, and may still write. Run `ec2-node-reaper release hung --stop`.",
    );
    assert_contains(&world.cli("explain no-controller").exits(0).stdout, "controller manager");
    assert_contains(&world.cli("explain future-lease").exits(0).stdout, "in the future, by the kubelet's clock");
}

#[test]
fn a_selector_that_matches_nothing_is_a_note_and_pages_nobody() {
    let world = World::new().with("REAPER_SELECTOR", "pool=none");
    world.add(&[NodeSpec::dead("other", &instance_id(1)).not_ready_for(9000)]);
    let run = world.function().sweep();
    assert_contains(run.ok()["notes"][0].as_str().unwrap(), "REAPER_SELECTOR");
    assert_eq!((run.metric("SuccessfulSweeps"), run.metric("NodesStranded")), (json!(1), json!(0)));
    world.cli("doctor").exits(1);
}

#[test]
fn with_the_setting_a_stop_releases_and_a_start_restores_by_event() {
    let (world, instance) = (World::new().with("REAPER_STOPPED", "release"), MOTO.launch());
    world.add(&[NodeSpec::dead("db", &instance).not_ready_for(9000)]);
    let mut function = world.function();
    set_state("StopInstances", &instance);

    assert_eq!(function.invoke(state_event(&instance, "stopped")).verdicts(), ["db keep stopped release"]);
    assert_eq!(function.sweep().verdicts(), ["db keep stopped"]);
    set_state("StartInstances", &instance);
    assert_eq!(function.invoke(state_event(&instance, "running")).verdicts(), ["db keep instance-alive restore"]);
}

#[test]
fn release_stops_a_hung_instance_only_when_told_to_and_only_then_taints() {
    let (world, (vpc, subnet)) = (World::new(), MOTO.create_network());
    let instance = MOTO.launch_at(&subnet, "10.0.93.1");
    let state =
        || Moto::field(&MOTO.query("ec2", &[("Action", "DescribeInstances"), ("InstanceId.1", &instance)]), "name");
    world.add(&[
        NodeSpec::dead("hung", &instance).at("10.0.93.1").not_ready_for(0),
        NodeSpec::dead("wrong-id", &instance).at("10.0.93.2"),
    ]);

    assert_contains(&world.cli("release hung --stop --yes").exits(1).stderr, "list it in --vpc");
    let world = world.with("REAPER_VPC", &vpc);
    world.add(&[NodeSpec::dead("heartbeating", &MOTO.launch_at(&subnet, "10.0.93.3")).at("10.0.93.3").lease_age(-20)]);
    assert_contains(&world.cli("release hung --yes").exits(1).stderr, "--stop");
    assert_contains(&world.cli("release wrong-id --stop --yes").exits(1).stderr, "does not hold its InternalIP");
    assert_contains(&world.cli("release heartbeating --stop --yes").exits(1).stderr, "is heartbeating");
    assert_contains(&world.cli("release hung --stop --yes --dry-run").exits(0).stdout, "would be stopped and released");
    assert_contains(&Ran::of(&mut world.command("release hung --stop"), "n\n").exits(3).stderr, "instance-store disks");
    assert_eq!((state().as_str(), world.admin.out_of_service_taint("hung")), ("running", None));

    let ran = Ran::of(&mut world.command("release hung --stop"), "y\n").exits(0);

    assert_contains(&ran.stderr, "The pods have found new Nodes once `kubectl get pods");
    assert_eq!(
        (state().as_str(), world.admin.event_reasons("hung")),
        ("stopped", vec!["InstanceStopped".into(), "NodeReleased".into()])
    );
    assert_contains(&world.cli("release hung --stop").exits(0).stdout, "already released");
    assert!(world.function().sweep().verdicts().contains(&"hung keep stopped".into()));
}

#[test]
fn release_checks_again_after_the_yes_and_passes_on_why_a_stop_failed() {
    let (world, id) = (World::new().with_fake_ec2().with("REAPER_VPC", "vpc-0a1b2c3d"), instance_id(1));
    world.ec2.set(&id, "running");
    world.ec2.place(&id, "10.0.0.1");
    world.add(&[NodeSpec::dead("hung", &id).at("10.0.0.1")]);
    let stops = || {
        Vec::from_iter(world.ec2.take_calls().into_iter().filter(|call| call.parameters["Action"] == "StopInstances"))
    };

    world
        .ec2
        .hook(|call| (call.parameters["Action"] == "StopInstances").then(|| ec2_error(400, "OperationNotPermitted")));
    assert_contains(
        &world.cli("release hung --stop --yes").exits(1).stderr,
        "OperationNotPermitted. It has stop protection",
    );
    let sent = stops();
    assert_eq!(
        (sent.len(), &*sent[0].parameters["Force"], &*sent[0].parameters["SkipOsShutdown"]),
        (1, "true", "true")
    );

    // The kubelet returns once the plan has been made.
    let (admin, planned) = (world.admin.clone(), Arc::new(AtomicBool::new(false)));
    world.ec2.hook(move |call| {
        if call.is_by_address() && planned.swap(true, Ordering::SeqCst) {
            admin.renew_lease("hung", ago(0));
        }
        None
    });
    assert_contains(&world.cli("release hung --stop --yes").exits(1).stderr, "is heartbeating");
    assert_eq!(stops().len(), 0);

    world.ec2.hook(|_| None);
    world.admin.renew_lease("hung", ago(400));
    world.ec2.set(&id, "stopped");
    world.ec2.explain_stop(&id, "Client.UserInitiatedHibernate");
    assert_contains(&world.cli("release hung").exits(3).stderr, "is hibernated. If it resumes");
}

#[test]
fn a_run_that_changed_something_publishes_one_message_and_a_failure_blocks_nothing() {
    let topic = Moto::field(&MOTO.query("sns", &[("Action", "CreateTopic"), ("Name", "changes")]), "TopicArn");
    let mut world = World::new().with("REAPER_NOTIFY_TOPIC", &topic).with_fake_ec2();
    let mut moto = world.admin.clone();
    moto.url = MOTO.url.clone();
    let sns = Proxy::start(&moto);
    world.set("AWS_ENDPOINT_URL_SNS", &sns.server.url());
    world.add_terminated(150);

    world.cli("invoke events/sweep.json --dry-run").exits(0);
    let mut function = world.function();
    assert_eq!(function.sweep().ok()["notes"], json!([]));
    function.sweep().ok();

    let [call] = &sns.take_calls()[..] else { panic!("not one message") };
    let field =
        |name| url::form_urlencoded::parse(call.body.as_bytes()).find(|(key, _)| key == name).unwrap().1.into_owned();
    let message: Value = serde_json::from_str(&field("Message")).unwrap();
    let (email, chat) =
        (message["email"].as_str().unwrap(), message["default"].as_str().unwrap().parse::<Value>().unwrap());
    assert_eq!(field("Subject"), "ec2-node-reaper deleted 150 Nodes");
    assert_contains(email, &format!("dead-1 ({}, terminated): delete. Reason: terminated.", instance_id(1)));
    assert_contains(email, " more; the function's log has them all.");
    assert_eq!((&chat["version"], &chat["source"]), (&json!("1.0"), &json!("custom")));
    assert!(chat["content"]["description"].as_str().unwrap().len() <= 8000);
    assert_contains(&world.cli("doctor -v").stdout, "Nothing was published");

    world.set("REAPER_NOTIFY_TOPIC", &format!("{topic}-missing"));
    world.add_terminated(1);
    let run = world.function().sweep();
    assert_eq!(run.ok()["deleted"], 1);
    assert_contains(run.ok()["notes"][0].as_str().unwrap(), "answered 404 NotFound. Check the topic's ARN");
}
