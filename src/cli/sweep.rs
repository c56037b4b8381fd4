//! `sweep`: show the plan, ask, then run the loop again with only those changes permitted.

use std::cell::Cell;

use super::advice::advice;
use super::args::{Asking, Output};
use super::command::{Exit, deadline};
use super::question::confirm;
use super::{plan, terminal};
use crate::clients::Clients;
use crate::failure::Failure;
use crate::model::{Change, Node};
use crate::reaper::{Request, Scope};
use crate::report::{Case, Outcome, Report};
use crate::text::count;

pub async fn run(clients: &Clients, asking: Asking, output: Output) -> Result<Exit, Failure> {
    let (reaper, settings) = (clients.reaper()?, &clients.settings);
    let planned = reaper.run(Request::plan(Scope::Sweep, deadline(settings))).await;
    let mut report = Report::new(&planned, settings);
    let may_wait = settings.max_wait.is_some_and(|wait| wait.is_positive());
    // Taking our taint off a live Node rests on no word from EC2.
    let may_go_on = |case: &&Case| planned.objection.is_none() || case.planned == Some(Change::Restore);
    let shown = || planned.cases.iter().flatten().filter(may_go_on);
    let total: usize = shown().map(|case| case.proposal().count()).sum();
    if report.saw_nodes {
        terminal::show(output, &plan::render(&planned, &report, advice(&planned, &reaper).await))?;
    }
    if total > 0 && settings.dry_run {
        terminal::note("This is a dry run, so nothing was changed.");
    } else if total > 0 {
        if !confirm(&reaper.cluster.api, &format!("Make {}?", count(total, "change")), asking).await {
            return Ok(Exit::Declined);
        }
        let done = Cell::new(0);
        let progress = |node: &Node, change: &Change| {
            done.set(done.get() + 1);
            terminal::note(&format!("[{}/{total}] {} {}", done.get(), change.name(), node.name));
        };
        // The plan may be minutes old by now, so everything is observed and decided again.
        reaper.forget();
        let request =
            Request::agreed(Scope::Sweep, shown(), deadline(settings)).waiting(settings.max_wait.unwrap_or_default());
        let outcome = reaper.run(Request { on_applied: &progress, ..request }).await;
        report = clients.announce(&reaper, &outcome, deadline(settings)).await;
        if output == Output::Table {
            terminal::print(&summary(&outcome, &report, done.get(), total, may_wait))?;
        }
    }
    report.errors.extend(planned.objection.clone().filter(|objection| !report.errors.contains(objection)));
    if output == Output::Json {
        terminal::print_json(&report)?;
    }
    Ok(plan::exit_for(&report))
}

fn summary(outcome: &Outcome, report: &Report, done: usize, total: usize, waited: bool) -> String {
    let mut text = format!("Made {done} of {}.\n", count(total, "change"));
    text += &plan::consequences_of(outcome);
    if report.count("releasing") > 0 {
        let hint = if waited { "" } else { ", or add --max-wait 5m" };
        text += &format!(
            "Next: Volumes are still detaching from {}. Sweep again{hint}.\n",
            count(report.count("releasing"), "Node")
        );
    }
    let unshown = report.nodes.iter().filter(|node| node.planned.is_some()).count();
    if unshown > 0 {
        text += &format!("Next: {} fell due after the plan was shown. Sweep again.\n", count(unshown, "change"));
    }
    text
}
