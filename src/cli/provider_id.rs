//! `adopt --set-provider-id`: fill in what a cloud controller would have, with the operator's rights.

use super::args::Asking;
use super::command::{Exit, deadline};
use super::orders::Orders;
use super::question::confirm;
use super::terminal::{self, Table};
use crate::clients::LiveReaper;
use crate::decide::OrderKind;
use crate::failure::{Failure, Kind};
use crate::model::Change;
use crate::reaper::Cluster;
use crate::text::count;

pub async fn fill(reaper: &LiveReaper, only: Option<&str>, asking: Asking) -> Result<Exit, Failure> {
    let mut nodes = reaper.cluster.list_nodes(deadline(&reaper.settings)).await?;
    nodes.retain(|node| only.is_none_or(|name| name == node.name));
    let orders = Orders::preview(reaper, nodes, &OrderKind::Fill).await?;
    if orders.planned.is_empty() {
        return terminal::print("No adopted Node lacks a providerID or a label.\n").map(|()| Exit::Success);
    }
    let mut table = Table::new(&["NODE", "PROVIDER ID", "LABELS"]);
    for case in &orders.planned {
        let Some(Change::Update { provider_id, labels }) = &case.planned else { continue };
        let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        table.plain_row(&[&case.node.name, provider_id.as_deref().unwrap_or("(already set)"), &labels.join(",")]);
    }
    terminal::print(&table.render())?;
    if reaper.settings.dry_run {
        terminal::note("This is a dry run, so nothing was changed.");
        return Ok(Exit::Success);
    }
    let question = format!("A providerID can never be changed. Update {}?", count(orders.planned.len(), "Node"));
    if !confirm(&reaper.cluster.api, &question, asking).await {
        return Ok(Exit::Declined);
    }
    orders.carry_out_and_tell("updated", blame_the_context).await
}

/// Our own manifests never grant this, so the usual fix would mislead.
fn blame_the_context(name: &str, failure: Failure) -> Failure {
    match failure.kind {
        kind @ Kind::KubernetesForbidden => {
            Failure::new(kind, format!("This context may not set these on {name}"), "Use an admin's context")
        }
        _ => failure,
    }
}
