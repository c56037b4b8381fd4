//! Thousands of random histories. `SIMULATION_SEED=N` replays one; `SIMULATION_HISTORIES=N` runs more.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::sleep;

use super::world::{Machine, State, World, seconds};
use super::{Fleet, oracle, simulate};
use crate::fixtures::{NOW, instance};
use crate::reaper::Scope;

const HISTORIES: u64 = 2000;
const SLOTS: u32 = 6;
const STEPS: usize = 30;

fn one_in(n: u32) -> bool {
    fastrand::u32(0..n) == 0
}

fn pick<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

fn launch(world: &mut World, slot: u32, age: i64, foreign_rate: f64) {
    let now = world.now();
    let machine = Machine {
        other_account: fastrand::f64() < foreign_rate,
        // AWS advises allowing a few minutes before a new instance is listed.
        listed_from: now - seconds(age) + seconds(pick(&[0, 0, 20, 290])),
        unhealthy: one_in(6),
        clock_skew: pick(&[0, 0, 0, -10, 45]),
        ..Machine::new(slot)
    };
    world.launch(machine, one_in(4), |node| {
        (node.created, node.control_plane, node.volumes_attached) =
            (now - seconds(age), one_in(8), fastrand::usize(0..2));
    });
}

/// Changes one machine. Returns the instance if it was terminated.
fn disturb(world: &mut World, foreign_rate: f64) -> Option<usize> {
    world.advance();
    let (slot, now) = (fastrand::u32(0..SLOTS), world.now());
    let Some(index) = world.machines.iter().position(|machine| machine.slot == slot && machine.is_live()) else {
        launch(world, slot, 0, foreign_rate);
        return None;
    };
    let machine = &mut world.machines[index];
    let what = match fastrand::u32(0..10) {
        _ if !machine.heartbeats() && one_in(2) => {
            (machine.state, machine.partitioned, machine.back_since) = (State::Running, false, now);
            "return"
        }
        0..3 => {
            machine.partitioned = true;
            "partition"
        }
        3 => {
            machine.state = State::Stopped;
            "stop"
        }
        _ => {
            let shown = now + seconds(pick(&[0, 0, 0, 5, 90]));
            machine.state = State::Terminated { shown, forgotten: shown + seconds(pick(&[0, 60, 600, 3600, 3600])) };
            "terminate"
        }
    };
    world.tell(what, slot);
    (what == "terminate").then_some(index)
}

async fn history() -> World {
    let fleet = Fleet::new(&[
        ("REAPER_GRACE", pick(&["0", "30", "120"])),
        ("REAPER_FORGOTTEN_LIMIT", pick(&["1", "10", "10"])),
        ("REAPER_RELEASE", pick(&["auto", "auto", "auto", "off"])),
        ("REAPER_ADOPT", "true"),
        ("REAPER_VPC", "vpc-0a1b2c3d"),
    ]);
    let foreign_rate = pick(&[0.0, 0.0, 0.3]);
    {
        let mut world = fleet.world();
        (0..SLOTS).for_each(|slot| launch(&mut world, slot, pick(&[0, 500, 86_400, 86_400]), foreign_rate));
        (world.failure_rate, world.kill_rate, world.slow_rate) =
            (pick(&[0.0, 0.03, 0.15]), pick(&[0.0, 0.01, 0.04]), pick(&[0.02, 0.3]));
    }
    // An event stays deliverable for ever, so it can be lost, doubled or overtaken.
    let mut events = Vec::new();
    for _ in 0..STEPS {
        let terminated = if one_in(2) { disturb(&mut fleet.world(), foreign_rate) } else { None };
        events.extend(terminated.map(|index| instance(index as u32).id));
        match fastrand::u32(0..6) {
            0..4 if terminated.is_some() => fleet.start(Scope::Event(events[events.len() - 1].clone())),
            0 if !events.is_empty() => {
                fleet.start(Scope::Queue(fastrand::choose_multiple(events.iter().cloned(), 3).into_iter().collect()))
            }
            1..4 => fleet.start(Scope::Sweep),
            _ => {}
        }
        let longest = pick(&[50, 3000, 3000, 30_000, 30_000, 90_000, 90_000, 400_000, 2_000_000]);
        sleep(Duration::from_millis(fastrand::u64(0..longest))).await;
    }

    {
        let mut world = fleet.world();
        (world.failure_rate, world.kill_rate, world.slow_rate) = (0.0, 0.0, 0.0);
        world.advance();
    }
    // Long enough for runs to end, and for the look at Ready Nodes to be due.
    sleep(Duration::from_secs(21 * 60)).await;
    fleet.world().advance();
    let condemned = oracle::condemned(&fleet.world(), fleet.settings());
    for _ in 0..2 {
        fleet.start(Scope::Sweep);
        sleep(Duration::from_secs(60)).await;
    }
    fleet.world().advance();
    oracle::judge_end(&mut fleet.world(), &condemned, fleet.settings());
    std::mem::replace(&mut fleet.world(), World::new())
}

fn run_histories(seeds: impl Iterator<Item = u64>) -> BTreeMap<&'static str, usize> {
    let mut total = BTreeMap::new();
    for seed in seeds {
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
        assert!(world.violations.is_empty(), "{}{:?}\nreplay with {replay}", story(), world.violations);
        world.tally.iter().for_each(|(what, count)| *total.entry(*what).or_default() += count);
    }
    total
}

#[test]
fn no_live_node_is_harmed_and_every_condemned_node_goes() {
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
        "conflict",
        "kill",
        "overlap",
        oracle::STATED_LIMIT,
    ] {
        let count = [&even, &odd].iter().filter_map(|tally| tally.get(what)).sum::<usize>();
        println!("{count:7} {what}");
        assert!(count > 0, "no history had a {what}");
    }
}
