//! `release NODE...`: the one command for the person who was paged.

use std::collections::BTreeMap;
use std::time::Duration;

use super::args::{Asking, Output};
use super::command::{Exit, SILENCE_WAIT, deadline, no_such_node};
use super::question::confirm;
use super::stopping::Stopping;
use super::{explain, plan, terminal};
use crate::decide::Wish;
use crate::failure::{Failure, Kind};
use crate::model::{Change, InstanceId, Node};
use crate::net::Deadline;
use crate::reaper::{Cluster, Freshness, Request, Scope};
use crate::report::{Case, Outcome, Report, consequences};
use crate::setup::{LiveReaper, Setup};
use crate::text::{count, excerpt};

/// The names of the pods are a courtesy, and not worth a longer wait.
const PODS_TIME: Duration = Duration::from_secs(3);

/// `wanted` has names of Nodes and ids of instances. If any is refused, nothing is done.
pub async fn run(setup: &Setup, wanted: &[&str], stop: bool, asking: Asking, output: Output) -> Result<Exit, Failure> {
    let reaper = setup.reaper()?;
    let shown = find(&reaper, wanted).await?;
    let mut errand =
        Errand { setup, reaper: &reaper, shown, asking, output, books: Outcome::begun("orders", reaper.now()) };
    if !errand.carry_out(stop).await? {
        return Ok(Exit::Declined);
    }
    let report = setup.aimed(&reaper, Report::listing(&errand.books, &setup.settings, |_| true));
    if output == Output::Json {
        terminal::print_json(&report)?;
    }
    Ok(plan::exit_for(&report))
}

async fn find(reaper: &LiveReaper, wanted: &[&str]) -> Result<BTreeMap<String, Node>, Failure> {
    let nodes = reaper.cluster.list_nodes(deadline(&reaper.settings)).await?;
    let find = |wanted: &&str| {
        let by_name = nodes.iter().find(|node| node.name == *wanted);
        let Some(id) = InstanceId::parse(wanted).filter(|_| by_name.is_none()) else {
            return by_name.ok_or_else(|| no_such_node(wanted));
        };
        let usage = |cause, fix| Err(Failure::new(Kind::InvalidArgument, cause, fix));
        match Vec::from_iter(nodes.iter().filter(|node| node.stands_for(&id)))[..] {
            [node] => Ok(node),
            [] => usage(format!("No Node names {id}"), "Give the Node's name"),
            [first, second, ..] => {
                usage(format!("Both {} and {} name {id}", first.name, second.name), "Give the Node's name")
            }
        }
    };
    wanted.iter().map(|wanted| find(wanted).map(|node| (node.name.clone(), node.clone()))).collect()
}

struct Errand<'a> {
    setup: &'a Setup,
    reaper: &'a LiveReaper,
    shown: BTreeMap<String, Node>,
    asking: Asking,
    output: Output,
    /// What all its runs add up to.
    books: Outcome,
}

impl Errand<'_> {
    /// `false` if a question was declined.
    async fn carry_out(&mut self, stop: bool) -> Result<bool, Failure> {
        let plan = self.preview(&Vec::from_iter(self.shown.keys().cloned()), stop).await?;
        for case in cases(&plan) {
            terminal::show(
                self.output,
                &(explain::facts(case, case.lease, self.reaper.now()).render() + &self.waiting_pods(case).await),
            )?;
        }
        let (due, dry_run) =
            (Vec::from_iter(cases(&plan).filter(|case| case.planned.is_some())), self.setup.settings.dry_run);
        if cases(&plan).any(|case| case.failure.is_some()) {
            self.books.absorb(plan);
            return Ok(true);
        }
        cases(&plan)
            .filter(|case| case.planned.is_none())
            .try_for_each(|case| self.say(case, "is already released"))?;
        warn(&due);
        if dry_run || due.is_empty() {
            let fate = |case| {
                if is_a_stop(case) { "would be stopped and released (dry run)" } else { "would be released (dry run)" }
            };
            due.iter().try_for_each(|case| self.say(case, fate(case)))?;
            self.books.absorb(plan);
            return Ok(true);
        }
        if !self.agrees(&due).await {
            return Ok(false);
        }
        let mut stopping = self.apply(&due, stop).await?;
        let mut is_agreed = true;
        while let off @ [_, ..] = &stopping.next_off(self.reaper).await?[..] {
            // The first yes covers the release that follows the stop, unless that turns out to carry a new risk.
            let later = self.preview(off, false).await?;
            let risky = Vec::from_iter(cases(&later).filter(|case| case.risk.is_some()));
            warn(&risky);
            let takes_the_risk = risky.is_empty() || self.agrees(&risky).await;
            let is_covered = |case: &&Case| {
                off.contains(&case.node.name) && risky.iter().all(|risky| risky.node.name != case.node.name)
            };
            let agreed = due.iter().copied().filter(is_covered).chain(risky.iter().copied().filter(|_| takes_the_risk));
            self.apply(&Vec::from_iter(agreed), false).await?;
            is_agreed &= takes_the_risk;
        }
        Ok(is_agreed)
    }

    /// Where the credential may list them.
    async fn waiting_pods(&self, case: &Case) -> String {
        let pods = self.reaper.cluster.pods(&case.node.name, Freshness::Cached, Deadline::after(PODS_TIME)).await;
        let names: Vec<_> = pods.iter().flatten().map(|pod| pod.object.to_string()).collect();
        if names.is_empty() {
            String::new()
        } else {
            format!("Pods with claims that wait: {}\n", excerpt(&names.join(", "), 2000))
        }
    }

    async fn agrees(&self, due: &[&Case]) -> bool {
        let names = due.iter().map(|case| case.node.name.as_str()).collect::<Vec<_>>().join(", ");
        let action = match due.iter().filter(|case| is_a_stop(case)).count() {
            0 => "Release".into(),
            1 if due.len() == 1 => "Stop the instance, and then release".into(),
            stops => format!("Stop {}, and then release", count(stops, "instance")),
        };
        let its = if due.len() == 1 { "its" } else { "their" };
        confirm(
            &self.reaper.cluster.api,
            &format!("{action} {names}, so that {its} pods and volumes move to other Nodes?"),
            self.asking,
        )
        .await
    }

    fn say(&self, case: &Case, what: &str) -> Result<(), Failure> {
        terminal::show(self.output, &format!("node/{} {what}\n", case.node.name))
    }

    fn scope<'n>(&self, names: impl Iterator<Item = &'n String>, stop: bool) -> Scope {
        Scope::orders(names.map(|name| self.shown[name].clone()), &Wish::Release { stop })
    }

    async fn preview(&self, names: &[String], stop: bool) -> Result<Outcome, Failure> {
        self.observe(Request::plan(self.scope(names.iter(), stop), deadline(&self.setup.settings))).await
    }

    async fn apply(&mut self, agreed: &[&Case], stop: bool) -> Result<Stopping, Failure> {
        let scope = self.scope(agreed.iter().map(|case| &case.node.name), stop);
        let mut outcome =
            self.observe(Request::agreed(scope, agreed.iter().copied(), deadline(&self.setup.settings))).await?;
        let gone =
            agreed.iter().filter(|shown| !cases(&outcome).any(|case| case.node.name == shown.node.name && !case.gone));
        self.books.failures.extend(gone.map(|shown| no_such_node(&shown.node.name)));
        let mut stopped = Vec::new();
        for case in outcome.cases.iter_mut().flatten().filter(|case| !case.gone) {
            let is_released = case.node.release_taint().is_some() && case.planned.is_none() && !case.unfinished;
            match case.applied.last() {
                Some((Change::Stop(instance), _)) => stopped.push((instance.clone(), case.node.name.clone())),
                _ if case.failure.is_some() => {}
                _ if is_released => self.say(case, "released")?,
                _ => {
                    let cause = format!("The instance of {} changed state meanwhile", case.node.name);
                    case.failure = Some(Failure::new(Kind::Refused, cause, "Run the command again"));
                }
            }
        }
        self.books.absorb(outcome);
        Ok(Stopping::new(stopped.into_iter(), self.reaper.now()))
    }

    async fn observe(&self, request: Request<'_>) -> Result<Outcome, Failure> {
        let mut outcome = self.reaper.run(request.waiting(SILENCE_WAIT)).await;
        self.setup.announce(self.reaper, &outcome, deadline(&self.setup.settings)).await;
        if outcome.cases.is_none() {
            outcome.failures.first().cloned().map_or(Ok(()), Err)?;
        }
        // An eviction that failed holds up nothing.
        outcome.failures.drain(..).for_each(|failure| terminal::note(&failure.message));
        Ok(outcome)
    }
}

fn cases(outcome: &Outcome) -> impl Iterator<Item = &Case> {
    outcome.cases.iter().flatten()
}

fn is_a_stop(case: &Case) -> bool {
    matches!(case.planned, Some(Change::Stop(_)))
}

fn warn(due: &[&Case]) {
    due.iter().flat_map(|case| consequences(case).chain(case.warning())).for_each(|sentence| terminal::note(&sentence));
}
