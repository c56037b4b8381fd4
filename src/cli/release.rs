//! `release NODE...`: the one command for the person who was paged.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::advice::waiting_pods;
use super::args::{Asking, Output};
use super::command::{Exit, SILENCE_WAIT, WORKING_TIME, deadline, no_such_node};
use super::question::confirm;
use super::{explain, plan, terminal};
use crate::clients::{Clients, LiveReaper};
use crate::decide::{LONGEST_STOP, OrderKind};
use crate::failure::{Failure, Kind};
use crate::model::{Change, Evidence, InstanceId, Node};
use crate::net::Deadline;
use crate::reaper::{Cluster, Request, Scope};
use crate::report::{Case, Outcome, Report, consequences};
use crate::shell::kubectl;
use crate::text::{count, span};

/// `wanted` has names of Nodes and ids of instances. If any is refused, nothing is done.
pub async fn run(
    clients: &Clients,
    wanted: &[&str],
    stop: bool,
    asking: Asking,
    output: Output,
) -> Result<Exit, Failure> {
    let reaper = clients.reaper()?;
    let shown = find(&reaper, wanted).await?;
    let mut command = ReleaseCommand {
        clients,
        reaper: &reaper,
        shown,
        asking,
        output,
        books: Outcome::begun("orders", reaper.now()),
    };
    if !command.carry_out(stop).await? {
        return Ok(Exit::Declined);
    }
    let report = Report::listing(&command.books, &clients.settings, |_| true);
    if report.released > 0 {
        let pending = kubectl("get pods -A -o wide --field-selector status.phase=Pending");
        terminal::note(&format!("The pods have found new Nodes once `{pending}` lists none of them."));
    }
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

struct ReleaseCommand<'a> {
    clients: &'a Clients,
    reaper: &'a LiveReaper,
    shown: BTreeMap<String, Node>,
    asking: Asking,
    output: Output,
    /// What all its runs add up to.
    books: Outcome,
}

impl ReleaseCommand<'_> {
    /// `false` if a question was declined.
    async fn carry_out(&mut self, stop: bool) -> Result<bool, Failure> {
        let scope = self.scope(self.shown.keys(), stop);
        let plan = self.observe(Request::plan(scope, deadline(&self.clients.settings)).waiting(SILENCE_WAIT)).await?;
        for case in cases(&plan) {
            terminal::show(
                self.output,
                &(explain::facts(case, case.lease, self.reaper.now()).render() + &self.waiting_pods(case).await),
            )?;
        }
        let (due, dry_run) =
            (Vec::from_iter(cases(&plan).filter(|case| case.planned.is_some())), self.clients.settings.dry_run);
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
        let outcome = self.apply(&due, stop).await?;
        // The first yes covers the release that follows a stop, unless that turns out to carry a new risk.
        let risky = Vec::from_iter(cases(&outcome).filter(|case| has_a_new_risk(case, stop)));
        warn(&risky);
        let is_agreed = risky.is_empty() || self.agrees(&risky).await;
        let sequel = if is_agreed && !risky.is_empty() { Some(self.apply(&risky, false).await?) } else { None };
        [outcome].into_iter().chain(sequel).for_each(|outcome| self.books.absorb(outcome));
        Ok(is_agreed)
    }

    /// Where the credential may list them.
    async fn waiting_pods(&self, case: &Case) -> String {
        let pods = waiting_pods(self.reaper, case).await;
        pods.map(|pods| format!("Pods with claims that wait: {pods}\n")).unwrap_or_default()
    }

    async fn agrees(&self, due: &[&Case]) -> bool {
        let names = due.iter().map(|case| case.node.name.as_str()).collect::<Vec<_>>().join(", ");
        let stops: BTreeSet<_> =
            due.iter().filter(|case| is_a_stop(case)).map(|case| case.node.instance().map(|it| &it.id)).collect();
        let action = match stops.len() {
            0 => "Release".into(),
            1 if due.iter().all(|case| is_a_stop(case)) => "Stop the instance, and then release".into(),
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
        Scope::orders(names.map(|name| self.shown[name].clone()), &OrderKind::Release { stop })
    }

    async fn apply(&mut self, agreed: &[&Case], stop: bool) -> Result<Outcome, Failure> {
        let scope = self.scope(agreed.iter().map(|case| &case.node.name), stop);
        let wait = if stop { LONGEST_STOP + SILENCE_WAIT } else { SILENCE_WAIT };
        let (began, said) = (self.reaper.now(), RefCell::new(BTreeSet::new()));
        // A line for each new state of an instance, and one every 15 seconds.
        let on_waiting = |node: &Node, evidence: Option<&Evidence>| {
            let Some(instance) = node.instance().filter(|_| stop) else { return };
            let state = evidence.and_then(Evidence::alive).map(|live| live.state.to_string());
            let (state, waited) =
                (state.unwrap_or("not answered for by EC2".into()), self.reaper.now().duration_since(began));
            if said.borrow_mut().insert((instance.id.clone(), state.clone(), waited.as_secs() / 15)) {
                terminal::note(&format!("{} is {state} ({})", instance.id, span(waited)));
            }
        };
        let request =
            Request::agreed(scope, agreed.iter().copied(), Deadline::after(WORKING_TIME + wait.unsigned_abs()));
        let mut outcome = self.observe(Request { on_waiting: &on_waiting, ..request.waiting(wait) }).await?;
        let gone =
            agreed.iter().filter(|shown| !cases(&outcome).any(|case| case.node.name == shown.node.name && !case.gone));
        self.books.failures.extend(gone.map(|shown| no_such_node(&shown.node.name)));
        for case in outcome.cases.iter_mut().flatten().filter(|case| !case.gone && case.failure.is_none()) {
            if case.node.release_taint().is_some() && case.planned.is_none() && !case.unfinished {
                self.say(case, "released")?;
            } else if !has_a_new_risk(case, stop) {
                let cause = format!("The instance of {} changed state meanwhile", case.node.name);
                case.failure = Some(Failure::new(Kind::Refused, cause, "Run the command again"));
            }
        }
        Ok(outcome)
    }

    async fn observe(&self, request: Request<'_>) -> Result<Outcome, Failure> {
        let mut outcome = self.reaper.run(request).await;
        self.clients.announce(self.reaper, &outcome, deadline(&self.clients.settings)).await;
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

fn has_a_new_risk(case: &Case, after_a_stop: bool) -> bool {
    after_a_stop && case.planned == Some(Change::Release) && case.risk.is_some()
}

fn is_a_stop(case: &Case) -> bool {
    matches!(case.planned, Some(Change::Stop(_)))
}

fn warn(due: &[&Case]) {
    let mut said = BTreeSet::new();
    let sentences = due.iter().flat_map(|case| consequences(case).chain(case.warning()));
    sentences.filter(|sentence| said.insert(sentence.clone())).for_each(|sentence| terminal::note(&sentence));
}
