//! How long a delete is held for volumes.

use jiff::Timestamp;

use super::scene::*;
use crate::decide::{Answer, Question};
use crate::failure::Kind;
use crate::fixtures::{NOW, TERMINATED, ago};
use crate::model::Taint;

pub fn foreign_taint(time_added: Option<Timestamp>) -> Taint {
    Taint {
        value: Some("nodeshutdown".into()),
        time_added: time_added.map(|time| time.to_string()),
        ..Taint::ours(NOW)
    }
}

pub fn released(scene: Scene, seconds_ago: i64, volumes: usize) -> Scene {
    scene.with(|n| (n.taints, n.volumes_attached) = (vec![Taint::ours(ago(seconds_ago))], volumes))
}

fn dead(number: u32) -> Scene {
    other(number).evidence(TERMINATED)
}

pub fn among(down: u32, scene: Scene) -> Scene {
    (1..down).fold(scene, |scene, number| scene.beside(dead(number)))
}

#[test]
fn the_hold_is_two_minutes_for_up_to_three_nodes_and_ten_for_more() {
    for (down, hold) in [(1, 120), (3, 120), (4, 600)] {
        among(down, released(terminated(), hold - 1, 1)).is("wait releasing");
        among(down, released(terminated(), hold, 1)).is("delete terminated delete");
        among(down, released(terminated(), 1, 0)).is("delete terminated delete");
    }
    among(3, released(terminated(), 120, 1)).beside(other(9).ready()).is("delete terminated delete");
    released(terminated(), 1, 1).set("REAPER_RELEASE", "off").is("delete terminated delete");
}

#[test]
fn only_nodes_that_went_down_or_were_released_lately_make_a_lost_zone() {
    let beside_three = |edit: &dyn Fn(Scene) -> Scene| {
        (1..=3).fold(released(terminated(), 120, 1), |all, n| all.beside(edit(dead(n))))
    };
    let down_for = |seconds| move |scene: Scene| scene.with(|n| (n.since, n.in_scope) = (ago(seconds), false));
    beside_three(&down_for(1319)).is("wait releasing");
    beside_three(&down_for(1320)).is("delete terminated delete");
    beside_three(&|scene| released(down_for(90_000)(scene), 1199, 0)).is("wait releasing");
    beside_three(&|scene| released(down_for(90_000)(scene), 1200, 0)).is("delete terminated delete");
}

#[test]
fn someone_elses_taint_holds_the_delete_if_it_evicts() {
    let tainted = |taint| terminated().with(|n| (n.taints, n.volumes_attached) = (vec![taint], 1));
    tainted(Taint { effect: "NoSchedule".into(), ..foreign_taint(None) }).is("wait releasing release");
    tainted(foreign_taint(Some(ago(119)))).is("wait releasing");
    tainted(foreign_taint(None)).with(|n| n.since = ago(239)).is("wait releasing");
    tainted(foreign_taint(None)).with(|n| n.since = ago(240)).is("delete terminated delete");
    tainted(foreign_taint(None)).with(|n| n.since = ago(5)).is("wait in-grace");
}

#[test]
fn a_short_hold_ends_only_on_a_list_from_after_its_end() {
    let lists = |age, listed| {
        let scene = released(terminated(), age, 1);
        scene.decide_from(&mut scene.known(ago(listed)), NOW).asked.contains(&Question::Nodes)
    };
    assert!(lists(121, 2) && !lists(121, 1) && lists(599, 500) && !lists(600, 500));
    let scene = released(terminated(), 121, 1);
    let mut known = scene.known(ago(2));
    known.learn(seen(Answer::Nodes(Err(failure(Kind::KubernetesUnavailable))), NOW));
    assert_eq!(scene.decide_from(&mut known, NOW).summary(), "keep nodes-unknown KubernetesUnavailable");
}

#[test]
fn four_released_nodes_of_a_lost_zone_stay_until_its_last_hold_ends() {
    let zone = |own: u32, last: Scene| {
        let others = (1..=5).filter(|number| *number != own).map(|number| released(dead(number), 200, 0));
        others.fold(released(dead(own), 200, 0).beside(last), Scene::beside)
    };
    let held = |seconds_ago| released(dead(9), seconds_ago, 1);
    zone(4, held(599)).is("wait releasing");
    assert!(zone(4, held(599)).explanation().contains("other dead Nodes"));
    zone(5, held(599)).is("delete terminated delete");
    zone(4, held(600)).is("delete terminated delete");
    zone(4, held(5).with(|n| n.deleting_since = Some(NOW))).is("delete terminated delete");
    zone(4, held(5).with(|n| n.in_scope = false)).is("delete terminated delete");
    released(dead(1), 200, 0).beside(held(5)).is("delete terminated delete");
}
