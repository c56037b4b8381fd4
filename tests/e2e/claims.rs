//! A claim that a live Node can use stays, and no other is left in silence.

use serde_json::{Value, json};

use crate::support::*;
use crate::workloads::{CLAIMS, HOSTNAME, bind, denied, names};
use crate::world::*;

const VOLUMES: &str = "/api/v1/persistentvolumes";
const KEY: &str = "example.com/node";

pub fn with_local_volumes() -> World {
    let world = World::apart().with_fake_ec2().through_proxy().with("REAPER_LOCAL_VOLUMES", "true");
    world.apply_optional("local-volumes");
    bind(&world, "probe", false, HOSTNAME, &["nowhere"]);
    denied(&world, &format!("{CLAIMS}/probe"), "only a claim that is labelled");
    world.admin.must("DELETE", &format!("{CLAIMS}/probe"), Value::Null);
    world
}

pub fn dead(world: &World, name: &str, number: usize) -> NodeSpec {
    world.ec2.set(&instance_id(number), "terminated");
    NodeSpec::dead(name, &instance_id(number)).label(HOSTNAME, name)
}

fn commands(report: &Value) -> Vec<&str> {
    report["follow_ups"].as_array().unwrap().iter().map(|task| task["command"].as_str().unwrap()).collect()
}

#[test]
fn a_claim_stays_while_another_node_has_the_label_that_pins_it() {
    let world = with_local_volumes();
    let live = |name| NodeSpec::ready(name, &world.place(9, "running", "10.0.0.9"));
    world.add(&[dead(&world, "db", 1).label(KEY, "db"), live("db-2").label(KEY, "db")]);
    bind(&world, "shared", true, KEY, &["db"]);
    let run = world.function().sweep();
    assert_eq!((run.verdicts(), commands(run.ok())), (vec!["db delete terminated delete".into()], vec![]));

    // The replacement joins once the sweep has listed the Nodes, and is waiting out the grace.
    world.add(&[dead(&world, "old", 2).not_ready_for(116)]);
    bind(&world, "taken-up", true, HOSTNAME, &["old"]);
    let (admin, replacement) = (world.admin.clone(), live("new").label(HOSTNAME, "old"));
    world.proxy.before_first("PATCH", "/nodes/old", move || _ = admin.must("POST", "/api/v1/nodes", replacement.json));
    let world = world.with("REAPER_MAX_WAIT", "30");
    assert_eq!(world.function().sweep().verdicts(), ["old delete terminated release delete"]);
    assert_eq!(names(&world, CLAIMS), ["shared", "taken-up"]);
}

#[test]
fn a_claim_of_two_dead_nodes_or_of_a_pruned_one_is_a_follow_up() {
    let world = with_local_volumes();
    world.add(&[dead(&world, "a", 1).label(KEY, "a"), dead(&world, "b", 2).label(KEY, "a")]);
    bind(&world, "of-both", true, KEY, &["a"]);
    assert_eq!(commands(world.function().sweep().ok()), ["kubectl -n default delete pvc of-both"]);

    let live = NodeSpec::ready("live", &world.place(9, "running", "10.0.0.9")).at("10.0.0.9");
    world.add(&[live, NodeSpec::dead("stock", "").k3s("10.0.0.1").label(HOSTNAME, "stock")]);
    bind(&world, "pruned", true, HOSTNAME, &["stock"]);
    assert_contains(&world.cli("prune --yes").exits(0).stdout, "kubectl -n default delete pvc pruned");
    assert_eq!(
        (names(&world, CLAIMS), world.admin.node_names()),
        (vec!["of-both".into(), "pruned".into()], vec!["live".into()])
    );
}

#[test]
fn an_impossible_claim_ref_holds_up_no_other_claim_and_forges_no_line() {
    let world = with_local_volumes();
    world.add(&[dead(&world, "db", 1)]);
    bind(&world, "data", true, HOSTNAME, &["db"]);
    for (number, name) in ["a/b", "..", "", "x\n INFO forged \u{202e}"].into_iter().enumerate() {
        let mut volume = local_volume(&format!("bad-{number}"), HOSTNAME, &["db"]);
        volume["spec"]["claimRef"] = json!({"namespace": "default", "name": name, "uid": "u"});
        world.admin.must("POST", VOLUMES, volume);
    }
    let ran = world.cli("sweep --yes -vv").exits(0);
    assert!(!ran.stderr.contains("\n INFO forged") && !ran.stderr.contains('\u{202e}'), "{}", ran.stderr);
    assert_eq!((names(&world, CLAIMS).len(), world.admin.node_names().len()), (0, 0));
}
