//! `adopt`: record instances now, by address or by hand.

use super::args::{AdoptOptions, Asking};
use super::command::{Exit, deadline, no_such_node, node_name};
use super::orders::Orders;
use super::provider_id;
use super::question::confirm;
use super::terminal::{self, Table};
use crate::clients::{Clients, LiveReaper};
use crate::decide::{Consent, OrderKind};
use crate::failure::{Failure, Kind};
use crate::model::{Change, Placement};
use crate::reaper::{Cloud, Cluster, Request, Scope};
use crate::report::Case;
use crate::text::count;

const REMINDER: &str = "Adopted Nodes are managed only with REAPER_ADOPT=true, or --adopt.";

pub async fn run(clients: &Clients, options: &AdoptOptions) -> Result<Exit, Failure> {
    let reaper = clients.reaper()?;
    let only = options.node.as_deref().map(node_name).transpose()?;
    let exit = match only.zip(options.instance.as_deref()) {
        Some((name, instance)) => by_hand(&reaper, name, instance, options.asking).await?,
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
        return provider_id::fill(&reaper, only, options.asking).await;
    }
    Ok(exit)
}

fn usage(cause: impl AsRef<str>, fix: &str) -> Failure {
    Failure::new(Kind::InvalidArgument, cause, fix)
}

async fn by_address(reaper: &LiveReaper) -> Result<Exit, Failure> {
    let request = Request::plan(Scope::Sweep, deadline(&reaper.settings));
    let outcome = reaper.run(Request { consent: Consent::AnyAdoption, ..request }).await;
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

async fn by_hand(reaper: &LiveReaper, name: &str, typed: &str, asking: Asking) -> Result<Exit, Failure> {
    let placement = Placement::parse(typed.trim())
        .ok_or_else(|| usage("INSTANCE is not an instance id", "Give i- and 8 or 17 hex digits, or aws:///ZONE/ID"))?;
    let node = reaper.cluster.node(name, deadline(&reaper.settings)).await?.ok_or_else(|| no_such_node(name))?;
    let instance = placement
        .locate(node.regions.first().or(reaper.cloud.home().as_ref()))
        .ok_or_else(|| usage("The instance's region is not known", "Pass --region"))?;
    let id = instance.id.clone();
    let orders = Orders::preview(reaper, vec![node], &OrderKind::Adopt(instance)).await?;
    let warning = orders.planned.first().ok_or_else(|| no_such_node(name))?.warning();
    if reaper.settings.dry_run {
        warning.iter().for_each(|warning| terminal::note(warning));
        return terminal::print(&format!("node/{name} would be adopted as {id} (dry run)\n")).map(|()| Exit::Success);
    }
    if let Some(warning) = warning
        && !confirm(&reaper.cluster.api, &format!("{warning} Adopt it?"), asking).await
    {
        return Ok(Exit::Declined);
    }
    match orders.carry_out().await?.remove(name).transpose()? {
        Some(true) => terminal::print(&format!("node/{name} adopted as {id}\n{REMINDER}\n")).map(|()| Exit::Success),
        _ => Err(no_such_node(name)),
    }
}
