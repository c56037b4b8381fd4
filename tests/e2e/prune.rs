//! `prune`: a backlog of dead Nodes that were never adopted.

use crate::support::*;
use crate::world::*;

fn dead(name: &str, address: &str) -> NodeSpec {
    NodeSpec::dead(name, "").k3s(address)
}

/// One Ready Node, and two dead ones that are due.
fn backlog() -> World {
    let world = World::new().with_fake_ec2();
    world.place(1, "running", "10.0.0.1");
    world.place(2, "terminated", "10.0.0.2");
    world.add(&[NodeSpec::ready("ready", "").k3s("10.0.0.1"), dead("dead-a", "10.0.0.2"), dead("dead-b", "10.0.0.3")]);
    world
}

#[test]
fn two_hundred_dead_nodes_go_after_one_yes_and_each_doubtful_one_is_listed_and_left() {
    let world = backlog();
    world.place(3, "stopped", "10.0.0.4");
    world.ec2.set(&instance_id(4), "running");
    let left = [
        (NodeSpec::ready("ready", "").k3s("10.0.0.1"), "it is Ready".into()),
        (dead("heartbeating", "10.0.0.10").lease_age(-300), "heartbeating".into()),
        (dead("skipped", "10.0.0.11").label("ec2-node-reaper/skip", "true"), "marked skip".into()),
        (dead("server", "10.0.0.12").label("node-role.kubernetes.io/control-plane", ""), "control-plane".into()),
        (dead("elsewhere", "10.0.0.13").provider_id("hcloud://1"), "another provider".into()),
        (dead("ipv6", "2001:db8::1"), "no IPv4 InternalIP".into()),
        (dead("stopped", "10.0.0.4"), format!("primary one of {}", instance_id(3))),
        (dead("recent", "10.0.0.14").not_ready_for(10), "grace".into()),
        (dead(&instance_id(4), "10.0.0.15"), "EC2 lists the instance that it names".into()),
        (NodeSpec::dead("managed", &instance_id(5)).at("10.0.0.16"), "`sweep`".into()),
    ];
    world.add(&left.clone().map(|(node, _): (_, String)| node));
    world.add(&Vec::from_iter((0..198).map(|n| dead(&format!("old-{n}"), &format!("10.0.1.{n}")))));

    let shown = world.cli("prune").exits(3);
    let row = |name: &str| shown.stdout.lines().find(|line| line.starts_with(&format!("{name} "))).expect(name);
    left.iter().for_each(|(node, why)| assert_contains(row(&node.name), why));
    assert_contains(&row("dead-a").split_whitespace().collect::<Vec<_>>().join(" "), "dead-a 10.0.0.2 none 5m");
    assert_contains(&shown.stderr, "Delete 200 Nodes?");
    world.cli("prune --yes --dry-run").exits(0);
    world.function().sweep().ok();
    assert_eq!(world.node_count(), 210);

    assert_contains(&Ran::of(&mut world.command("prune"), "y\n").exits(0).stdout, "Deleted 200 of 200 Nodes.");

    let mut kept = left.map(|(node, _)| node.name);
    kept.sort();
    assert_eq!(world.admin.node_names(), kept);
    assert_contains(world.admin.events("dead-a")[0]["message"].as_str().unwrap(), "no instance holds its address");
}

#[test]
fn a_wrong_account_a_hybrid_cluster_or_a_failed_look_up_deletes_nothing() {
    let world = backlog().through_proxy();
    let refuses = |cause: &str| {
        let before = world.node_count();
        assert_contains(&Ran::of(&mut cli(&world.scratch, &world.variables, "prune --yes"), "").exits(1).stderr, cause);
        assert_eq!(world.node_count(), before);
    };
    world.ec2.hook(|_| Some(Reply::new(200, ec2_page(&[], ""))));
    refuses("the Ready Node ready");
    world.ec2.hook(|call| call.filtered.contains(&"10.0.0.3".into()).then(|| ec2_error(403, "UnauthorizedOperation")));
    refuses("UnauthorizedOperation");
    world.ec2.hook(|_| None);
    world.proxy.fail("GET", "/leases/dead-b", Reply::new(403, ""));
    refuses("the Lease of dead-b");
    world.proxy.heal();
    world.add(&[NodeSpec::ready("on-premises", "").k3s("192.0.2.1").label("ec2-node-reaper/skip", "true")]);
    refuses("the Ready Node on-premises");
    ["ready", "on-premises"].into_iter().for_each(|name| world.admin.set_ready(name, "Unknown", ago(300)));
    refuses("No Node is Ready");
}

#[test]
fn everything_is_checked_again_after_the_yes() {
    let world = backlog();
    world.add(&[dead("dead-c", "10.0.0.5")]);
    let meanwhile = || {
        world.place(3, "pending", "10.0.0.3");
        world.admin.renew_lease("dead-c", ago(-300));
        world.add(&[dead("never-shown", "10.0.0.6")]);
    };
    world.cli_with_a_late_yes("prune", meanwhile).exits(0);
    assert_eq!(world.admin.node_names(), ["dead-b", "dead-c", "never-shown", "ready"]);
}
