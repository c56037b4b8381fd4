//! EC2 misbehaves. An answer that cannot be read is never an absent instance.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;
use crate::world::*;

/// If a fault were read as absence, `doubtful` would be deleted: it has been down for hours.
fn world() -> World {
    let world = World::new().with_fake_ec2();
    world.ec2.set(&instance_id(1), "running");
    world.add(&[NodeSpec::dead("doubtful", &instance_id(1)).not_ready_for(7200)]);
    world
}

fn elsewhere(zone: &str) -> NodeSpec {
    NodeSpec::dead("unaffected", "").provider_id(&format!("aws:///{zone}/{}", instance_id(2)))
}

#[test]
fn each_fault_keeps_the_node_handles_the_others_and_names_the_hop_and_the_fix() {
    let world = world();
    let redirect_target = FakeEc2::start();
    let empty_page = ec2_page(&[], "");
    let half_page = empty_page[..empty_page.find("</DescribeInstancesResponse>").unwrap()].to_string();
    world.ec2.set(&instance_id(2), "terminated");
    for (fault, error_type, says) in [
        (ec2_error(401, "AuthFailure"), "Ec2Denied", "401 AuthFailure. Check that the credentials"),
        (ec2_error(403, "UnauthorizedOperation"), "Ec2Denied", "allow ec2:DescribeInstances"),
        (ec2_error(503, "RequestLimitExceeded"), "Ec2Throttled", "request rate"),
        (ec2_error(500, "InternalError"), "Ec2Unavailable", "AWS Health"),
        (ec2_error(400, "InvalidInstanceID.Malformed"), "Ec2BadReply", "Check the Node's providerID"),
        (Reply::Hang, "Ec2Unreachable", "did not answer in time. In a VPC"),
        (Reply::Reset, "Ec2Unreachable", "NAT gateway or an EC2 interface endpoint"),
        (Reply::new(307, "").header("location", redirect_target.server.url()), "Ec2BadReply", "answered 307"),
        (Reply::new(404, "<h1>InvalidInstanceID.NotFound</h1>"), "Ec2BadReply", "any proxy"),
        (Reply::new(200, ""), "Ec2BadReply", "not a complete DescribeInstances response"),
        (Reply::new(200, "<html><body>Sign in</body></html>"), "Ec2BadReply", "any proxy"),
        (Reply::new(200, half_page), "Ec2BadReply", "not a complete"),
        (Reply::new(200, ec2_page(&[("i-", "running")], "")), "Ec2BadReply", "not a complete"),
        (Reply::Short { announced: 9999, body: empty_page }, "Ec2BadReply", "cut off"),
        (Reply::new(200, ec2_page(&[], "again")), "Ec2BadReply", "paged without end"),
        (Reply::Short { announced: 1 << 30, body: String::new() }, "Ec2BadReply", "more than 3 MiB"),
        (Reply::Endless, "Ec2BadReply", "more than 3 MiB"),
    ] {
        world.add(&[elsewhere("eu-west-1a")]);
        let timeout = if matches!(fault, Reply::Hang) { 12 } else { 120 };
        world.ec2.hook(move |call| call.request.header("authorization").contains("/us-east-1/").then(|| fault.clone()));

        let run = world.function_with_timeout(timeout).sweep();

        let message = run.failed_with(error_type);
        assert!(message.starts_with("EC2 in us-east-1 ") && message.contains(says), "{message}");
        assert_eq!(run.verdicts(), ["doubtful keep ec2-unknown", "unaffected delete terminated delete"], "{says}");
        assert_eq!(world.admin.node_names(), ["doubtful"]);
        assert!(world.ec2.take_calls().len() <= 8, "retries are bounded: {says}");
    }
    assert_eq!(redirect_target.take_calls().len(), 0, "a redirect would carry the session token away");
}

#[test]
fn absence_counts_only_after_the_last_page() {
    let world = world();
    world.ec2.hook(|call| match call.parameters.get("NextToken").map(String::as_str) {
        None => Some(Reply::new(200, ec2_page(&[], "a+b/=&amp;"))),
        Some("a+b/=&") => Some(Reply::new(200, ec2_page(&[], "last"))),
        Some(_) => None,
    });
    assert_eq!(world.function().sweep().verdicts(), ["doubtful keep instance-alive"]);

    let pages = AtomicUsize::new(0);
    world.ec2.hook(move |_| Some(Reply::new(200, ec2_page(&[], &pages.fetch_add(1, Ordering::SeqCst).to_string()))));
    assert_contains(world.function().sweep().failed_with("Ec2BadReply"), "paged without end");
    assert_eq!(world.admin.node_names(), ["doubtful"]);
}

#[test]
fn an_instance_listed_twice_is_alive_and_so_is_one_in_an_unknown_state() {
    let (world, id) = (world(), instance_id(1));
    for page in [
        ec2_page(&[(&id, "terminated"), (&id, "running")], ""),
        ec2_page(&[(&id, "shutting-down")], ""),
        ec2_page(&[(&id, "paused")], ""),
    ] {
        world.ec2.hook(move |_| Some(Reply::new(200, &page)));
        assert_eq!(world.function().sweep().verdicts(), ["doubtful keep instance-alive"]);
    }
}

#[test]
fn a_passing_throttle_is_retried() {
    let (world, calls) = (world(), AtomicUsize::new(0));
    world.ec2.hook(move |_| (calls.fetch_add(1, Ordering::SeqCst) < 2).then(|| ec2_error(503, "RequestLimitExceeded")));
    assert_eq!(world.function().sweep().ok()["counts"]["instance-alive"], 1);
}

#[test]
fn in_a_zone_outage_the_other_zones_are_asked_by_id() {
    for outage in [ec2_error(500, "InternalError"), Reply::Hang] {
        let world = world();
        world.ec2.set(&instance_id(2), "terminated");
        let forgotten = NodeSpec::dead("forgotten", "").provider_id(&format!("aws:///us-east-1b/{}", instance_id(3)));
        world.add(&[elsewhere("us-east-1b"), forgotten.not_ready_for(7200)]);
        world
            .ec2
            .hook(move |call| (call.named.is_empty() || call.named.contains(&instance_id(1))).then(|| outage.clone()));

        let run = world.function_with_timeout(15).sweep();

        assert!(run.result.is_err());
        // Without the whole picture, even a clear NotFound is not acted on.
        assert_eq!(
            run.verdicts(),
            ["doubtful keep ec2-unknown", "forgotten keep ec2-unknown", "unaffected delete terminated delete"]
        );
    }
}

#[test]
fn not_found_means_absent_only_for_an_id_that_was_named_alone() {
    let world = world();
    world.add(&[NodeSpec::dead("forgotten", &instance_id(2)).not_ready_for(7200)]);
    world.ec2.hook(|call| call.named.is_empty().then(|| ec2_error(400, "UnknownParameter")));
    assert_eq!(
        world.function().sweep().verdicts(),
        ["doubtful keep instance-alive", "forgotten delete forgotten delete"]
    );
}

#[test]
fn a_node_in_another_partition_gets_no_request() {
    let world = World::new().with_fake_ec2();
    world.add(&[elsewhere("cn-north-1a").not_ready_for(7200)]);
    assert_contains(world.function().sweep().failed_with("Ec2Denied"), "another partition");
    assert_eq!((world.ec2.take_calls().len(), world.admin.node_names().len()), (0, 1));
}

#[test]
fn managed_instances_are_asked_for_wherever_that_is_understood() {
    let world = world();
    world.ec2.hook(|call| {
        call.parameters.contains_key("IncludeManagedResources").then(|| ec2_error(400, "UnknownParameter"))
    });
    assert_eq!(world.function().invoke(r#"{"action":"doctor"}"#).ok()["ok"], true);
    assert_eq!(world.ec2.take_calls()[0].parameters["IncludeManagedResources"], "true");
}

#[test]
fn our_taint_comes_off_a_ready_node_before_ec2_is_asked() {
    let world = world();
    world.add(&[NodeSpec::ready("back", &instance_id(1)).released()]);
    let admin = world.admin.clone();
    let (taints, seen_by_ec2) = std::sync::mpsc::channel();
    world.ec2.hook(move |_| {
        taints.send(admin.out_of_service_taint("back")).unwrap();
        Some(ec2_error(403, "UnauthorizedOperation"))
    });

    let run = world.function().sweep();

    assert_eq!(seen_by_ec2.try_iter().collect::<Vec<_>>(), [None]);
    assert_eq!(world.admin.out_of_service_taint("back"), None);
    assert_eq!(run.verdicts()[0], "back keep ready restore");
}
