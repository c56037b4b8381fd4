//! `release NODE`: the one command for the person who was paged.

use std::time::Duration;

use super::args::Asking;
use super::command::{Exit, SILENCE_WAIT, deadline};
use super::question::confirm;
use super::{explain, terminal};
use crate::decide::{Order, Wish};
use crate::failure::{Failure, Kind};
use crate::model::{Change, Evidence, Instance, Node, State};
use crate::net::Deadline;
use crate::reaper::{Cloud, Cluster, Request, Scope};
use crate::report::{Case, Report, consequences};
use crate::setup::{LiveReaper, Setup};
use crate::text::span;

/// After this, AWS advises asking its support.
const LONGEST_STOP: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_secs(2);

pub async fn run(setup: &Setup, name: &str, stop: bool, asking: Asking) -> Result<Exit, Failure> {
    let reaper = setup.reaper()?;
    let shown = reaper.cluster.node(name, deadline(&setup.settings)).await?;
    let shown = shown.ok_or_else(|| no_such_node(name))?;
    let release = Release { setup, reaper: &reaper, order: Order { shown, wish: Wish::Release { stop } } };
    let mut plan = release.attempt(None).await?;
    terminal::print(&explain::facts(&plan, plan.lease, reaper.now()).render())?;
    let mut stopped_here = false;
    loop {
        if let Some(refusal) = plan.failure {
            return Err(refusal);
        }
        let Some(change) = plan.planned.clone() else {
            return terminal::print(&format!("node/{name} is already released\n")).map(|()| Exit::Success);
        };
        consequences(&plan).for_each(|sentence| terminal::note(&sentence));
        let risk = risk(&plan, &change);
        if setup.settings.dry_run {
            risk.iter().for_each(|risk| terminal::note(risk));
            let what = if change == Change::Release { "released" } else { "stopped and released" };
            return terminal::print(&format!("node/{name} would be {what} (dry run)\n")).map(|()| Exit::Success);
        }
        // The first yes covers the release that follows the stop, unless that turns out to carry a new risk.
        if (!stopped_here || risk.is_some()) && !agrees(&reaper, name, &change, risk, asking).await {
            return Ok(Exit::Declined);
        }
        release.apply(&change).await?;
        let Change::Stop(instance) = change else {
            return terminal::print(&format!("node/{name} released\n")).map(|()| Exit::Success);
        };
        wait_until_off(&reaper, &instance).await?;
        plan = Release { order: Order { wish: Wish::Release { stop: false }, ..release.order.clone() }, ..release }
            .attempt(None)
            .await?;
        stopped_here = true;
    }
}

fn no_such_node(name: &str) -> Failure {
    Failure::new(Kind::InvalidArgument, format!("There is no Node {name}"), "List them with `kubectl get nodes`")
}

struct Release<'a> {
    setup: &'a Setup,
    reaper: &'a LiveReaper,
    order: Order,
}

impl Release<'_> {
    /// Observes and decides afresh. Only the `agreed` change, and what belongs to it, may be made.
    async fn attempt(&self, agreed: Option<&Change>) -> Result<Case, Failure> {
        let (name, settings) = (&self.order.shown.name, &self.setup.settings);
        let scope = Scope::Orders([(name.clone(), self.order.clone())].into());
        let permit =
            |_: &Node, change: &Change| agreed.is_some_and(|agreed| change == agreed || change.is_preliminary());
        let request = Request { permit: &permit, ..Request::new(scope.clone(), SILENCE_WAIT, deadline(settings)) };
        let outcome = self.reaper.run(request).await;
        let mut report = Report::new(&outcome, settings);
        self.setup.announce(self.reaper, &mut report, deadline(settings)).await;
        if outcome.cases.is_none() {
            outcome.failures.first().cloned().map_or(Ok(()), Err)?;
        }
        // An eviction that failed holds up nothing.
        outcome.failures.iter().for_each(|failure| terminal::note(&failure.message));
        outcome.cases.into_iter().flatten().find(|case| !case.gone).ok_or_else(|| no_such_node(name))
    }

    async fn apply(&self, change: &Change) -> Result<(), Failure> {
        let case = self.attempt(Some(change)).await?;
        let is_done = case.did(change).is_some() || (*change == Change::Release && case.node.has_our_taint());
        match case.failure {
            Some(failure) if !is_done => Err(failure),
            None if !is_done => {
                let cause = format!("The instance of {} changed state meanwhile", case.node.name);
                Err(Failure::new(Kind::Refused, cause, "Run the command again"))
            }
            _ => Ok(()),
        }
    }
}

fn risk(case: &Case, change: &Change) -> Option<String> {
    let live = case.evidence.as_ref()?.alive()?;
    let id = &live.instance.id;
    match change {
        Change::Stop(_) => Some(format!(
            "A forced stop of {id} wipes its memory and its instance-store disks, and an Auto Scaling group will replace the instance."
        )),
        _ => live.stop_cause.doubt().map(|doubt| {
            format!(
                "{id} {doubt}. If it resumes, its old pods run on beside their replacements and can corrupt their data, so terminate it rather than start it."
            )
        }),
    }
}

async fn agrees(reaper: &LiveReaper, name: &str, change: &Change, risk: Option<String>, asking: Asking) -> bool {
    risk.iter().for_each(|risk| terminal::note(risk));
    let action = if *change == Change::Release { "Release" } else { "Stop the instance, and then release" };
    let question = format!("{action} {name}, so that its pods and volumes move to other Nodes?");
    confirm(&reaper.cluster.api, &question, asking).await
}

/// An Auto Scaling group may terminate it before we see it stopped.
async fn wait_until_off(reaper: &LiveReaper, instance: &Instance) -> Result<(), Failure> {
    let (began, limit, mut last) = (reaper.now(), Deadline::after(LONGEST_STOP), String::new());
    while !limit.has_passed() {
        let answers = reaper.cloud.look_up(std::slice::from_ref(instance), deadline(&reaper.settings)).await;
        let waited = reaper.now().duration_since(began);
        let (state, is_off) = match answers.get(instance) {
            Some(Evidence::Alive(live)) => (live.state.to_string(), live.state == State::Stopped),
            Some(Evidence::Terminated) => ("terminated".into(), true),
            _ => ("not answered for by EC2".into(), false),
        };
        // A line for each new state, and one every 15 seconds.
        let progress = format!("{state} {}", waited.as_secs() / 15);
        if std::mem::replace(&mut last, progress.clone()) != progress {
            terminal::note(&format!("{} is {state} ({})", instance.id, span(waited)));
        }
        if is_off {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
    }
    Err(Failure::new(
        Kind::DeadlineReached,
        format!("{} has not stopped after ten minutes, so the Node is not released", instance.id),
        format!("Run this command again, ask AWS Support, or run `{}`", instance.force_termination()),
    ))
}
