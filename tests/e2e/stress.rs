//! A far side that throttles, fails or sends more than we want to hold.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::*;
use crate::world::*;

#[test]
fn a_refused_request_waits_by_itself_and_every_node_goes() {
    let world = World::new().through_proxy().with_fake_ec2();
    world.add_terminated(40);
    let (admin, requests) = (world.admin.clone(), AtomicUsize::new(1));
    world.proxy.hook(move |request, forward| match requests.fetch_add(1, Ordering::SeqCst) {
        // This one is refused until all the others have gone, which a pause of every call would prevent.
        _ if request.path.contains("/leases/dead-10") && admin.node_names().len() > 1 => {
            Reply::new(429, "busy").header("retry-after", 4)
        }
        number if number % 10 == 0 => Reply::new(429, "busy").header("retry-after", 1),
        _ => forward(),
    });
    assert_eq!(world.function().sweep().ok()["deleted"], 40);
}

#[test]
fn a_failing_look_at_ready_nodes_stops_no_delete_and_keeps_what_it_has_checked() {
    let world = World::new().with_fake_ec2();
    world.add_terminated(1);
    world.ec2.set(&instance_id(2), "running");
    let abroad = NodeSpec::ready("abroad", "").provider_id(&format!("aws:///eu-west-1a/{}", instance_id(3)));
    world.add(&[NodeSpec::ready("at-home", &instance_id(2)), abroad]);
    world.ec2.hook(|call| call.is_for("eu-west-1").then(|| ec2_error(503, "RequestLimitExceeded")));
    let mut function = world.function();

    let run = function.sweep();

    assert_eq!((&run.ok()["deleted"], run.metric("SuccessfulSweeps")), (&json!(1), json!(1)));
    assert_contains(
        run.ok()["notes"][0].as_str().unwrap(),
        "The look at 1 Ready Node goes on in the next sweep. EC2 in eu-west-1",
    );
    world.ec2.take_calls();
    function.sweep().ok();
    let calls = world.ec2.take_calls();
    assert!(!calls.is_empty() && calls.iter().all(|call| call.is_for("eu-west-1")));
    world.cli("plan").exits(1);
}

#[test]
fn pages_that_are_too_large_are_asked_for_again_in_smaller_ones() {
    let world = World::new().with_fake_ec2();
    let large = |number| {
        world.ec2.set(&instance_id(number), "terminated");
        NodeSpec::dead(&format!("dead-{number}"), &instance_id(number)).annotation("padding", &"x".repeat(50_000))
    };
    (0..10).for_each(|batch| world.add(&Vec::from_iter((batch * 10..batch * 10 + 10).map(large))));
    world.ec2.hook(|call| (call.filtered.len() > 30).then_some(Reply::Endless));
    assert_eq!(world.function().sweep().ok()["deleted"], 100);
}

#[test]
fn large_instances_are_adopted_in_a_few_calls_from_an_ec2_that_pages_before_it_filters() {
    let world = World::new().with_fake_ec2().with("REAPER_ADOPT", "true").with("REAPER_VPC", "vpc-0a1b2c3d");
    (0..3000).for_each(|number| world.ec2.set(&instance_id(number), "running"));
    let large = |number: usize| {
        let (id, address) = (instance_id(number), format!("10.0.0.{number}"));
        world.ec2.place(&id, &address);
        world.ec2.describe(&id, &format!("<padding>{}</padding>", "x".repeat(22_000)));
        NodeSpec::ready(&format!("stock-{number}"), "").k3s(&address)
    };
    world.add(&Vec::from_iter((0..150).map(large)));
    world.ec2.page_before_filtering();

    let run = world.function().sweep();

    assert_eq!(run.verdicts().iter().filter(|verdict| verdict.ends_with("adopt")).count(), 150);
    let calls = world.ec2.take_calls();
    assert!(calls.len() <= 12 && calls.iter().all(|call| call.parameters["MaxResults"] == "1000"), "{}", calls.len());
}

#[test]
fn calls_by_id_also_ask_for_managed_instances() {
    let world = World::new().with_fake_ec2();
    world.add_terminated(1);
    world.ec2.hook(|call| call.named.is_empty().then(|| ec2_error(503, "Unavailable")));
    assert_eq!(world.function().sweep().ok()["deleted"], 1);
    assert!(world.ec2.take_calls().iter().all(|call| call.parameters["IncludeManagedResources"] == "true"));
}

#[test]
fn while_ec2_answers_only_by_id_a_node_that_needs_the_witness_waits_and_the_report_says_so() {
    let (world, id) = (World::new().with_fake_ec2(), instance_id(1));
    world.ec2.set(&id, "terminated");
    world.add(&["needs-the-witness", &id].map(|name| NodeSpec::dead(name, &id).at("10.0.0.1")));
    world.ec2.hook(|call| call.named.is_empty().then(|| ec2_error(503, "Unavailable")));
    let run = world.function().sweep();
    assert_eq!(run.verdicts(), [&format!("{id} delete terminated delete"), "needs-the-witness keep ec2-unknown"]);
    assert_contains(run.report()["nodes"][0]["detail"].as_str().unwrap(), "While a zone is down");
}

#[test]
fn in_a_mass_failure_the_runbooks_fields_are_among_a_log_lines_first_200() {
    let world = World::new().through_proxy().with_fake_ec2();
    world.add_terminated(40);
    world.proxy.fail("DELETE", "/nodes/", Reply::new(403, ""));
    let log = world.function().sweep().log;
    let line = log.lines().find(|line| line.contains("\"message\":\"report\"")).unwrap();
    let keys: Vec<_> = line.split("\":").map(|before| before.rsplit('"').next().unwrap()).collect();
    assert!(keys.len() > 400);
    let queried = include_str!("../../docs/runbook.md")
        .split("report.")
        .skip(1)
        .map(|rest| rest.split(|c: char| !c.is_ascii_lowercase() && c != '_').next().unwrap());
    for field in
        queried.filter(|field| !field.is_empty()).chain(["level", "timestamp", "requestId", "errors", "deleted"])
    {
        assert!(
            keys[..200].contains(&field) && line.find(&format!("\"{field}\":")) < line.find("\"nodes\":"),
            "{field}"
        );
    }
}
