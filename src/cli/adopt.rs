//! `adopt`: record instances now, by address or by hand.

use super::args::{AdoptOptions, Asking};
use super::command::{Exit, deadline, node_name};
use super::orders::{Done, carry_out};
use super::provider_id;
use super::question::confirm;
use super::terminal::{self, Table};
use crate::decide::{MEND_PROVIDER_ID, Order, Wish};
use crate::failure::{Failure, Kind};
use crate::model::{Change, Evidence, Identity, Node, Placement, Source};
use crate::reaper::{Cloud, Cluster, Request, Scope};
use crate::report::Case;
use crate::setup::{LiveReaper, Setup};
use crate::text::count;

const REMINDER: &str = "Adopted Nodes are managed only with REAPER_ADOPT=true, or --adopt.";

pub async fn run(setup: &Setup, options: &AdoptOptions) -> Result<Exit, Failure> {
    let reaper = setup.reaper()?;
    let only = options.node.as_deref().map(node_name).transpose()?;
    let exit = match only.zip(options.instance.as_deref()) {
        Some((name, instance)) => by_hand(setup, &reaper, name, instance, options.asking).await?,
        None if reaper.settings.vpcs.is_empty() && options.set_provider_id => Exit::Success,
        None if reaper.settings.vpcs.is_empty() => {
            return Err(usage(
                "An address identifies an instance only within a VPC",
                "Pass --vpc VPC_ID, or name one Node and its instance",
            ));
        }
        None => by_address(&reaper).await?,
    };
    if exit == Exit::Success && options.set_provider_id {
        return provider_id::fill(setup, &reaper, only, options.asking).await;
    }
    Ok(exit)
}

fn usage(cause: impl AsRef<str>, fix: &str) -> Failure {
    Failure::new(Kind::InvalidArgument, cause, fix)
}

async fn by_address(reaper: &LiveReaper) -> Result<Exit, Failure> {
    let request = Request::plan(Scope::Sweep, deadline(&reaper.settings));
    let outcome = reaper.run(Request { permit: &|_, change| matches!(change, Change::Adopt(_)), ..request }).await;
    let cases = outcome.cases.as_deref().unwrap_or_default();
    let mut table = Table::new(&["NODE", "INSTANCE", "RESULT"]);
    let rows: Vec<_> = cases.iter().filter_map(|case| Some((case, result(case)?))).collect();
    for (case, result) in &rows {
        let instance = match &case.planned {
            Some(Change::Adopt(instance)) => Some(instance),
            _ => case.node.instance(),
        };
        table.plain_row(&[&case.node.name, instance.map_or("-", |instance| instance.id.as_str()), result]);
    }
    if let Some(failure) = outcome.failures.first() {
        return Err(failure.clone());
    }
    let adopted = cases.iter().filter(|case| !case.applied.is_empty()).count();
    let table = if rows.is_empty() { String::new() } else { table.render() + "\n" };
    terminal::print(&format!("{table}Adopted {}. {REMINDER}\n", count(adopted, "Node")))?;
    Ok(if rows.iter().any(|(case, _)| case.failure.is_some()) { Exit::Failed } else { Exit::Success })
}

/// `None` for a Node that adoption does not concern.
fn result(case: &Case) -> Option<String> {
    Some(match (&case.planned, &case.failure, case.note()) {
        _ if !case.applied.is_empty() => "Adopted.".into(),
        _ if !case.node.in_scope || !case.node.identity.lacks_annotation() => return None,
        (Some(Change::Adopt(_)), ..) => "Would be adopted (dry run).".into(),
        (_, Some(failure), _) => failure.message.clone(),
        (_, _, Some(note)) => note,
        _ if !case.node.is_ready() => "Not adopted: it is not Ready, so name its instance by hand.".into(),
        _ => "Not adopted: it reports no IPv4 InternalIP or no systemUUID.".into(),
    })
}

async fn by_hand(setup: &Setup, reaper: &LiveReaper, name: &str, typed: &str, asking: Asking) -> Result<Exit, Failure> {
    let placement = Placement::parse(typed.trim())
        .ok_or_else(|| usage("INSTANCE is not an instance id", "Give i- and 8 or 17 hex digits, or aws:///ZONE/ID"))?;
    let node = adoptable_node(reaper, name).await?;
    let named = placement
        .locate(node.regions.first().or(reaper.cloud.home().as_ref()))
        .ok_or_else(|| usage("The instance's region is not known", "Pass --region"))?;
    let answers = reaper.cloud.look_up(std::slice::from_ref(&named), deadline(&reaper.settings)).await;
    let (id, region, listed) = (&named.id, &named.region, answers.get(&named));
    let doubt = match listed {
        Some(Evidence::Unknown(failure)) => return Err(failure.clone()),
        Some(Evidence::Alive(details)) => {
            let same_address = details.address.is_some_and(|address| node.addresses.contains(&address));
            (!same_address).then(|| format!("The address of {id} is not an InternalIP of {name}."))
        }
        _ if node.is_ready() => {
            return Err(usage(
                format!("{name} is Ready, but {id} is not alive in {region}"),
                "Check the id, --region and --profile",
            ));
        }
        Some(Evidence::Terminated) => Some(format!("{id} is terminated, so {name} will be deleted.")),
        _ => Some(format!("EC2 in {region} does not list {id}, so {name} will be deleted even if the id is mistyped.")),
    };
    if reaper.settings.dry_run {
        doubt.iter().for_each(|doubt| terminal::note(doubt));
        return terminal::print(&format!("node/{name} would be adopted as {id} (dry run)\n")).map(|()| Exit::Success);
    }
    if let Some(doubt) = doubt
        && !confirm(&reaper.cluster.api, &format!("{doubt} Adopt it?"), asking).await
    {
        return Ok(Exit::Declined);
    }
    let wish = Wish::Adopt(listed.and_then(Evidence::alive).map_or(&named, |details| &details.instance).clone());
    match carry_out(setup, vec![Order { shown: node, wish }]).await?.remove(name) {
        Some(Done::Applied) => {
            terminal::print(&format!("node/{name} adopted as {id}\n{REMINDER}\n")).map(|()| Exit::Success)
        }
        Some(Done::Failed(failure)) => Err(failure),
        _ => Err(usage(format!("Node {name} no longer exists"), "List them with `kubectl get nodes`")),
    }
}

async fn adoptable_node(reaper: &LiveReaper, name: &str) -> Result<Node, Failure> {
    let node = reaper.cluster.node(name, deadline(&reaper.settings)).await?;
    let node = node.ok_or_else(|| usage(format!("There is no Node {name}"), "List them with `kubectl get nodes`"))?;
    if node.identity == Identity::Malformed {
        return Err(usage(format!("The providerID of {name} is malformed"), MEND_PROVIDER_ID));
    }
    if matches!(node.identity, Identity::Foreign | Identity::Known { source: Source::ProviderId, .. }) {
        return Err(usage(
            format!("The providerID of {name} already says what it is"),
            "Adopt only Nodes whose providerID is empty, k3s:// or rke2://",
        ));
    }
    Ok(node)
}
