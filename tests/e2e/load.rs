//! How many calls things take. How long they take is in benches/.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::support::*;
use crate::world::*;

fn world() -> World {
    World::new().through_proxy().with_fake_ec2()
}

fn lists(calls: &[Request]) -> usize {
    calls.iter().filter(|call| call.is("GET", "/nodes?") && !call.path.contains("continue=")).count()
}

#[test]
fn a_quiet_sweep_is_one_list_and_foreign_events_share_it() {
    let world = world();
    world.ec2.set(&instance_id(1), "running");
    world.add(&[NodeSpec::ready("live", &instance_id(1))]);
    let mut function = world.function();
    function.sweep().ok();
    assert_eq!(world.ec2.take_calls().len(), 1, "the first sweep looks at Ready Nodes");
    world.proxy.take_calls();

    function.sweep().ok();
    assert_eq!(world.proxy.take_calls().len(), 1);

    world.ec2.set(&instance_id(100), "terminated");
    world.add(&[NodeSpec::dead("joined-since", &instance_id(100))]);
    for number in 101..=200 {
        function.invoke(terminated_event(&instance_id(number))).ok();
    }
    assert!(lists(&world.proxy.take_calls()) <= 1);
    assert_eq!(world.ec2.take_calls().len(), 0);
    assert_eq!(function.sweep().verdicts(), ["joined-since delete terminated delete"]);
}

#[test]
fn a_queue_batch_is_one_run_and_a_bad_message_does_not_spoil_it() {
    let world = world();
    world.add_terminated(31);
    let bodies =
        (1..=30).chain([1, 999]).map(|number| terminated_event(&instance_id(number)).to_string()).chain(["{".into()]);

    let run = world.function().invoke(queue_batch(bodies));

    assert_eq!(world.admin.node_names(), ["dead-31"]);
    assert_contains(run.ok()["notes"][0].as_str().unwrap(), "Dropped 1 message");
    assert_eq!((lists(&world.proxy.take_calls()), world.ec2.take_calls().len()), (1, 1));
}

#[test]
fn a_lost_zone_takes_few_ec2_calls_bounded_concurrency_and_log_lines_that_fit() {
    let world = world();
    world.add_terminated(650);
    let (open, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let peak = most.clone();
    world.proxy.hook(move |_, forward| {
        peak.fetch_max(open.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        let reply = forward();
        open.fetch_sub(1, Ordering::SeqCst);
        reply
    });

    let run = world.function().sweep();

    assert_eq!((&run.ok()["deleted"], run.ok()["nodes"].as_array().unwrap().len()), (&json!(650), 650));
    let mut batches: Vec<_> = world.ec2.take_calls().iter().map(|call| call.filtered.len()).collect();
    batches.sort();
    assert_eq!(batches, [50, 200, 200, 200]);
    assert!((2..=32).contains(&most.load(Ordering::SeqCst)));
    assert!(run.log.lines().all(|line| line.len() < 256_000));
    let logged = run.report();
    let (listed, omitted) = (logged["nodes"].as_array().unwrap().len(), logged["nodes_omitted"].as_u64().unwrap());
    assert!(omitted > 0 && listed as u64 + omitted == 650 && logged["counts"] == json!({"terminated": 650}));
}

#[test]
fn a_run_out_of_time_reports_what_is_left_and_the_next_goes_on() {
    let world = world();
    world.add_terminated(200);
    world.proxy.hook(|request, forward| {
        std::thread::sleep(Duration::from_millis(if request.is("GET", "/leases/") { 700 } else { 0 }));
        forward()
    });

    let first = world.function_with_timeout(8).sweep();

    let report = first.report();
    assert!(
        first.result.is_err() && report["unfinished"].as_u64() > Some(0) && report["deleted"].as_u64() > Some(0),
        "{report}"
    );
    assert!(report["errors"].as_array().unwrap().iter().any(|error| error["type"] == "DeadlineReached"));
    world.proxy.heal();
    world.function().sweep().ok();
    assert_eq!(world.admin.node_names(), [""; 0]);
}
