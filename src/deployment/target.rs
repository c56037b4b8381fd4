//! Which cluster a command reads, and whether that is the function's.

use std::time::Duration;

use serde_json::json;

use crate::aws::Aws;
use crate::cli::terminal::note;
use crate::clients::Clients;
use crate::deployment::aws::{NoReply, invoke_function};
use crate::failure::{Failure, Kind};
use crate::function::ClusterSample;
use crate::kubernetes::Kubernetes;
use crate::net::Deadline;
use crate::reaper::Cluster;
use crate::text::excerpt;

const PATIENCE: Duration = Duration::from_secs(30);

/// Refuses only on a proven difference. A kubeconfig that cannot be used is left for the command to report.
pub async fn announce(clients: &Clients, function: Option<&str>) -> Result<(), Failure> {
    let cluster = clients.cluster();
    let Ok(connection) = cluster.api.connection(Deadline::after(PATIENCE)).await else { return Ok(()) };
    let ours = format!("{} (context {})", connection.server(), connection.context);
    note(&format!("Reading the cluster at {ours}."));
    let Some(function) = function else { return Ok(()) };
    match other_cluster(clients, &cluster, function).await {
        Ok(None) => Ok(()),
        Ok(Some(theirs)) => Err(Failure::new(
            Kind::Refused,
            format!(
                "The function {function} serves the cluster at {theirs}, and the one at {ours} has none of its Nodes"
            ),
            "Choose the function's cluster with --context or --kubeconfig, or add --function-kubeconfig",
        )),
        Err(why) => {
            note(&format!("Could not check that this is the function's cluster: {why}."));
            Ok(())
        }
    }
}

/// The function's server, if its cluster is another. Addresses prove nothing, since one cluster has many.
pub async fn other_cluster(clients: &Clients, cluster: &Kubernetes, function: &str) -> Result<Option<String>, String> {
    let aws = clients.loader.aws.as_ref().map_err(|failure| failure.kind.to_string())?;
    let theirs = identify(aws, function).await.map_err(|why| why.to_string())?;
    if theirs.nodes.is_empty() {
        return Err("its cluster has no Nodes to compare".into());
    }
    for (name, uid) in &theirs.nodes {
        let node = cluster.node(name, Deadline::after(PATIENCE)).await;
        if node
            .map_err(|failure| format!("a Node could not be read here ({})", failure.kind))?
            .is_some_and(|node| node.uid == *uid)
        {
            return Ok(None);
        }
    }
    Ok(Some(excerpt(&theirs.cluster, 300)))
}

pub async fn identify(aws: &Aws, function: &str) -> Result<ClusterSample, NoReply> {
    invoke_function(aws, function, &json!({"action": "identify"}), PATIENCE / 3).await
}
