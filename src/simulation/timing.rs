//! When things happen and how many calls they take, on the virtual clock.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::fleet::{Fleet, TIMEOUT, simulate};
use super::machine::{Machine, Power, seconds};
use super::oracle::Config;
use super::world::Naming;
use crate::failure::Kind;
use crate::fixtures::{NOW, ago, instance};
use crate::model::Mismatch;
use crate::reaper::Scope;
use crate::report::Report;

const TERMINATED: Power = Power::Terminated { shown: NOW, forgotten: Timestamp::MAX };

const FORGOTTEN: Power = Power::Terminated { shown: NOW, forgotten: NOW };

/// Day-old Nodes with a volume each. The first `dead` lose their instances now, and turn NotReady at 50 s.
fn cluster(size: u32, dead: usize, config: Config) -> Fleet {
    let fleet = Fleet::new(config);
    for slot in 0..size {
        fleet.world().launch(Machine::new(slot), Naming::ProviderId, |record| {
            (record.node.created, record.node.volumes_attached) = (ago(86_400), 1)
        });
    }
    fleet.world().machines[..dead].iter_mut().for_each(|machine| machine.power = TERMINATED);
    fleet
}

fn no_releases() -> Config {
    Config { releases: false, ..Config::default() }
}

impl Fleet {
    async fn run(&self, scope: Scope) -> Report {
        self.world().tally.clear();
        self.invoke(scope, TIMEOUT).await.unwrap()
    }

    fn calls(&self, name: &str) -> usize {
        self.world().tally.get(name).copied().unwrap_or_default()
    }

    /// The seconds at which the first and the last such change were made.
    fn times(&self, change: &str) -> (f64, f64) {
        let world = self.world();
        let times: Vec<_> = world
            .story
            .iter()
            .filter(|(_, what)| what.starts_with(change))
            .map(|(at, _)| at.duration_since(NOW).as_secs_f64())
            .collect();
        (times[0], times[times.len() - 1])
    }
}

#[test]
fn an_early_event_releases_at_not_ready_and_deletes_within_two_seconds_of_the_grace() {
    for seed in 0..20 {
        simulate(seed, async {
            let fleet = cluster(3, 1, Config::default());
            assert_eq!(fleet.run(Scope::Event(instance(0).id)).await.deleted, 1);
            assert!((50.0..53.0).contains(&fleet.times("release").0));
            assert!((170.0..172.0).contains(&fleet.times("delete").0));
            assert_eq!((fleet.calls("list"), fleet.calls("ec2")), (1, 1));
        });
    }
}

#[test]
fn a_sweep_waits_only_for_what_falls_due_before_the_next() {
    simulate(0, async {
        let fleet = cluster(3, 1, Config::default());
        sleep(Duration::from_secs(70)).await;
        assert!(fleet.run(Scope::Sweep).await.seconds < 1.0);
        sleep(Duration::from_secs(60)).await;
        assert_eq!(fleet.run(Scope::Sweep).await.deleted, 1);
        assert!((170.0..172.0).contains(&fleet.times("delete").0));
    });
}

#[test]
fn a_batch_of_early_events_polls_at_a_capped_rate_and_ends_on_time() {
    simulate(0, async {
        let fleet = cluster(600, 500, Config::default());
        let report = fleet.run(Scope::Queue((0..500).map(|n| instance(n).id).collect())).await;
        assert_eq!((report.released, report.deleted), (500, 500));
        assert_eq!((fleet.calls("list"), fleet.calls("ec2")), (1, 3));
        assert!(fleet.calls("get") as f64 / report.seconds < 50.0);
        assert!(fleet.times("release").1 < 50.0 + 15.0);
        assert!(fleet.times("delete").0 >= 170.0 && fleet.times("delete").1 < 173.0, "{:?}", fleet.times("delete"));
    });
}

#[test]
fn a_direct_event_leaves_a_crowd_to_the_sweep() {
    for (dead, delay, waits) in [(10, 0, true), (11, 0, false), (10, 60, true), (11, 60, false)] {
        simulate(0, async {
            let fleet = cluster(30, dead, Config::default());
            sleep(Duration::from_secs(delay)).await;
            let report = fleet.run(Scope::Event(instance(0).id)).await;
            assert_eq!(
                (report.deleted == 1, report.seconds > 1.0, report.notes.is_empty()),
                (waits, waits, waits),
                "{dead} dead"
            );
            assert_eq!(fleet.calls("ec2"), 1);
        });
    }
}

#[test]
fn ready_nodes_are_looked_up_at_the_first_sweep_and_then_every_quarter_of_an_hour() {
    simulate(0, async {
        let (fleet, mut audits) = (cluster(3, 0, Config::default()), Vec::new());
        for minute in 0..32 {
            fleet.run(Scope::Sweep).await;
            assert_eq!(
                (fleet.calls("list"), fleet.calls("write"), fleet.calls("lease"), fleet.calls("rights")),
                (1, 0, 0, fleet.calls("ec2"))
            );
            audits.extend((fleet.calls("ec2") > 0).then_some(minute));
            sleep(Duration::from_secs(60)).await;
        }
        assert_eq!(audits, [0, 15, 30]);
    });
}

#[test]
fn a_mismatch_is_found_across_sweeps_that_may_not_wait() {
    simulate(0, async {
        let mut fleet = cluster(2, 1, Config::default());
        fleet.settings.max_wait = Some(seconds(0));
        fleet.world().launch(Machine { other_account: true, ..Machine::new(0) }, Naming::ProviderId, |_| ());
        for _ in 0..3 {
            fleet.run(Scope::Sweep).await;
            sleep(Duration::from_secs(60)).await;
        }
        assert_eq!(fleet.world().nodes["node-0"].node.mismatch, Some(Mismatch::Terminated));
    });
}

#[test]
fn an_address_that_matches_nothing_is_asked_about_less_and_less() {
    simulate(0, async {
        let (fleet, mut asked) =
            (Fleet::new(Config { adopts: true, knows_its_vpc: true, ..Config::default() }), Vec::new());
        fleet.world().launch(Machine { other_account: true, ..Machine::new(0) }, Naming::Stock, |_| ());
        for minute in 0..50 {
            fleet.run(Scope::Sweep).await;
            asked.extend((fleet.calls("ec2 by address") > 0).then_some(minute));
            sleep(Duration::from_secs(60)).await;
        }
        assert!(asked.starts_with(&[0, 2]) && asked.len() <= 8, "{asked:?}");
    });
}

#[test]
fn a_run_that_nears_its_deadline_stops_and_the_next_makes_progress() {
    simulate(0, async {
        let fleet = cluster(400, 400, no_releases());
        sleep(Duration::from_secs(600)).await;
        fleet.world().slow_rate = 0.05;
        let first = fleet.invoke(Scope::Sweep, Duration::from_secs(12)).await.unwrap();
        assert!(first.deleted > 0 && first.unfinished > 0, "{} deleted, {} left", first.deleted, first.unfinished);
        assert!(first.errors.iter().any(|failure| failure.kind == Kind::DeadlineReached));
        fleet.run(Scope::Sweep).await;
        assert_eq!(fleet.world().nodes.len(), 0);
    });
}

#[test]
fn confirmed_terminations_go_before_forgotten_nodes() {
    simulate(0, async {
        let fleet = cluster(40, 39, no_releases());
        fleet.world().machines[0].power = FORGOTTEN;
        sleep(Duration::from_secs(600)).await;
        assert_eq!(fleet.run(Scope::Sweep).await.deleted, 39);
        assert_eq!(fleet.world().story.last().unwrap().1, "delete node-0");
    });
}

#[test]
fn a_forgotten_node_in_our_own_subnet_goes_at_the_end_of_its_grace() {
    simulate(0, async {
        let fleet = cluster(3, 0, no_releases());
        fleet.world().machines[0].power = FORGOTTEN;
        sleep(Duration::from_secs(130)).await;
        assert_eq!(fleet.run(Scope::Sweep).await.deleted, 1);
        assert!((170.0..171.0).contains(&fleet.times("delete").0));
        assert_eq!((fleet.calls("ec2 subnets"), fleet.calls("ec2 interfaces")), (1, 1));
    });
}

#[test]
fn a_wait_ends_in_a_new_census_before_a_forgotten_node_is_deleted() {
    simulate(0, async {
        let fleet = cluster(3, 0, no_releases());
        fleet.world().machines[0].power = FORGOTTEN;
        fleet.world().record("node-0").node.created = ago(400);
        sleep(Duration::from_secs(180)).await;
        fleet.start(Scope::Sweep);
        sleep(Duration::from_secs(10)).await;
        fleet.world().machines[1].other_account = true;
        sleep(Duration::from_secs(60)).await;
        assert_eq!((fleet.calls("list"), fleet.world().nodes.len()), (2, 3));
    });
}

#[test]
fn a_wave_of_forgotten_nodes_cannot_pass_under_the_limit_a_few_at_a_time() {
    simulate(0, async {
        let fleet = cluster(30, 0, no_releases());
        for wave in [0..8, 8..16, 16..24] {
            fleet.world().advance();
            fleet.world().machines[wave].iter_mut().for_each(|machine| machine.power = FORGOTTEN);
            sleep(Duration::from_secs(10)).await;
        }
        sleep(Duration::from_secs(130)).await;
        let report = fleet.run(Scope::Sweep).await;
        assert_eq!((report.deleted, report.count("over-limit")), (0, 24));
    });
}

#[test]
fn an_instance_that_ec2_lists_again_during_the_wait_is_kept() {
    simulate(0, async {
        let fleet = cluster(3, 0, Config::default());
        fleet.world().machines[0] = Machine { partitioned: true, listed_from: NOW + seconds(160), ..Machine::new(0) };
        sleep(Duration::from_secs(150)).await;
        assert_eq!(fleet.run(Scope::Sweep).await.count("instance-alive"), 1);
    });
}

#[test]
fn with_a_slow_ec2_a_forgotten_node_among_5000_goes_in_one_run_or_the_hop_is_named() {
    for (latency, deleted) in [(5, 1), (35, 0)] {
        simulate(0, async {
            let fleet = cluster(if deleted == 1 { 5000 } else { 300 }, 0, no_releases());
            fleet.world().machines[0].power = FORGOTTEN;
            fleet.world().ec2_latency = Duration::from_secs(latency);
            sleep(Duration::from_secs(600)).await;
            let report = fleet.invoke(Scope::Sweep, Duration::from_secs(900)).await.unwrap();
            assert_eq!(report.deleted, deleted);
            assert!(fleet.calls("ec2") + fleet.calls("ec2 by address") <= 35);
            let blames_ec2 =
                report.failure().is_some_and(|failure| failure.message.starts_with("EC2 in us-east-1 took up to 35s"));
            assert_eq!(blames_ec2, deleted == 0, "{:?}", report.errors);
        });
    }
}

#[test]
fn a_failing_look_fails_the_sweep_only_after_a_quarter_of_an_hour() {
    simulate(0, async {
        let (fleet, mut failed) = (cluster(3, 0, Config::default()), Vec::new());
        for minute in 0..20 {
            fleet.world().ec2_is_down = minute < 18;
            failed.extend(fleet.run(Scope::Sweep).await.failure().map(|_| minute));
            sleep(Duration::from_secs(60)).await;
        }
        assert_eq!(failed, [15, 16, 17]);
    });
}

#[test]
fn with_no_eviction_nodes_with_volumes_are_released_first() {
    simulate(0, async {
        let fleet = cluster(100, 100, Config::default());
        fleet.world().nodes.values_mut().take(99).for_each(|record| record.node.volumes_attached = 0);
        sleep(Duration::from_secs(60)).await;
        fleet.run(Scope::Sweep).await;
        let world = fleet.world();
        let mut releases = world.story.iter().filter(|(_, what)| what.starts_with("release"));
        assert!(releases.position(|(_, what)| what == "release node-99").unwrap() < 16);
    });
}
