//! Which regions are asked, and how far a failure in one reaches.

use super::scene::*;
use crate::decide::Question;
use crate::fixtures::{TERMINATED, ago};
use crate::model::Evidence;

fn live_in(region: &'static str) -> Scene {
    other(2).ready().evidence(running()).in_region(region)
}

/// No clue to its region, and down for long enough that this is no doubt.
fn clueless(evidence: Evidence, lives_in: &'static str) -> Scene {
    absent().evidence(evidence).in_region(lives_in).clued(&[]).with(|n| n.since = ago(3600)).renewed(3650)
}

#[test]
fn a_guessed_region_is_any_that_the_cluster_uses() {
    clueless(running(), "eu-west-1").beside(live_in("eu-west-1")).is("keep instance-alive");
    clueless(TERMINATED, "eu-west-1").beside(live_in("eu-west-1")).is("delete terminated delete");
    clueless(Evidence::Absent, "eu-west-1").beside(live_in("eu-west-1")).is("delete forgotten delete");
    clueless(Evidence::Absent, "us-east-1").is("delete forgotten delete");
    let excluded = live_in("eu-west-1").with(|n| n.in_scope = false);
    clueless(running(), "eu-west-1").beside(excluded).is("keep instance-alive");
}

#[test]
fn another_partition_is_not_guessed() {
    let excluded = live_in("cn-north-1").with(|n| n.in_scope = false);
    let scene = Scene { denied: Some("cn-north-1"), ..clueless(Evidence::Absent, "us-east-1") };
    scene.beside(excluded).is("delete forgotten delete");
}

#[test]
fn clues_that_disagree_are_all_followed_but_only_when_the_first_finds_nothing() {
    let torn = |scene: Scene| scene.clued(&["us-east-1", "eu-west-1"]);
    torn(absent().evidence(running()).in_region("eu-west-1")).is("keep instance-alive");
    assert_eq!(torn(absent().evidence(running())).decision().asked.len(), 1);
}

#[test]
fn a_denied_region_stops_only_the_nodes_that_could_be_in_it() {
    let denied = |scene: Scene| Scene { denied: Some("eu-west-1"), ..scene.beside(other(3).in_region("eu-west-1")) };
    denied(absent()).is("delete forgotten delete");
    denied(absent().beside(live_in("eu-west-1").clued(&[]))).is("delete forgotten delete");
    denied(clueless(Evidence::Absent, "us-east-1")).is("keep ec2-unknown Ec2Denied");
    denied(clueless(TERMINATED, "us-east-1")).is("delete terminated delete");
}

#[test]
fn a_healthy_node_in_a_second_region_is_not_marked_and_blinds_nothing() {
    let healthy = || other(3).ready().renewed(0).evidence(running()).in_region("eu-west-1").clued(&[]);
    healthy().beside(live_in("eu-west-1")).is("keep ready");
    absent().beside(healthy()).beside(live_in("eu-west-1")).is("delete forgotten delete");
    let unvouched = terminated().evidence(Evidence::Absent);
    unvouched.beside(healthy()).beside(live_in("eu-west-1")).is("wait unproven");
}

#[test]
fn ready_nodes_are_looked_up_only_in_regions_with_a_forgotten_node() {
    let elsewhere = live_in("eu-west-1");
    let question = Question::Instance(elsewhere.node.instance().unwrap().clone());
    let asks = |evidence| {
        let scene = absent().beside(elsewhere.clone()).beside(other(3).evidence(evidence).in_region("eu-west-1"));
        scene.decision().asked.contains(&question)
    };
    assert!(asks(Evidence::Absent) && !asks(TERMINATED));
}
