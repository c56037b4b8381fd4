//! The function's processes. As in Lambda, each serves one invocation at a time.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::task::{LocalSet, spawn_local};

use super::machine::seconds;
use super::network::Network;
use super::oracle;
use super::world::World;
use crate::fixtures;
use crate::function::default_wait;
use crate::kubernetes::Venue;
use crate::net::Deadline;
use crate::reaper::{Reaper, Request, Scope};
use crate::report::Report;
use crate::settings::Settings;

pub const TIMEOUT: Duration = Duration::from_secs(300);

/// The seed also drives the loop's own jitter, so a history replays exactly.
pub fn simulate<T>(seed: u64, scenario: impl Future<Output = T>) -> T {
    fastrand::seed(seed);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, scenario)
}

struct Process {
    reaper: Reaper<Network, Network>,
    /// When its last sweep ended.
    swept: Option<Timestamp>,
}

#[derive(Clone)]
pub struct Fleet {
    world: Rc<RefCell<World>>,
    settings: Rc<Settings>,
    idle: Rc<RefCell<Vec<Process>>>,
    busy: Rc<Cell<usize>>,
    /// The share of processes that live for one run.
    pub churn: f64,
}

impl Fleet {
    pub fn new(settings: &[(&str, &str)]) -> Self {
        Self {
            world: Rc::new(RefCell::new(World::new())),
            settings: Rc::new(fixtures::settings(settings)),
            idle: Rc::default(),
            busy: Rc::default(),
            churn: 0.0,
        }
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    pub fn start(&self, scope: Scope) {
        let fleet = self.clone();
        spawn_local(async move { fleet.invoke(scope, TIMEOUT).await });
    }

    /// A person's `sweep`: a new process that does not wait.
    pub fn start_cli_sweep(&self) {
        let fleet = self.clone();
        spawn_local(async move { fleet.serve(&mut fleet.boot(), Scope::Sweep, SignedDuration::ZERO, TIMEOUT).await });
    }

    /// `None` if the process was killed.
    pub async fn invoke(&self, scope: Scope, timeout: Duration) -> Option<Report> {
        let mut process = self.idle.borrow_mut().pop().unwrap_or_else(|| self.boot());
        let max_wait = self.settings.max_wait.unwrap_or(default_wait(Venue::Lambda, &scope));
        let report = self.serve(&mut process, scope, max_wait, timeout).await;
        if report.is_some() && fastrand::f64() >= self.churn {
            self.idle.borrow_mut().push(process);
        }
        report
    }

    fn boot(&self) -> Process {
        let (network, world) = (Network::new(self.world.clone()), self.world.clone());
        let settings = Settings::clone(&self.settings);
        Process { reaper: Reaper::new(network.clone(), network, settings, move || world.borrow().now()), swept: None }
    }

    async fn serve(
        &self,
        process: &mut Process,
        scope: Scope,
        max_wait: SignedDuration,
        timeout: Duration,
    ) -> Option<Report> {
        if self.busy.replace(self.busy.get() + 1) > 0 {
            self.world().count("overlap");
        }
        self.world().advance();
        let started = self.world().now();
        let in_sight = [false, true].map(|may_wait| oracle::in_sight(&self.world(), may_wait));
        let network = &process.reaper.cluster;
        let (failed, slowed) = (network.failed.clone(), network.slowed.clone());
        [&failed, &slowed].iter().for_each(|flag| flag.set(false));
        let outcome = tokio::select! {
            biased;
            () = network.killed.notified() => None,
            outcome = process.reaper.run(Request::standing(scope.clone(), max_wait, Deadline::after(timeout))) => Some(outcome),
            () = tokio::time::sleep(timeout + Duration::from_millis(100)) => {
                self.world().violations.push("a run outlived its deadline".into());
                None
            }
        };
        self.busy.set(self.busy.get() - 1);
        let mut world = self.world();
        let Some(outcome) = outcome else {
            world.count("kill");
            return None;
        };
        if scope == Scope::Sweep {
            let had_to_look = process.swept.replace(world.now()).is_none_or(|swept| started > swept + seconds(900));
            for index in &in_sight[usize::from(max_wait.is_positive() && !slowed.get())] {
                let machine = &mut world.machines[*index];
                machine.looked_at |=
                    had_to_look && !failed.get() && machine.heartbeats() && machine.back_since < started;
            }
        }
        let report = Report::new(&outcome, &self.settings);
        if let Some(failure) = report.failure().filter(|_| !failed.get() && !slowed.get()) {
            world.violations.push(format!("a run failed with no fault: {failure}"));
        }
        Some(report)
    }
}
