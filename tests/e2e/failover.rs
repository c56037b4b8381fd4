//! Several addresses for one cluster.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::*;
use crate::world::*;

#[test]
fn a_run_outlives_the_server_whose_node_it_deletes() {
    let mut world = World::new().with_fake_ec2();
    let (first, url) = world.api_server(free_port(), "");
    world.set("REAPER_API_SERVER", &format!("{url}, {}", world.admin.url));
    let (mut warm, mut other) = (world.function(), world.function());
    for function in [&mut warm, &mut other] {
        assert_eq!(format!("https://{}", function.sweep().ok()["cluster"].as_str().unwrap()), url);
    }

    // A machine that has lost its power answers nothing, and closes no connection.
    kill_process(Pid::from_raw(first.pid() as i32).unwrap(), Signal::STOP).unwrap();
    world.add_terminated(1);
    let run = warm.sweep();
    assert_eq!(run.verdicts(), ["dead-1 delete terminated delete"]);
    assert_eq!(run.log.matches("so we move to").count(), 1);
    assert!(!warm.sweep().log.contains("so we move to"));

    drop(first);
    world.add_terminated(1);
    assert_eq!(other.sweep().verdicts(), ["dead-1 delete terminated delete"]);
    let checkup = other.invoke(json!({"action": "doctor"})).ok().clone();
    let checks = checkup["checks"].as_array().unwrap().iter();
    let servers = checks.filter(|check| check["name"].as_str().unwrap().starts_with("server: "));
    assert_eq!(Vec::from_iter(servers.map(|check| &check["status"])), ["warn", "pass"]);
}

/// The world's own proxy is the first address.
fn with_two_proxies() -> (World, Proxy) {
    let mut world = World::new().with_fake_ec2();
    let second = Proxy::start(&world.admin);
    world.set("REAPER_API_SERVER", &format!("{},{}", world.proxy.server.url(), second.server.url()));
    (world, second)
}

#[test]
fn a_5xx_or_a_failed_handshake_moves_a_run_on_and_a_403_does_not() {
    let (mut world, second) = with_two_proxies();
    world.add_terminated(1);
    world.proxy.fail("GET", "/nodes", Reply::new(403, "{}"));
    world.function().sweep().failed_with("KubernetesForbidden");
    assert_eq!(second.take_calls().len(), 0);

    world.proxy.fail("GET", "/nodes", Reply::new(503, "{}"));
    assert_eq!(world.function().sweep().verdicts(), ["dead-1 delete terminated delete"]);

    world.add_terminated(1);
    let not_in_its_certificate = world.admin.url.replace("127.0.0.1", "localhost");
    world.set("REAPER_API_SERVER", &format!("{not_in_its_certificate},{}", world.admin.url));
    assert_eq!(world.function().sweep().verdicts(), ["dead-1 delete terminated delete"]);
}

#[test]
fn a_delete_that_the_dying_server_applied_is_settled_and_not_repeated() {
    let (world, second) = with_two_proxies();
    world.add_terminated(1);
    world.proxy.hook(|request, forward| {
        let reply = forward();
        if request.is("DELETE", "/nodes/") { Reply::Hang } else { reply }
    });

    let run = world.function().sweep();

    assert_eq!(run.ok()["deleted"], 1);
    let calls = second.take_calls();
    assert!(
        calls.iter().any(|call| call.is("GET", "/nodes/dead-1")) && !calls.iter().any(|call| call.method == "DELETE")
    );
}

#[test]
fn a_cluster_that_is_slow_at_every_address_is_still_served() {
    let (world, second) = with_two_proxies();
    world.add_terminated(1);
    for proxy in [&world.proxy, &second] {
        proxy.hook(|request, forward| {
            if request.is("GET", "limit=250") {
                std::thread::sleep(std::time::Duration::from_secs(3));
            }
            forward()
        });
    }
    assert_eq!(world.function().sweep().verdicts(), ["dead-1 delete terminated delete"]);
}
