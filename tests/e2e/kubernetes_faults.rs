//! The API server, or something before it, misbehaves.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::*;
use crate::world::*;

fn world(dead: usize) -> World {
    let world = World::new().through_proxy().with_fake_ec2();
    world.add_terminated(dead);
    world
}

fn status(code: u16, reason: &str) -> Reply {
    Reply::new(code, json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": reason, "code": code}))
}

/// Each with its error type and a part of its fix.
fn faults() -> Vec<(Reply, &'static str, &'static str)> {
    vec![
        (status(401, "Unauthorized"), "KubernetesUnauthorized", "store a new one"),
        (status(403, "Forbidden"), "KubernetesForbidden", "Apply infra/rbac.yaml"),
        (status(500, "InternalError"), "KubernetesUnavailable", "check the API server and etcd"),
        (Reply::new(404, "<h1>404 Not Found</h1>"), "KubernetesBadReply", "any proxy"),
        (status(404, "NotFound"), "KubernetesBadReply", "any proxy"),
        (Reply::new(200, "<h1>Welcome</h1>"), "KubernetesBadReply", "any proxy"),
        (Reply::new(200, "{}"), "KubernetesBadReply", "any proxy"),
        (Reply::Short { announced: 999, body: "{".into() }, "KubernetesBadReply", "cut off"),
        (Reply::Endless, "KubernetesBadReply", "larger than"),
        (Reply::Reset, "KubernetesUnreachable", "security groups"),
        (Reply::Hang, "KubernetesUnreachable", "did not answer in time"),
    ]
}

fn sweep_under(
    world: &World,
    method: &'static str,
    path: &'static str,
    (fault, error_type, fix): (Reply, &str, &str),
) -> Invocation {
    let timeout = match fault {
        Reply::Hang => 6,
        Reply::Endless => 120,
        _ => 60,
    };
    world.proxy.fail(method, path, fault);
    let run = world.function_with_timeout(timeout).sweep();
    let message = run.failed_with(error_type);
    assert!(message.starts_with("Kubernetes at 127.0.0.1:") && message.contains(fix), "{message}");
    run
}

#[test]
fn a_failed_list_is_no_empty_cluster() {
    let world = world(1);
    for fault in faults() {
        let run = sweep_under(&world, "GET", "/nodes?", fault);
        assert_eq!((run.metric("SuccessfulSweeps"), run.metric("NodesOverdue")), (json!(0), json!(null)));
    }
    assert_eq!(world.admin.node_names(), ["dead-1"]);
}

#[test]
fn an_unreadable_lease_is_not_silent_and_blocks_no_other_node() {
    let world = world(0);
    for fault in faults() {
        world.add_terminated(2);
        let run = sweep_under(&world, "GET", "/leases/dead-1", fault);
        assert_eq!(run.verdicts(), ["dead-1 keep lease-unknown", "dead-2 delete terminated delete"]);
        assert_eq!(world.admin.node_names(), ["dead-1"]);
    }
}

#[test]
fn a_failed_delete_is_not_reported_as_done_and_blocks_no_other_node() {
    let world = world(0);
    for fault in faults() {
        world.add_terminated(2);
        let run = sweep_under(&world, "DELETE", "/nodes/dead-1", fault);
        assert_eq!(run.verdicts(), ["dead-1 delete terminated", "dead-2 delete terminated delete"]);
        assert_eq!(run.report()["nodes"][0]["gone"], false);
    }
}

#[test]
fn an_api_server_that_is_down_fails_the_run() {
    let mut world = world(1);
    world.use_kubeconfig(&world.kubeconfig(&format!("https://127.0.0.1:{}", free_port()), "token"));
    assert_contains(world.function().sweep().failed_with("KubernetesUnreachable"), "Connection refused");
}

#[test]
fn endless_conflicts_are_given_up() {
    let world = world(2);
    world.proxy.fail("DELETE", "/nodes/dead-1", status(409, "Conflict"));
    assert_contains(world.function().sweep().failed_with("KubernetesConflict"), "Node dead-1 kept changing");
    assert_eq!(world.admin.node_names(), ["dead-1"]);
}

#[test]
fn a_list_that_expires_midway_starts_again() {
    let world = world(1);
    world.add(&(0..300).map(|n| NodeSpec::ready(&format!("a-{n}"), "").provider_id("")).collect::<Vec<_>>());
    world.proxy.fail("GET", "continue=", status(410, "Expired"));
    assert_contains(world.function().sweep().failed_with("KubernetesUnavailable"), "starts it again");

    let expired = AtomicUsize::new(0);
    world.proxy.hook(move |request, forward| {
        match request.is("GET", "continue=") && expired.fetch_add(1, Ordering::SeqCst) == 0 {
            true => status(410, "Expired"),
            false => forward(),
        }
    });
    assert_eq!(world.function().sweep().ok()["counts"], json!({"terminated": 1, "unmanaged": 300}));
}

#[test]
fn a_list_that_never_ends_is_refused() {
    let (world, pages) = (world(0), AtomicUsize::new(0));
    world.proxy.hook(move |_, _| {
        Reply::new(
            200,
            json!({"items": [], "metadata": {"continue": pages.fetch_add(1, Ordering::SeqCst).to_string()}}),
        )
    });
    assert_contains(world.function().sweep().failed_with("KubernetesBadReply"), "paged without end");
}

#[test]
fn retry_after_is_honoured_and_the_lease_is_read_again_after_it() {
    let world = world(1);
    let (admin, refused_at) = (world.admin.clone(), Mutex::new(None));
    world.proxy.hook(move |request, forward| match &mut *refused_at.lock().unwrap() {
        at @ None if request.is("DELETE", "/nodes/") => {
            *at = Some(Instant::now());
            admin.renew_lease("dead-1", ago(0));
            Reply::new(429, "Too many requests, please try again later.").header("retry-after", 2)
        }
        Some(at) if at.elapsed() < Duration::from_secs(2) => status(403, "came back before Retry-After"),
        _ => forward(),
    });
    let run = world.function().sweep();
    run.ok();
    assert_eq!(run.verdicts(), ["dead-1 wait kubelet-alive"]);
}

#[test]
fn a_retry_after_beyond_the_deadline_ends_the_run() {
    let world = world(1);
    world.proxy.fail("GET", "/nodes?", Reply::new(429, "busy").header("retry-after", 3600));
    assert_contains(world.function_with_timeout(20).sweep().failed_with("KubernetesThrottled"), "429");
    assert_eq!(world.proxy.take_calls().len(), 1);
}

#[test]
fn connections_that_went_stale_between_invocations_are_replaced() {
    let world = world(8);
    let mut function = world.function_with_timeout(60);
    assert_eq!(function.sweep().ok()["deleted"], 8);

    world.add_terminated(1);
    world.proxy.server.strand_connections();
    world.ec2.server.strand_connections();

    assert_eq!(function.sweep().ok()["deleted"], 1);
}

#[test]
fn a_delete_whose_answer_was_lost_still_leaves_its_trace() {
    let world = world(1);
    world.proxy.hook(|request, forward| match (forward(), request.is("DELETE", "/nodes/")) {
        (_, true) => Reply::Reset,
        (reply, false) => reply,
    });
    assert_eq!(world.function().sweep().ok()["deleted"], 1);
    assert_eq!(world.admin.event_reasons("dead-1"), ["NodeDeleted"]);
}

#[test]
fn failing_to_write_events_blocks_nothing() {
    let world = world(0);
    for fault in [status(403, "Forbidden"), Reply::Hang] {
        world.add_terminated(40);
        world.proxy.fail("POST", "/events", fault);
        let run = world.function_with_timeout(30).sweep();
        assert_eq!(run.ok()["deleted"], 40);
        assert_contains(&run.log, "Kubernetes Event");
    }
}

#[test]
fn a_rate_limit_on_events_holds_back_no_other_call() {
    let world = world(100);
    world.proxy.fail("POST", "/events", Reply::new(429, "event rate limit").header("retry-after", 3600));
    assert_eq!(world.function_with_timeout(60).sweep().ok()["deleted"], 100);
}

#[test]
fn a_refused_delete_still_fails_the_run_after_a_later_census() {
    let world = world(0).with("REAPER_MAX_WAIT", "20").with("REAPER_GRACE", "4");
    world.add(&[
        NodeSpec::ready("witness", &world.place(1, "running", "10.0.0.1")).at("10.0.0.1"),
        NodeSpec::dead("refused", &instance_id(2)).at("10.0.0.2"),
        NodeSpec::dead("later", &instance_id(3)).at("10.0.0.3").not_ready_for(0),
    ]);
    world.proxy.fail("DELETE", "/nodes/refused", status(403, "Forbidden"));
    world.function().sweep().failed_with("KubernetesForbidden");
    assert_eq!(world.admin.node_names(), ["refused", "witness"]);
}
