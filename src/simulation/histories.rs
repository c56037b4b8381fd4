//! Thousands of random histories. `SIMULATION_SEED=N` replays one; `SIMULATION_HISTORIES=N` runs more.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::task::spawn_local;
use tokio::time::sleep;

use super::disturbances::{disturb, kill_or_revive_the_controllers};
use super::fleet::{Fleet, TIMEOUT, simulate};
use super::landscape::{Landscape, one_in, pick};
use super::machine::{Machine, Power, Shown};
use super::operator::Operator;
use super::oracle::{self, Command, Terms};
use super::world::{Naming, World};
use crate::fixtures::{NOW, ago, instance};
use crate::reaper::Scope;
use crate::report::NodeReport;

const HISTORIES: u64 = 1000;
const STEPS: usize = 30;
const MINUTE: Duration = Duration::from_secs(60);

async fn history() -> World {
    let terms = Terms {
        grace: pick(&[0, 30, 120]),
        releases: !one_in(4),
        releases_stopped: one_in(2),
        evicts: one_in(2),
        deletes_claims: one_in(2),
        knows_its_vpc: !one_in(3),
        forgotten_limit: pick(&[1, 10, 10]),
    };
    let mut fleet = Fleet::new(terms);
    fleet.world().tell("settings", &format!("{terms:?}"));
    fleet.churn = pick(&[0.0, 0.3, 1.0]);
    let landscape = Landscape::populate(&mut fleet.world());
    match one_in(5) {
        true => calm_days(&fleet, &landscape, &terms).await,
        false => troubled_days(&fleet, &landscape).await,
    }
    sleep(MINUTE).await;
    fleet.world().advance();
    // Long enough for every doubt about an absent instance to end.
    sleep(66 * MINUTE).await;
    for _ in 0..2 {
        fleet.start(Scope::Sweep);
        sleep(MINUTE).await;
    }
    let last = fleet.invoke(Scope::Sweep, TIMEOUT).await.unwrap();
    last.nodes.iter().for_each(|node| fleet.world().tell("last verdict", &format!("{}: {}", node.name, node.detail)));
    let has_alarm = |node: &NodeReport| {
        node.stranded || node.overdue || ["mismatch", "ec2-blind", "over-limit", "unmanaged"].contains(&node.reason)
    };
    let alarmed: Vec<_> = last.nodes.into_iter().filter(has_alarm).map(|node| node.name).collect();
    fleet.world().advance();
    oracle::judge_end(&mut fleet.world(), &terms, &landscape, &alarmed);
    std::mem::replace(&mut fleet.world(), World::new())
}

/// Calls fail or crawl, processes are killed, and sweeps come when they like.
async fn troubled_days(fleet: &Fleet, landscape: &Landscape) {
    let set_faults = |rates| {
        let world = &mut *fleet.world();
        (world.failure_rate, world.kill_rate, world.slow_rate) = rates;
    };
    set_faults((pick(&[0.0, 0.03, 0.15]), pick(&[0.0, 0.01, 0.04]), pick(&[0.0, 0.02, 0.3])));
    // An event stays deliverable for ever, so it can be lost, doubled or overtaken.
    let mut events = Vec::new();
    if one_in(4) {
        landscape.neglect(&mut fleet.world());
    }
    fleet.is_troubled.set(true);
    for _ in 0..STEPS {
        if landscape.controllers_can_die && one_in(8) {
            kill_or_revive_the_controllers(&mut fleet.world(), !one_in(3));
        }
        let changed = if one_in(2) { disturb(landscape, &mut fleet.world()) } else { None };
        events.extend(changed.map(|index| instance(index as u32).id));
        match fastrand::u32(0..8) {
            0..4 if changed.is_some() => fleet.start(Scope::Event(events[events.len() - 1].clone())),
            0 if !events.is_empty() => {
                fleet.start(Scope::Queue(fastrand::choose_multiple(events.iter().cloned(), 3).into_iter().collect()))
            }
            1..4 => fleet.start(Scope::Sweep),
            4..7 => {
                let commands = [Command::Sweep, Command::Release, Command::Release, Command::Prune, Command::Adopt];
                let command = match pick(&commands) {
                    _ if one_in(20) => Command::SetProviderId,
                    _ if landscape.is_stock && one_in(2) => Command::Prune,
                    usual => usual,
                };
                spawn_local(Operator { fleet: fleet.clone(), landscape: landscape.clone() }.run(command));
            }
            _ => {}
        }
        let longest = pick(&[50, 3000, 3000, 30_000, 30_000, 90_000, 90_000, 400_000, 2_000_000]);
        sleep(Duration::from_millis(fastrand::u64(0..longest))).await;
    }
    set_faults((0.0, 0.0, 0.0));
    fleet.is_troubled.set(false);
    kill_or_revive_the_controllers(&mut fleet.world(), true);
}

/// Only machines fail, and a sweep runs every minute, so the oracle can hold us to the clock.
async fn calm_days(fleet: &Fleet, landscape: &Landscape, terms: &Terms) {
    let mut told = Vec::new();
    for second in 0..900 {
        sleep(Duration::from_secs(1)).await;
        if second % 60 == 0 {
            fleet.start(Scope::Sweep);
        }
        let mut world = fleet.world();
        // Not for a new machine: a process that has just listed the Nodes leaves a newer one to the sweep.
        if let Some(index) = one_in(60).then(|| disturb(landscape, &mut world)).flatten()
            && world.machines[index].shown(world.now()) == Shown::Terminated
            && world.now().duration_since(world.machines[index].launched).as_secs() > 180
            && one_in(2)
        {
            told.push(index);
            fleet.start(Scope::Event(instance(index as u32).id));
        }
        world.advance();
        oracle::judge_pace(&mut world, terms, &told);
        if !world.violations.is_empty() {
            return;
        }
    }
}

/// So that one thread does not run on after the other has failed.
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

fn run_histories(seeds: impl Iterator<Item = u64>) -> BTreeMap<&'static str, usize> {
    let mut total = BTreeMap::new();
    for seed in seeds.take_while(|_| !HAS_FAILED.load(Ordering::Relaxed)) {
        let replay = format!("SIMULATION_SEED={seed} cargo test histories");
        let world = std::panic::catch_unwind(|| simulate(seed, history()))
            .unwrap_or_else(|_| panic!("panicked; replay with {replay}"));
        let story = || {
            world
                .story
                .iter()
                .map(|(at, what)| format!("{:8.1} {what}\n", at.duration_since(NOW).as_secs_f64()))
                .collect::<String>()
        };
        HAS_FAILED.fetch_or(!world.violations.is_empty(), Ordering::Relaxed);
        assert!(world.violations.is_empty(), "{}{:?}\nreplay with {replay}", story(), world.violations);
        world.tally.iter().for_each(|(what, count)| *total.entry(*what).or_default() += count);
    }
    total
}

#[test]
fn no_live_node_is_harmed_and_every_dead_one_goes_in_time() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    if let Some(seed) = number("SIMULATION_SEED") {
        run_histories(std::iter::once(seed));
        return;
    }
    let histories = number("SIMULATION_HISTORIES").unwrap_or(HISTORIES);
    let halves = [0, 1].map(|first| std::thread::spawn(move || run_histories((first..histories).step_by(2))));
    let [even, odd] = halves.map(|half| half.join().expect("a history failed; its seed is above"));
    // The properties mean little unless the histories reach every kind of change and trouble.
    for what in [
        "release",
        "delete",
        "restore",
        "mark",
        "adopt",
        "take over",
        "evict",
        "hibernate",
        "start",
        "shut down",
        "stop",
        "unmark",
        "wrong mark",
        "confirmed sweep",
        "ordered release",
        "pruned",
        "adopted by hand",
        "providerID set",
        "withheld after a yes",
        "wrong account",
        "controllers down",
        "second address reused",
        "delete-claim",
        "label shared",
        "follow-up",
        "unconfirmed",
        "page",
        "conflict",
        "kill",
        "overlap",
        "address reused",
        "same address in another VPC",
        "stuck on a finalizer",
        "someone's taint",
        "pace judged",
        oracle::THE_EXCUSE,
    ] {
        let count = [&even, &odd].iter().filter_map(|tally| tally.get(what)).sum::<usize>();
        println!("{count:7} {what}");
        assert!(count > 0, "no history had a {what}");
    }
}

/// Random histories hardly ever have a `prune` so soon after a death.
#[test]
fn a_prune_that_comes_early_leaves_the_node_until_its_grace_has_ended() {
    simulate(0, async {
        let fleet = Fleet::new(Terms { grace: 900, ..Terms::default() });
        let landscape = Landscape::populate(&mut World::new());
        for slot in [100, 101] {
            fleet.world().launch(Machine::new(slot), Naming::Stock, |record| record.node.created = ago(86_400));
        }
        fleet.world().machines[0].power = Power::Terminated { shown: NOW, forgotten: NOW };
        fleet.is_troubled.set(true);
        for _ in 0..30 {
            sleep(MINUTE).await;
            Operator { fleet: fleet.clone(), landscape: landscape.clone() }.run(Command::Prune).await;
        }
        let world = fleet.world();
        assert!(world.violations.is_empty(), "{:?}", world.violations);
        assert_eq!(world.nodes.len(), 1);
    });
}
