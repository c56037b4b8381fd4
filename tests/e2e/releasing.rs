//! `release` for several Nodes, and what it tells the person first.

use serde_json::json;

use crate::support::*;
use crate::world::*;

#[test]
fn release_takes_names_and_ids_under_one_question_and_says_what_is_at_stake() {
    let (world, (vpc, subnet)) = (World::apart(), MOTO.create_network());
    let world = world.with("REAPER_VPC", &vpc);
    let [server, worker] = ["10.0.55.1", "10.0.55.2"].map(|address| MOTO.launch_at(&subnet, address));
    let group = [
        ("Action", "CreateTags"),
        ("ResourceId.1", &worker),
        ("Tag.1.Key", "aws:autoscaling:groupName"),
        ("Tag.1.Value", "workers"),
    ];
    MOTO.query("ec2", &group);
    world.add(&[
        NodeSpec::dead("server", &server)
            .at("10.0.55.1")
            .not_ready_for(0)
            .label("node-role.kubernetes.io/control-plane", ""),
        NodeSpec::dead("worker", &worker).at("10.0.55.2").not_ready_for(0),
        NodeSpec::dead("gone", &MOTO.launch_terminated()),
        NodeSpec::ready("live", &MOTO.launch()),
    ]);
    add_pod(&world.admin, "db-0", "worker", |_| ());
    let all = format!("release server {worker} node/gone --stop");

    assert_contains(&world.cli(&format!("{all} live --yes")).exits(1).stderr, "live is Ready");
    assert_contains(&world.cli(&format!("release {}", instance_id(7))).exits(2).stderr, "No Node names");
    assert_eq!(world.admin.out_of_service_taint("gone"), None);

    let ran = Ran::of(&mut world.command(&format!("{all} -o json")), "y\n").exits(0);

    assert_eq!(ran.stderr.matches("[y/N]").count(), 1);
    for part in [
        "server is a control-plane Node",
        "Auto Scaling group, workers,",
        "that wait: default/db-0",
        "Stop 2 instances",
    ] {
        assert_contains(&ran.stderr, part);
    }
    let actions = Vec::from_iter(ran.json()["nodes"].as_array().unwrap().iter().map(|node| node["actions"].clone()));
    assert_eq!(actions, [json!(["release"]), json!(["stop", "release"]), json!(["stop", "release"])]);
    assert_eq!((&ran.json()["released"], world.admin.list(PODS).len()), (&json!(3), 1));
}
