//! `explain NODE`: the facts, the rule that decided, and what would change that.

use jiff::Timestamp;

use super::command::{Exit, deadline};
use super::history::History;
use super::plan;
use super::terminal::{self, Table};
use crate::failure::{Failure, Kind};
use crate::model::{Change, Evidence, Identity, InstanceId, Lease, Node};
use crate::reaper::{Cluster, Request, Scope};
use crate::report::{Case, Report, outlook};
use crate::setup::{LiveReaper, Setup};
use crate::text::{count, span};

/// `wanted` is a Node's name or an instance's id.
pub async fn run(wanted: &str, setup: &Setup) -> Result<Exit, Failure> {
    let reaper = setup.reaper()?;
    let Some(id) = InstanceId::parse(wanted) else { return by_name(wanted, &reaper).await };
    let is_its_node = |node: &Node| {
        node.identity.instance().is_some_and(|named| named.id == id) || node.id_in_name().as_ref() == Some(&id)
    };
    let nodes = reaper.cluster.list_nodes(deadline(&setup.settings)).await?;
    let mut exits = Vec::new();
    for node in nodes.iter().filter(|node| is_its_node(node)) {
        terminal::print(if exits.is_empty() { "" } else { "\n" })?;
        exits.push(by_name(&node.name, &reaper).await?);
    }
    match exits.into_iter().max() {
        Some(exit) => Ok(exit),
        None => {
            let fix = "For an adopted Node, add --adopt or --function";
            only_events(&format!("No Node names {id}"), fix, History::of_instance(&reaper, &id).await, &reaper)
        }
    }
}

async fn by_name(name: &str, reaper: &LiveReaper) -> Result<Exit, Failure> {
    let (scope, settings) = (Scope::Node(name.into()), &reaper.settings);
    let outcome = reaper.run(Request::plan(scope.clone(), deadline(settings))).await;
    let report = Report::new(&outcome, settings);
    let Some(cases) = &outcome.cases else { return Ok(plan::exit_for(&report)) };
    let history = History::of_name(reaper, name).await;
    let Some((case, entry)) = cases.first().zip(report.nodes.first()) else {
        return only_events(&format!("There is no Node {name}"), "Check the name", history, reaper);
    };
    let lease = match case.lease {
        None => reaper.cluster.lease(name, deadline(settings)).await.ok(),
        known => known,
    };
    // The reaper's own identity may not list Events; the facts stand without them.
    let events = history.map(|history| history.render(Some(&case.node.uid), reaper.now())).unwrap_or_default();
    terminal::print(&(judgement(case, lease, &entry.detail, reaper.now()) + &events))?;
    Ok(plan::exit_for(&report))
}

fn only_events(
    absence: &str,
    fix: &str,
    history: Result<History, Failure>,
    reaper: &LiveReaper,
) -> Result<Exit, Failure> {
    let history = history.map_err(|Failure { kind, .. }| {
        let cause = format!("{absence}, and our Events about it could not be listed ({kind})");
        Failure::new(kind, cause, "Use a context that may list Events in the default namespace")
    })?;
    if history.is_empty() {
        let fix = format!("{fix}; Events last about an hour, and the function's log has the rest");
        return Err(Failure::new(Kind::InvalidArgument, format!("{absence}, and no Event of ours is about it"), fix));
    }
    terminal::print(&format!("{absence}. Our Events:\n{}", history.render(None, reaper.now()))).map(|()| Exit::Success)
}

pub fn lease_in_words(lease: Option<Lease>, now: Timestamp) -> String {
    match lease {
        Some(Lease::Renewed(at)) if at.as_second() > now.as_second() + 1 => {
            format!("dated {} in the future, by the kubelet's clock", span(at.duration_since(now)))
        }
        Some(Lease::Renewed(at)) => format!("renewed {} ago", span(now.duration_since(at))),
        Some(Lease::Missing) => "none".into(),
        None => "not read".into(),
    }
}

pub fn facts(case: &Case, lease: Option<Lease>, now: Timestamp) -> Table {
    let node = &case.node;
    let age = |time| span(now.duration_since(time));
    let instance = match &node.identity {
        Identity::Known { instance, source } => match case.evidence.as_ref().and_then(Evidence::alive) {
            Some(live) => format!("{} in {}, from {source}", instance.id, live.instance.region),
            None if node.regions.is_empty() => {
                format!("{} in {} (guessed), from {source}", instance.id, instance.region)
            }
            None => format!("{} in {}, from {source}", instance.id, instance.region),
        },
        _ => "none".into(),
    };
    let evidence = match &case.evidence {
        None => "not asked".into(),
        Some(Evidence::Alive(live)) => live.state.to_string(),
        Some(other) => <&str>::from(other).into(),
    };
    let released = match node.release_taint() {
        Some(taint) if taint.is_ours() => "yes",
        Some(_) => "yes, by someone else's taint",
        None => "no",
    };
    let mut table = Table::default();
    for (label, value) in [
        (
            "Node:",
            format!(
                "{} ({}{} old)",
                node.name,
                if node.control_plane { "control plane, " } else { "" },
                age(node.created)
            ),
        ),
        ("UID:", node.uid.clone()),
        ("Instance:", instance),
        ("EC2:", evidence),
        ("Ready:", format!("{} for {}", node.ready, age(node.since))),
        ("Lease:", lease_in_words(lease, now)),
        ("Attached:", count(node.volumes_attached, "volume") + if node.uses_ceph { " (Ceph)" } else { "" }),
        ("Released:", released.into()),
    ] {
        table.plain_row(&[label, &value]);
    }
    table
}

fn judgement(case: &Case, lease: Option<Lease>, rule: &str, now: Timestamp) -> String {
    let (node, mut table) = (&case.node, facts(case, lease, now));
    let planned = case.planned.as_ref().map(|change| format!(", and a sweep would {} it now", change.name()));
    let outlook = match &case.planned {
        Some(Change::Adopt(instance)) => format!("A sweep, or `ec2-node-reaper adopt`, records it as {}.", instance.id),
        _ => outlook(&case.reason, node, now),
    };
    for (label, value) in [
        ("Verdict:", format!("{} ({}){}", case.reason.disposition(), case.reason.code(), planned.unwrap_or_default())),
        ("Rule:", rule.into()),
        ("Changes:", outlook),
    ] {
        table.plain_row(&[label, &value]);
    }
    table.render()
}
