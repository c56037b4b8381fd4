//! Never two writers, and writing resumes when it may. The cases run side by side, each with a function of its own.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::drill;
use super::machine::Machine;
use super::site::{ProviderId, SPARES, Site};
use super::writer::Writer;
use crate::bench::*;
use crate::support::*;

const PAST_THE_GRACE: Duration = Duration::from_secs(135);
/// For a second writer to show.
const AFTERMATH: Duration = Duration::from_secs(15);

/// Each returns how many machines should have written, one after the other.
type Script = fn(&mut Case) -> usize;

const CASES: [(&str, ProviderId, Script); 10] = [
    ("terminated", ProviderId::Right, termination),
    ("evicted", ProviderId::Right, termination),
    ("adopted", ProviderId::None, termination),
    ("partitioned", ProviderId::Right, partition),
    ("stopped", ProviderId::Right, stop_and_start),
    ("frozen", ProviderId::Right, hibernation),
    ("taken-over", ProviderId::Right, takeover),
    ("kubelet-killed", ProviderId::Right, dead_kubelet),
    ("misnamed", ProviderId::Wrong, dead_kubelet),
    ("tainted-by-hand", ProviderId::Right, taint_by_hand),
];

/// Its Node, its pool and its StatefulSet all have its name.
struct Case<'a> {
    site: &'a Site,
    name: &'static str,
    machine: Machine,
    instance: String,
    writer: Writer,
    function: Function,
}

pub fn run_cases(binary: &Path) {
    let site = Site::start(binary);
    let _spares = SPARES.map(|node| site.launch(node, "spare", ProviderId::Right));
    site.cordon_spares(true);
    let cases = CASES.map(|(name, provider_id, script)| (Case::set_up(&site, name, provider_id), script));
    cases.iter().for_each(|(case, _)| case.await_own_write());
    site.cordon_spares(false);
    std::thread::scope(|scope| {
        let threads = cases.map(|(case, script)| (case.name, scope.spawn(move || case.play(script))));
        let drill = ("drill", scope.spawn(|| drill::beside_daemon_sets(&site, binary)));
        for (name, thread) in threads.into_iter().chain([drill]) {
            at_least(&format!("{name}: held"), thread.join().is_ok().into(), 1.0);
        }
    });
}

fn function_for(site: &Site, name: &str) -> Function {
    let (selector, evicts) = (format!("pool in ({name},spare)"), (name == "evicted").to_string());
    let boldest = [("REAPER_STOPPED", "release"), ("REAPER_ADOPT", "true"), ("REAPER_VPC", "vpc-0a1b2c3d")];
    site.bench.function(&[&boldest[..], &[("REAPER_SELECTOR", &selector), ("REAPER_EVICT", &evicts)]].concat())
}

impl<'a> Case<'a> {
    fn set_up(site: &'a Site, name: &'static str, provider_id: ProviderId) -> Self {
        let (machine, instance) = site.launch(name, name, provider_id);
        let pools = if name == "taken-over" { vec![name] } else { vec![name, "spare"] };
        let writer = Writer::deploy(site.admin(), site.folder.root(), name, &pools);
        Self { site, name, machine, instance, writer, function: function_for(site, name) }
    }

    fn play(mut self, script: Script) {
        let (name, mut sweeper) = (self.name, function_for(self.site, self.name));
        // A sweep of the misnamed Node would mark it while it is Ready, and so make the case easy.
        if name != "misnamed" {
            sweeper.sweep().ok();
        }
        std::thread::scope(|scope| {
            let case = scope.spawn(move || {
                let writers = script(&mut self);
                self.writer.await_write(|_| true);
                sleep(AFTERMATH);
                assert_eq!(
                    self.writer.had_two_writers(),
                    name == "tainted-by-hand",
                    "{name}: {:?}",
                    self.writer.turns()
                );
                assert_eq!(std::collections::BTreeSet::from_iter(self.writer.turns()).len(), writers, "{name}");
            });
            sleep(Duration::from_secs(60));
            while !case.is_finished() {
                sweeper.sweep().ok();
                sleep(Duration::from_secs(10));
            }
        });
    }

    fn await_own_write(&self) {
        self.writer.await_write(|id| *id == self.machine.id);
    }

    /// Sends the event, and runs `meanwhile` beside the function.
    fn report<T>(&mut self, state: &str, meanwhile: impl FnOnce(&Writer) -> T) -> T {
        let mut event = terminated_event(&self.instance);
        event["detail"]["state"] = state.into();
        std::thread::scope(|scope| {
            scope.spawn(|| _ = self.function.invoke(event).ok());
            meanwhile(&self.writer)
        })
    }

    /// Returns the seconds until another machine wrote.
    fn end(&mut self, state: &str) -> f64 {
        self.machine.cut_power();
        let (cut, old) = (Instant::now(), self.machine.id.clone());
        self.site.bench.ec2.set(&self.instance, state);
        self.site.bench.ec2.explain_stop(&self.instance, "Client.UserInitiatedShutdown");
        self.report(state, |writer| {
            writer.await_write(|id| *id != old);
            cut.elapsed().as_secs_f64()
        })
    }

    fn await_not_ready(&self) {
        wait_for("NotReady", 120, || self.site.admin().not_ready_since(self.name));
    }

    /// Even a false event must change nothing.
    fn stay_down(&mut self) {
        self.await_not_ready();
        self.report("terminated", |_| sleep(PAST_THE_GRACE));
        assert!(self.site.admin().node(self.name).is_some(), "{} was deleted", self.name);
        assert_eq!(self.site.admin().out_of_service_taint(self.name), None, "{}", self.name);
    }

    fn await_return(&self) {
        self.site.await_ready(self.name, &self.machine);
        wait_for("our taint to go", 90, || self.site.admin().out_of_service_taint(self.name).is_none().then_some(()));
    }
}

fn termination(case: &mut Case) -> usize {
    let seconds = case.end("terminated");
    at_most(&format!("{}: seconds from the power cut to the next write", case.name), seconds, 90.0);
    wait_for("the delete", 120, || case.site.admin().node(case.name).is_none().then_some(()));
    2
}

fn partition(case: &mut Case) -> usize {
    case.machine.connect(false);
    case.stay_down();
    case.await_own_write();
    case.machine.connect(true);
    case.await_return();
    1
}

fn stop_and_start(case: &mut Case) -> usize {
    at_most("stopped: seconds from the power cut to the next write", case.end("stopped"), 90.0);
    assert!(case.site.admin().out_of_service_taint(case.name).is_some());
    case.site.bench.ec2.set(&case.instance, "running");
    case.machine.power_on();
    case.await_return();
    2
}

fn hibernation(case: &mut Case) -> usize {
    let ec2 = &case.site.bench.ec2;
    case.machine.freeze(true);
    ec2.set(&case.instance, "stopped");
    ec2.explain_stop(&case.instance, "Client.UserInitiatedHibernate");
    case.stay_down();
    ec2.set(&case.instance, "running");
    case.machine.freeze(false);
    case.await_return();
    1
}

/// The pod may run on this Node alone, so it waits for the new machine.
fn takeover(case: &mut Case) -> usize {
    let (site, name) = (case.site, case.name);
    let uid = || site.admin().node(name).map(|node| node["metadata"]["uid"].clone());
    let before = uid();
    case.machine.cut_power();
    site.bench.ec2.set(&case.instance, "terminated");
    (case.machine, case.instance) = case.report("terminated", |writer| {
        wait_for("the release", 120, || site.admin().out_of_service_taint(name));
        let (released, (machine, instance)) = (Instant::now(), site.launch(name, name, ProviderId::Right));
        writer.await_write(|id| *id == machine.id);
        sleep(PAST_THE_GRACE.saturating_sub(released.elapsed()));
        (machine, instance)
    });
    case.await_return();
    assert_eq!(uid(), before);
    2
}

fn dead_kubelet(case: &mut Case) -> usize {
    case.machine.kill_kubelet();
    case.stay_down();
    case.await_own_write();
    case.machine.revive_kubelet();
    case.await_return();
    1
}

/// What the function must never do. The oracle has to see it.
fn taint_by_hand(case: &mut Case) -> usize {
    case.machine.connect(false);
    case.await_not_ready();
    case.site.bench.plane.kubectl(&["taint", "node", case.name, "node.kubernetes.io/out-of-service=by-hand:NoExecute"]);
    case.writer.await_write(|id| *id != case.machine.id);
    2
}
