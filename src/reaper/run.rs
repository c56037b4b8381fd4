//! The course of one run: list the Nodes, brief those in scope, drive them to rest, and close the books.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::{Either, select};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::mpsc::{self, UnboundedSender};

use super::agenda::Agenda;
use super::closing::close;
use super::crowd::Crowd;
use super::driver::{Driver, Flow};
use super::fetch::Sources;
use super::ledger::Ledger;
use super::memory::Memory;
use super::ports::{Cloud, Cluster};
use super::request::{Request, Scope};
use super::task::Task;
use super::unjoined::Lookout;
use crate::decide::{Brief, Consent, Dossier, Interest, Known, objection_to};
use crate::failure::Failure;
use crate::model::{InstanceId, Node, Stamp};
use crate::net::Deadline;
use crate::report::{Case, Notice, Outcome};
use crate::settings::Settings;
use crate::text::count;

/// No call is begun this close to the deadline, so that those under way can finish.
const STOP_MARGIN: Duration = Duration::from_secs(3);
/// How long a finished run still waits for its Kubernetes Events to be written.
const EVENT_DRAIN: Duration = Duration::from_secs(10);
const EVENTS_AT_ONCE: usize = 16;

pub struct Reaper<K, E> {
    pub cluster: K,
    pub cloud: E,
    pub settings: Settings,
    clock: Box<dyn Fn() -> Timestamp>,
    memory: RefCell<Memory>,
}

impl<K: Cluster, E: Cloud> Reaper<K, E> {
    pub fn new(cluster: K, cloud: E, settings: Settings, clock: impl Fn() -> Timestamp + 'static) -> Self {
        Self { cluster, cloud, settings, clock: Box::new(clock), memory: RefCell::default() }
    }

    pub async fn run(&self, request: Request<'_>) -> Outcome {
        self.cluster.begin_run();
        // Events are written beside the loop, so that a slow one holds up no Node.
        let (notices, mut queued) = mpsc::unbounded_channel::<Notice>();
        let (deadline, trigger) = (request.deadline, (&request.scope).into());
        let recorder =
            stream::poll_fn(|cx| queued.poll_recv(cx)).for_each_concurrent(EVENTS_AT_ONCE, |notice| async move {
                if let Err(failure) = self.cluster.record(&notice, trigger, deadline).await {
                    tracing::warn!(node = notice.node, "Could not write a Kubernetes Event. {failure}");
                }
            });
        let run = async {
            let mut outcome = Outcome::begun(trigger, self.now());
            let worked = self.work(&request, notices, &mut outcome).await;
            outcome.failures.extend(worked.err());
            Outcome { finished: self.now(), ..outcome }
        };
        match select(Box::pin(run), Box::pin(recorder)).await {
            Either::Left((outcome, recorder)) => {
                if tokio::time::timeout(EVENT_DRAIN, recorder).await.is_err() {
                    tracing::warn!("Some Kubernetes Events were not written in time.");
                }
                outcome
            }
            Either::Right(((), run)) => run.await,
        }
    }

    /// Makes the next sweep look at everything, as a process's first one does.
    pub fn forget(&self) {
        self.memory.take();
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    async fn work(
        &self,
        request: &Request<'_>,
        notices: UnboundedSender<Notice>,
        outcome: &mut Outcome,
    ) -> Result<(), Failure> {
        let hinted = request.scope.hinted();
        if let Some(ids) = hinted.as_ref().filter(|ids| !ids.is_empty()) {
            let instances = Vec::from_iter(ids.iter().map(InstanceId::as_str)).join(",");
            tracing::info!(instances, "{}", Notice::EVENT_ARRIVED);
        }
        if hinted.as_ref().is_some_and(|ids| ids.is_empty() || self.memory.borrow().rules_out(ids)) {
            outcome.cases = Some(Vec::new());
            return Ok(());
        }
        let (deadline, stop) = (request.deadline, request.deadline.with_margin(STOP_MARGIN));
        let time_left = stop.with_margin(Duration::from_secs(1)).remaining();
        let wait = request.max_wait.min(time_left.try_into().unwrap_or(request.max_wait));
        let Self { cluster, cloud, settings, .. } = self;
        let sources = Sources { cluster, cloud, clock: &*self.clock, stop, deadline };

        let (nodes, when) = sources.timed(cluster.list_nodes(stop)).await.split();
        let (mut known, roster_life) = (Known::new(when.with(nodes?), cloud.home()), Memory::roster_life());
        self.memory.borrow_mut().renew_the_look();
        let tasks = self.open_tasks(request, hinted, &mut known);
        // A sweep may do all the work, and the drill must still learn that the event came.
        let is_drilled =
            |task: &&Task| task.brief.interest == Interest::Awaited && task.name.starts_with(Stamp::PREFIX);
        for task in tasks.iter().filter(is_drilled).filter(|_| !settings.dry_run) {
            let _ = notices.send(Notice::event_arrived(&known.dossier(&task.name).node.fact, self.now()));
        }
        let policy = settings.policy();
        let mut driver = Driver {
            sources: &sources,
            policy: &policy,
            crowd: if matches!(request.scope, Scope::Event(_)) {
                Crowd::around(&tasks, &known)
            } else {
                Crowd::default()
            },
            known,
            tasks,
            agenda: Agenda::new(outcome.started + wait, settings.evict),
            ledger: Ledger::new(notices, request.on_applied),
            flow: Flow::default(),
            on_waiting: request.on_waiting,
        };
        driver.drive().await;
        // Adoption comes last, and what it shows of the cluster can settle another Node's doubt.
        if driver.known.dossiers().any(Dossier::was_adopted) && !stop.has_passed() {
            driver.drive().await;
        }

        let Driver { known, tasks, mut ledger, crowd, .. } = driver;
        let cases = outcome
            .cases
            .insert(tasks.into_iter().map(|task| close(task, &known, &mut ledger, &policy, self.now())).collect());
        self.memory.borrow_mut().keep(&known, cases, roster_life, self.now());
        if crowd.gathered {
            outcome
                .notes
                .push("Many Nodes are down at once, so this event does not wait. The sweep takes over.".into());
        }
        outcome.failures.extend(cases.iter().filter_map(|case| case.eviction_failure.clone()));
        if request.scope == Scope::Sweep {
            outcome.objection =
                request.consent.is_preview().then(|| objection_to(&known, &policy, self.now())).flatten();
            let may_go_on = self.memory.borrow_mut().note_look(cases);
            outcome.notes.extend((may_go_on && request.is_unattended()).then(|| excuse_the_look(cases)).flatten());
        }
        if request.is_unattended() && !settings.dry_run {
            let mut pager = std::mem::take(&mut self.memory.borrow_mut().pager);
            let (trigger, deadline) = ((&request.scope).into(), deadline.min(Deadline::after(EVENT_DRAIN)));
            let failure = pager.page(cluster, cases, trigger, self.now(), deadline).await;
            self.memory.borrow_mut().pager = pager;
            outcome
                .notes
                .extend(failure.map(|failure| format!("No Event or notification names a stranded Node. {failure}")));
        }
        if request.scope == Scope::Sweep {
            self.look_for_unjoined(request, &known, stop, outcome).await;
        }
        // A lost right should show on a quiet day.
        if request.scope == Scope::Sweep && request.is_unattended() && !stop.has_passed() {
            if !self.memory.borrow().has_checked_rights {
                cluster.check_rights(stop).await?;
            }
            self.memory.borrow_mut().has_checked_rights = true;
        }
        Ok(())
    }

    /// It only feeds a ticket, so its failure must not make the function's sweep page.
    async fn look_for_unjoined(&self, request: &Request<'_>, known: &Known, stop: Deadline, outcome: &mut Outcome) {
        let Some(tag) = &self.settings.cluster_tag else { return outcome.unjoined = Some(Vec::new()) };
        let lookout = Lookout { cloud: &self.cloud, known, tag, vpcs: &self.settings.vpcs, deadline: stop.halfway() };
        let earlier = self.memory.borrow().unjoined.clone();
        match lookout.look(earlier, self.now()).await {
            Ok(found) => self.memory.borrow_mut().unjoined = Some(found),
            Err(failure) if request.is_unattended() => {
                outcome.notes.push(format!("The look for unjoined instances failed. {failure}"))
            }
            Err(failure) => outcome.failures.push(failure),
        }
        outcome.unjoined = self.memory.borrow().unjoined.as_ref().map(|found| found.unjoined(self.now()));
    }

    fn open_tasks(&self, request: &Request, hinted: Option<BTreeSet<InstanceId>>, known: &mut Known) -> Vec<Task> {
        let memory = self.memory.borrow();
        let consent = if self.settings.dry_run { &Consent::Preview } else { &request.consent };
        let is_hinted =
            |node: &Node| hinted.iter().zip(node.identity.instance()).any(|(ids, named)| ids.contains(&named.id));
        let brief = |node: &Node| {
            let (interest, adopt, order) = match &request.scope {
                Scope::Sweep
                    if !memory.has_seen_listed(node) || memory.trace(node).is_some() || node.has_our_taint() =>
                {
                    (Interest::Looked, memory.may_adopt(node), None)
                }
                Scope::Sweep => (Interest::Swept, memory.may_adopt(node), None),
                Scope::Node(name) if *name == node.name => (Interest::Named, true, None),
                Scope::Orders(orders) => (Interest::Named, false, Some(Box::new(orders.get(&node.name)?.clone()))),
                _ if is_hinted(node) => (Interest::Awaited, false, None),
                _ => return None,
            };
            Some(Task::new(node.name.clone(), Brief { interest, adopt, consent: consent.clone(), order }))
        };
        let nodes: Vec<_> = known.dossiers().map(|dossier| dossier.node.fact.clone()).collect();
        for (node, trace) in nodes.iter().filter_map(|node| Some((node, memory.trace(node)?))) {
            known.recall(&node.name, trace.clone());
        }
        nodes.iter().filter_map(|node| brief(node)).collect()
    }
}

/// Takes the look's failures off their Nodes, and returns a note in their place.
fn excuse_the_look(cases: &mut [Case]) -> Option<String> {
    let failed = cases.iter_mut().filter(|case| case.has_failed_its_look());
    let failures: Vec<_> = failed.filter_map(|case| case.failure.take()).collect();
    let note =
        format!("The look at {} goes on in the next sweep. {}", count(failures.len(), "Ready Node"), failures.first()?);
    tracing::warn!("{note}");
    Some(note)
}
