//! The self-check blames the right hop.

use serde_json::{Value, json};

use crate::support::*;
use crate::world::*;

/// Each check that did not pass, as "STATUS NAME: DETAIL".
fn findings(world: &World) -> Vec<String> {
    let run = world.function().invoke(include_str!("../../events/doctor.json"));
    let checks = run.ok()["checks"].as_array().unwrap();
    assert_eq!(run.ok()["ok"], checks.iter().all(|check| check["status"] != "fail"));
    let describe = |check: &Value| ["status", "name", "detail"].map(|field| check[field].as_str().unwrap()).join(" | ");
    checks.iter().filter(|check| check["status"] != "pass").map(describe).collect()
}

#[track_caller]
fn assert_blames(world: &World, finding: &str, fix: &str) {
    let findings = findings(world);
    assert!(findings[0].starts_with(finding) && findings[0].contains(fix), "{findings:#?}");
}

#[test]
fn a_healthy_set_up_passes_and_nothing_is_changed() {
    let world = World::new();
    world.add(&[NodeSpec::ready("live", &MOTO.launch()), NodeSpec::dead("dead", &MOTO.launch_terminated())]);
    assert_eq!(findings(&world), [""; 0]);
    assert_eq!(world.admin.node_names(), ["dead", "live"]);
}

#[test]
fn each_broken_hop_is_named_with_its_fix() {
    let mut world = World::new();
    let (healthy, url) = (world.variables.clone(), world.admin.url.clone());
    world.ec2.hook(|_| Some(ec2_error(403, "UnauthorizedOperation")));
    let refusing_ec2 = world.ec2.server.url();
    let stored = |text: String| {
        vec![("KUBECONFIG", String::new()), ("REAPER_KUBECONFIG_SECRET", MOTO.create_secret("SecretString", &text))]
    };
    for (variables, finding, fix) in [
        (vec![("REAPER_GRACE", "soon".into())], "fail | settings", "Set it to a duration"),
        (vec![("AWS_SECRET_ACCESS_KEY", String::new())], "fail | settings", "AWS_SECRET_ACCESS_KEY is not set"),
        (
            vec![("KUBECONFIG", String::new()), ("REAPER_KUBECONFIG_SECRET", "missing".into())],
            "fail | secret",
            "Check the name and the region",
        ),
        (stored("not: [yaml".into()), "fail | kubeconfig", "kubectl config view"),
        (
            stored(world.kubeconfig(&format!("https://127.0.0.1:{}", free_port()), "t")),
            "fail | api-server",
            "security groups",
        ),
        (stored(world.kubeconfig(&url.replace("127.0.0.1", "localhost"), "t")), "fail | tls", "certificate authority"),
        (stored(world.kubeconfig(&url, "revoked")), "fail | credential", "store a new one"),
        (vec![("AWS_ENDPOINT_URL_EC2", refusing_ec2)], "fail | ec2", "allow ec2:DescribeInstances"),
        (vec![("REAPER_DRY_RUN", "true".into())], "warn | settings", "unset REAPER_DRY_RUN"),
    ] {
        world.variables = healthy.clone();
        variables.iter().for_each(|(name, value)| world.set(name, value));
        assert_blames(&world, finding, fix);
    }
}

#[test]
fn nodes_that_cannot_be_identified_or_seen_are_a_failure() {
    let world = World::new();
    assert_blames(&world, "fail | nodes", "Check REAPER_SELECTOR");
    world.add(&[NodeSpec::ready("stock", "").k3s("10.0.0.1")]);
    assert_blames(&world, "fail | nodes | Can identify 0 of 1 Node", "REAPER_ADOPT=true");
    world.add(&[NodeSpec::ready("other-account", &instance_id(1))]);
    assert_blames(
        &world,
        "fail | nodes | Can identify 1 of 2 Nodes in scope, and EC2 lists 0",
        "check the account and region",
    );
    world.add(&[NodeSpec::ready("ours", &MOTO.launch())]);
    assert_blames(&world, "warn | nodes | Can identify 2 of 3 Nodes in scope, and EC2 lists 1", "1 Ready Node");
}

#[test]
fn a_lost_right_shows_in_doctor_and_in_a_quiet_sweep() {
    let mut world = World::new();
    world.add(&[NodeSpec::ready("live", &MOTO.launch())]);
    world.kubectl(&["create", "serviceaccount", "reader"]);
    world.kubectl(&["create", "clusterrole", "reader", "--verb=get,list", "--resource=nodes,leases"]);
    world.kubectl(&[
        "create",
        "clusterrolebinding",
        "reader",
        "--clusterrole=reader",
        "--serviceaccount=default:reader",
    ]);
    let token =
        world.admin.must("POST", "/api/v1/namespaces/default/serviceaccounts/reader/token", json!({"spec": {}}));
    let token = token["status"]["token"].as_str().unwrap();
    wait_for("the binding", 30, || {
        (world.admin.with_token(token).send("GET", "/api/v1/nodes", &Value::Null).0 == 200).then_some(())
    });
    world.use_kubeconfig(&world.kubeconfig(&world.admin.url, token));

    let findings = findings(&world);

    // The token lasts an hour and is new, so it is no finding.
    let denied = ["fail | rbac: patch nodes", "fail | rbac: delete nodes", "warn | rbac: create events"];
    assert_eq!(findings[..3], denied.map(|right| format!("{right} | Denied. Apply infra/rbac.yaml.")));
    assert_contains(&findings[3], "warn | rbac: get events | Denied, so a Node that flaps");
    assert_contains(&findings[4], "warn | rbac: list persistentvolumes | Denied, so a claim");
    let mut function = world.function();
    for _ in 0..2 {
        assert_contains(
            function.sweep().failed_with("KubernetesForbidden"),
            "does not let us patch nodes, delete nodes",
        );
    }
    world.with("REAPER_DRY_RUN", "true").function().sweep().ok();
}

#[test]
fn it_prints_the_version_and_warns_of_a_wrong_vpc_and_of_a_credential_that_is_not_confined() {
    let (vpc, subnet) = MOTO.create_network();
    let mut world = World::new().with("REAPER_VPC", &vpc);
    world.add(&[NodeSpec::ready("live", &MOTO.launch_at(&subnet, "10.0.7.1")).at("10.0.7.1")]);
    assert_eq!(findings(&world), [""; 0]);
    assert_contains(&world.cli("doctor -v").exits(0).stdout, concat!("ec2-node-reaper ", env!("CARGO_PKG_VERSION")));

    world.set("REAPER_VPC", &MOTO.create_network().0);
    assert_blames(&world, "warn | vpc", "No Ready Node's address is in REAPER_VPC");

    world.set("REAPER_VPC", "");
    world.use_kubeconfig(&world.kubeconfig(&world.admin.url, &world.admin.token));
    let (before, findings) = (world.admin.node("live"), findings(&world));
    assert!(findings[0].starts_with("warn | privilege") && findings[0].contains("system:masters"), "{findings:?}");
    assert!(findings[1].starts_with("warn | policy") && findings[1].contains("does not bind"), "{findings:?}");
    assert_eq!(world.admin.node("live"), before);
}
