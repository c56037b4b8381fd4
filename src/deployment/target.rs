//! Which cluster a command reads, whether that is the function's, and whether the function is at work.

use std::time::Duration;

use serde_json::json;

use super::aws::{Deployed, NoReply, Wiring, invoke_function};
use crate::aws::Aws;
use crate::cli::terminal::note;
use crate::clients::Clients;
use crate::failure::{Failure, Kind};
use crate::function::ClusterSample;
use crate::kubernetes::Kubernetes;
use crate::model::Halt;
use crate::net::Deadline;
use crate::reaper::Cluster;
use crate::text::excerpt;

const PATIENCE: Duration = Duration::from_secs(30);
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Refuses only on a proven difference. A kubeconfig that cannot be used is left for the command to report.
pub async fn announce(clients: &Clients, function: Option<&Deployed>) -> Result<Option<Halt>, Failure> {
    let cluster = clients.cluster();
    let Ok(connection) = cluster.api.connection(Deadline::after(PATIENCE)).await else { return Ok(None) };
    let ours = format!("{} (context {})", connection.server(), connection.context);
    note(&format!("Reading the cluster at {ours}."));
    let (Some(function), Ok(aws)) = (function, &clients.loader.aws) else { return Ok(None) };
    let name = &function.name;
    let (sample, wiring) = tokio::join!(identify(aws, name), Wiring::read(aws, function, Deadline::after(PATIENCE)));
    match (is_of_this_cluster(&sample, &cluster).await, &sample) {
        (Ok(false), Ok(theirs)) => {
            let theirs = excerpt(&theirs.cluster, 300);
            let cause = format!(
                "The function {name} serves the cluster at {theirs}, and the one at {ours} has none of its Nodes"
            );
            let fix = "Choose the function's cluster with --context or --kubeconfig, or add --function-kubeconfig";
            return Err(Failure::new(Kind::Refused, cause, fix));
        }
        (Err(why), _) => note(&format!("Could not check that this is the function's cluster: {why}.")),
        _ => {}
    }
    sample.iter().filter_map(other_version).for_each(|sentence| note(&format!("{sentence}. Upgrade the older one.")));
    let is_stopped = sample.is_ok_and(|sample| sample.kill_switch);
    let halt = wiring.is_paused().then_some(Halt::Paused).or(is_stopped.then_some(Halt::KillSwitch));
    halt.iter().for_each(|halt| {
        note(&format!("The function {name} is {halt}, and changes nothing. {}.", function.how_to_end(*halt)))
    });
    Ok(halt)
}

pub fn other_version(sample: &ClusterSample) -> Option<String> {
    let theirs = excerpt(&sample.version, 32);
    (theirs != VERSION).then(|| format!("The function is of version {theirs}, and this CLI of {VERSION}"))
}

/// Addresses prove nothing, since one cluster has many. The error says why we cannot tell.
pub async fn is_of_this_cluster(sample: &Result<ClusterSample, NoReply>, cluster: &Kubernetes) -> Result<bool, String> {
    let theirs = &sample.as_ref().map_err(ToString::to_string)?.nodes;
    if theirs.is_empty() {
        return Err("its cluster has no Nodes to compare".into());
    }
    for (name, uid) in theirs {
        let node = cluster.node(name, Deadline::after(PATIENCE)).await;
        if node.map_err(|it| format!("a Node could not be read here ({})", it.kind))?.is_some_and(|it| it.uid == *uid) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub async fn identify(aws: &Aws, function: &str) -> Result<ClusterSample, NoReply> {
    invoke_function(aws, function, &json!({"action": "identify"}), PATIENCE / 3).await
}
