//! `prune`: clear a backlog of dead Nodes that were never adopted, after one yes.

use std::cell::Cell;

use jiff::Timestamp;

use super::args::Asking;
use super::command::{Exit, SILENCE_WAIT, deadline};
use super::question::confirm;
use super::terminal::{self, Table};
use super::{explain, plan};
use crate::decide::{Clue, Proof, Reason, Wish};
use crate::failure::Failure;
use crate::model::{Change, Node};
use crate::reaper::{Cluster, Request, Scope};
use crate::report::{Case, Report};
use crate::setup::Setup;
use crate::text::{count, span};

pub async fn run(setup: &Setup, asking: Asking) -> Result<Exit, Failure> {
    let (reaper, settings) = (setup.reaper()?, &setup.settings);
    let scope = Scope::orders(reaper.cluster.list_nodes(deadline(settings)).await?, &Wish::Prune);
    let planned = reaper.run(Request::plan(scope, deadline(settings)).waiting(SILENCE_WAIT)).await;
    if let Some(failure) = Report::new(&planned, settings).errors.first() {
        return Err(Failure { message: format!("{failure} Nothing was deleted."), ..failure.clone() });
    }
    let cases = planned.cases.iter().flatten().filter(|case| !case.gone);
    let (due, left): (Vec<_>, Vec<_>) = cases.partition(|case| case.planned.is_some());
    terminal::print(&(left_out(&left) + &evidence(&due, planned.finished) + &plan::consequences_of(&planned)))?;
    if due.is_empty() {
        return Ok(Exit::Success);
    }
    if settings.dry_run {
        terminal::note("This is a dry run, so nothing was changed.");
        return Ok(Exit::Success);
    }
    if !confirm(&reaper.cluster.api, &format!("Delete {}?", count(due.len(), "Node")), asking).await {
        return Ok(Exit::Declined);
    }
    let (scope, done) = (Scope::orders(due.iter().map(|case| Node::clone(&case.node)), &Wish::Prune), Cell::new(0));
    let progress = |node: &Node, change: &Change| {
        done.set(done.get() + 1);
        terminal::note(&format!("[{}/{}] {} {}", done.get(), due.len(), change.name(), node.name));
    };
    let request = Request::agreed(scope, due.iter().copied(), deadline(settings)).waiting(SILENCE_WAIT);
    let outcome = reaper.run(Request { on_applied: &progress, ..request }).await;
    let mut report = Report::new(&outcome, settings);
    setup.announce(&reaper, &mut report, deadline(settings)).await;
    let changed: Vec<_> = outcome.cases.iter().flatten().filter(|case| case.refusal.is_some()).collect();
    terminal::print(&format!("{}Deleted {} of {}.\n", left_out(&changed), report.deleted, count(due.len(), "Node")))?;
    Ok(plan::exit_for(&report))
}

fn left_out(cases: &[&Case]) -> String {
    let mut table = Table::new(&["LEFT OUT", "BECAUSE"]);
    for case in cases {
        let why = match &case.reason {
            Reason::Mismatch(Proof::Holder(holder, Clue::InternalIp)) => {
                format!("its address is the primary one of {holder}")
            }
            Reason::Mismatch(Proof::Holder(holder, clue)) => format!("{holder} {clue}"),
            _ => case.refusal.unwrap_or_default().into(),
        };
        table.plain_row(&[&case.node.name, &why]);
    }
    if cases.is_empty() { String::new() } else { table.render() + "\n" }
}

fn evidence(cases: &[&Case], now: Timestamp) -> String {
    let mut table = Table::new(&["TO DELETE", "INTERNAL IP", "INSTANCE AT THAT ADDRESS", "NOT READY", "LEASE"]);
    for Case { node, lease, .. } in cases {
        let addresses: Vec<_> = node.addresses.iter().map(ToString::to_string).collect();
        let (not_ready, lease) = (span(now.duration_since(node.since)), explain::lease_in_words(*lease, now));
        table.plain_row(&[&node.name, &addresses.join(","), "none", &not_ready, &lease]);
    }
    if cases.is_empty() { "No Node is to be deleted.\n".into() } else { table.render() + "\n" }
}
