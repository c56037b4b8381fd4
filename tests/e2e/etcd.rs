//! `etcd-prune`, on a real three-member etcd with TLS.

use crate::support::*;
use crate::world::*;

#[test]
fn a_dead_member_goes_and_a_replacement_joins_and_every_doubt_is_refused() {
    let (world, mut etcd) = (World::new().with_fake_ec2(), EtcdCluster::start());
    let launch = |number: usize| {
        world.ec2.set(&instance_id(number), "running");
        world.ec2.place(&instance_id(number), &format!("127.0.0.{number}"));
    };
    let command = format!("etcd-prune {}", etcd.flags());
    let prune = |flags: &str| world.cli(&format!("{command} {flags}"));
    let refused = |why: &str| assert_contains(&prune("--yes").exits(1).stdout, why);
    (1..=3).for_each(launch);
    assert_contains(&prune("--yes").exits(0).stdout, "Nothing to do");

    let id = etcd.add(9, "");
    refused("it has not started yet");
    refused(&format!("run `etcdctl member remove {id}`"));
    etcd.etcdctl(&format!("member remove {id}"));

    launch(9);
    etcd.add(9, "--learner");
    refused("holds its address, and is running");
    world.ec2.set(&instance_id(9), "terminated");
    assert_contains(&prune("--yes").exits(0).stdout, " removed");
    assert!(!etcd.etcdctl("member list").contains("127.0.0.9"));

    // From here, a member that is cut off looks just like this one.
    etcd.kill(3);
    etcd.wait_until_healthy();
    refused("holds its address, and is running");
    world.ec2.set(&instance_id(3), "terminated");
    world.add(&[NodeSpec::dead("server-3", &instance_id(3))]);
    refused("it has the Node server-3");
    world.clear();
    world.ec2.hook(|_| Some(Reply::new(200, ec2_page(&[], ""))));
    refused("Check --profile");
    world.ec2.hook(|_| None);
    assert_contains(&prune("--yes --dry-run").exits(0).stdout, "(server-3) would be removed");
    assert_contains(&prune("").exits(3).stderr, "(context default), AWS region us-east-1");
    assert_contains(&etcd.etcdctl("member list"), "server-3");

    let removed = prune("--yes -v").exits(0);
    assert_contains(&removed.stdout, "(server-3) removed");
    let logged = |field| removed.stderr.find(&format!("{field}=\"remove-member\"")).expect(&removed.stderr);
    assert!(logged("sending") < logged("action"));
    etcd.add(4, "");
    etcd.run(4, &[1, 2, 4], "existing");
    etcd.wait_until_healthy();
    assert_contains(&prune("").exits(0).stdout, "server-4");

    [2, 4].into_iter().for_each(|number| etcd.kill(number));
    world.ec2.set(&instance_id(2), "terminated");
    refused("which is no quorum");
}

#[test]
fn missing_certificates_are_a_usage_error_that_names_the_flag() {
    let ran = World::new().cli("etcd-prune --cacert no-such-file").exits(2);
    assert_contains(
        &ran.stderr,
        "no-such-file could not be read (entity not found). Run this as root on a kubeadm server, or pass --cacert",
    );
}
