//! `release NODE`: the one command for the person who was paged.

use std::time::Duration;

use super::args::Asking;
use super::command::{Exit, SILENCE_WAIT, deadline, no_such_node};
use super::question::confirm;
use super::{explain, terminal};
use crate::decide::Wish;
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
    let mut errand = Errand { setup, reaper: &reaper, shown, stop };
    let mut plan = errand.preview().await?;
    terminal::print(&explain::facts(&plan, plan.lease, reaper.now()).render())?;
    // The first yes covers the release that follows the stop, unless that turns out to carry a new risk.
    let mut agreed = None::<Case>;
    loop {
        if let Some(refusal) = plan.failure {
            return Err(refusal);
        }
        let Some(change) = plan.planned.clone() else {
            return terminal::print(&format!("node/{name} is already released\n")).map(|()| Exit::Success);
        };
        let shown = match agreed.take().filter(|_| plan.risk.is_none()) {
            Some(earlier) => earlier,
            None => {
                consequences(&plan).chain(plan.warning()).for_each(|sentence| terminal::note(&sentence));
                if setup.settings.dry_run {
                    let what = if change == Change::Release { "released" } else { "stopped and released" };
                    return terminal::print(&format!("node/{name} would be {what} (dry run)\n"))
                        .map(|()| Exit::Success);
                }
                let action = if change == Change::Release { "Release" } else { "Stop the instance, and then release" };
                let question = format!("{action} {name}, so that its pods and volumes move to other Nodes?");
                if !confirm(&reaper.cluster.api, &question, asking).await {
                    return Ok(Exit::Declined);
                }
                plan
            }
        };
        let Some(stopping) = errand.apply(&shown).await? else {
            return terminal::print(&format!("node/{name} released\n")).map(|()| Exit::Success);
        };
        wait_until_off(&reaper, &stopping).await?;
        (errand.stop, agreed) = (false, Some(shown));
        plan = errand.preview().await?;
    }
}

struct Errand<'a> {
    setup: &'a Setup,
    reaper: &'a LiveReaper,
    shown: Node,
    stop: bool,
}

impl Errand<'_> {
    fn scope(&self) -> Scope {
        Scope::orders([self.shown.clone()], &Wish::Release { stop: self.stop })
    }

    async fn preview(&self) -> Result<Case, Failure> {
        self.run(Request::plan(self.scope(), deadline(&self.setup.settings))).await
    }

    /// The instance that it has stopped, or `None` once the Node is released.
    async fn apply(&self, agreed: &Case) -> Result<Option<Instance>, Failure> {
        let case = self.run(Request::agreed(self.scope(), [agreed], deadline(&self.setup.settings))).await?;
        match (case.applied.last(), case.failure) {
            (Some((Change::Stop(instance), _)), _) => Ok(Some(instance.clone())),
            (_, Some(failure)) if self.stop || !case.node.has_our_taint() => Err(failure),
            _ if case.node.release_taint().is_some() && case.planned.is_none() && !case.unfinished => Ok(None),
            _ => {
                let cause = format!("The instance of {} changed state meanwhile", case.node.name);
                Err(Failure::new(Kind::Refused, cause, "Run the command again"))
            }
        }
    }

    async fn run(&self, request: Request<'_>) -> Result<Case, Failure> {
        let settings = &self.setup.settings;
        let outcome = self.reaper.run(request.waiting(SILENCE_WAIT)).await;
        self.setup.announce(self.reaper, &mut Report::new(&outcome, settings), deadline(settings)).await;
        if outcome.cases.is_none() {
            outcome.failures.first().cloned().map_or(Ok(()), Err)?;
        }
        // An eviction that failed holds up nothing.
        outcome.failures.iter().for_each(|failure| terminal::note(&failure.message));
        outcome.cases.into_iter().flatten().find(|case| !case.gone).ok_or_else(|| no_such_node(&self.shown.name))
    }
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
