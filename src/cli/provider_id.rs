//! `adopt --set-provider-id`: fill in what a cloud controller would have, with the operator's rights.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::args::Asking;
use super::command::{Exit, deadline};
use super::orders::{Done, carry_out};
use super::question::confirm;
use super::terminal::{self, Table};
use crate::decide::{Order, Wish};
use crate::failure::{Failure, Kind};
use crate::kubernetes::Kubernetes;
use crate::model::{Details, Evidence, Identity, Node, Placement, Source, keys};
use crate::reaper::{Cloud, Cluster};
use crate::setup::{LiveReaper, Setup};
use crate::text::count;

/// The parts of a Node that can have gaps.
#[derive(Deserialize)]
struct Present {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
struct Spec {
    #[serde(default, rename = "providerID")]
    provider_id: String,
}

/// What one Node lacks.
struct Gaps {
    node: Node,
    provider_id: Option<String>,
    labels: BTreeMap<&'static str, String>,
}

pub async fn fill(setup: &Setup, reaper: &LiveReaper, only: Option<&str>, asking: Asking) -> Result<Exit, Failure> {
    let gaps = find_gaps(reaper, only).await?;
    if gaps.is_empty() {
        return terminal::print("No adopted Node lacks a providerID or a label.\n").map(|()| Exit::Success);
    }
    let mut table = Table::new(&["NODE", "PROVIDER ID", "LABELS"]);
    for Gaps { node, provider_id, labels } in &gaps {
        let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        table.plain_row(&[&node.name, provider_id.as_deref().unwrap_or("(already set)"), &labels.join(",")]);
    }
    terminal::print(&table.render())?;
    if reaper.settings.dry_run {
        terminal::note("This is a dry run, so nothing was changed.");
        return Ok(Exit::Success);
    }
    if !confirm(
        &reaper.cluster.api,
        &format!("A providerID can never be changed. Update {}?", count(gaps.len(), "Node")),
        asking,
    )
    .await
    {
        return Ok(Exit::Declined);
    }
    let mut exit = Exit::Success;
    let order = |Gaps { node, provider_id, labels }| Order { shown: node, wish: Wish::Update { provider_id, labels } };
    for (name, done) in carry_out(setup, gaps.into_iter().map(order).collect()).await? {
        match done {
            Done::Applied => terminal::print(&format!("node/{name} updated\n"))?,
            Done::Gone => terminal::print(&format!("node/{name} no longer exists\n"))?,
            Done::Failed(failure) => {
                exit = Exit::Failed;
                terminal::error(&match failure.kind {
                    kind @ Kind::KubernetesForbidden => Failure::new(
                        kind,
                        format!("This context may not set these on {name}"),
                        "Use an admin's context",
                    ),
                    _ => failure,
                });
            }
        }
    }
    Ok(exit)
}

async fn find_gaps(reaper: &LiveReaper, only: Option<&str>) -> Result<Vec<Gaps>, Failure> {
    let deadline = deadline(&reaper.settings);
    let mut nodes = reaper.cluster.list_nodes(deadline).await?;
    nodes.retain(|node| {
        only.is_none_or(|name| name == node.name)
            && !matches!(node.identity, Identity::Known { source: Source::ProviderId, .. })
    });
    let instances: Vec<_> = nodes.iter().filter_map(|node| node.instance().cloned()).collect();
    let listed = reaper.cloud.look_up(&instances, deadline).await;
    listed.values().find_map(Evidence::failure).cloned().map_or(Ok(()), Err)?;
    let mut all = Vec::new();
    for node in nodes {
        let Some(details) = node.instance().and_then(|instance| listed.get(instance)?.alive()) else { continue };
        // A name or a CSI annotation alone is too weak for something permanent.
        let confirmed = !node.identity.lacks_annotation()
            || details.address.is_some_and(|address| node.addresses.contains(&address));
        if confirmed && let Some(present) = reaper.cluster.api.get(&Kubernetes::read_call(&node.name), deadline).await?
        {
            all.extend(gaps(node, present, details));
        }
    }
    Ok(all)
}

fn gaps(node: Node, present: Present, details: &Details) -> Option<Gaps> {
    let instance = &details.instance;
    let wanted = [
        (keys::ZONE, instance.zone.clone()),
        (keys::REGION, Some(instance.region.to_string())),
        (keys::INSTANCE_TYPE, details.instance_type.clone()),
    ];
    let labels: BTreeMap<_, _> = wanted
        .into_iter()
        .filter(|(key, _)| !present.metadata.labels.contains_key(*key))
        .filter_map(|(key, value)| Some((key, value?)))
        .collect();
    let provider_id = present.spec.provider_id.is_empty().then(|| Placement::format(instance));
    (provider_id.is_some() || !labels.is_empty()).then_some(Gaps { node, provider_id, labels })
}
