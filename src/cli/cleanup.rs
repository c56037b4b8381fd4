//! `cleanup`: take our taint and annotations off the Nodes inside the selector.

use jiff::Timestamp;

use super::args::Asking;
use super::command::{Exit, deadline};
use super::orders::{NoCloud, Orders};
use super::question::confirm;
use super::terminal::{self, Table};
use crate::clients::Clients;
use crate::decide::OrderKind;
use crate::failure::Failure;
use crate::reaper::Reaper;
use crate::text::count;

pub async fn run(clients: &Clients, asking: Asking) -> Result<Exit, Failure> {
    let cluster = clients.cluster();
    let mut nodes = cluster.selected_nodes(deadline(&clients.settings)).await?;
    nodes.retain(|node| node.annotated || node.has_our_taint());
    if nodes.is_empty() {
        return terminal::print("No Node has our taint or annotations.\n").map(|()| Exit::Success);
    }
    let mut table = Table::new(&["NODE", "OUR TAINT", "OUR ANNOTATIONS"]);
    let yes_or_no = |present| if present { "yes" } else { "no" };
    for node in &nodes {
        table.plain_row(&[&node.name, yes_or_no(node.has_our_taint()), yes_or_no(node.annotated)]);
    }
    terminal::print(&table.render())?;
    if clients.settings.dry_run {
        terminal::note("This is a dry run, so nothing was changed.");
        return Ok(Exit::Success);
    }
    let question = format!(
        "Stop the function first: the mismatch annotation protects live Nodes from it. Clean {}?",
        count(nodes.len(), "Node")
    );
    if !confirm(&cluster.api, &question, asking).await {
        return Ok(Exit::Declined);
    }
    let reaper = Reaper::new(cluster, NoCloud, clients.settings.clone(), Timestamp::now);
    Orders::preview(&reaper, nodes, &OrderKind::Clean).await?.carry_out_and_tell("cleaned", |_, failure| failure).await
}
