//! `explain NODE`: the facts, the rule that decided, and what would change that.

use jiff::Timestamp;
use serde::Serialize;

use super::args::Output;
use super::command::{Exit, deadline};
use super::history::{History, Told};
use super::plan;
use super::terminal::{self, Table};
use crate::clients::{Clients, LiveReaper};
use crate::decide::Reason;
use crate::failure::{Failure, Kind};
use crate::model::{Change, Evidence, Halt, Identity, InstanceId, Lease};
use crate::reaper::{Cluster, Request, Scope};
use crate::report::{Case, NodeReport, Outcome, Report, WayOut, outlook, way_out};
use crate::shell;
use crate::text::span;

#[derive(Serialize)]
struct Explanation {
    #[serde(flatten)]
    report: Report,
    events: Vec<Told>,
}

/// `wanted` is a Node's name or an instance's id.
pub async fn run(wanted: &str, clients: &Clients, output: Output) -> Result<Exit, Failure> {
    let (reaper, settings) = (clients.reaper()?, &clients.settings);
    let id = InstanceId::parse(wanted);
    let names = match &id {
        Some(id) => {
            let nodes = reaper.cluster.list_nodes(deadline(settings)).await?;
            nodes.into_iter().filter(|node| node.stands_for(id)).map(|node| node.name).collect()
        }
        None => vec![wanted.to_owned()],
    };
    let mut outcome = Outcome { cases: Some(Vec::new()), ..Outcome::begun("node", reaper.now()) };
    for name in names {
        outcome.absorb(reaper.run(Request::plan(Scope::Node(name), deadline(settings))).await);
    }
    let (cases, now) = (outcome.cases.as_deref().unwrap_or_default(), reaper.now());
    let mut report = Report::new(&outcome, settings);
    let (mut texts, mut events) = (Vec::new(), Vec::new());
    for case in cases {
        let lease = match case.lease {
            None => reaper.cluster.lease(&case.node.name, deadline(settings)).await.ok(),
            known => known,
        };
        // The reaper's own identity may not list Events; the facts stand without them.
        let history = History::of_name(&reaper, &case.node.name).await.unwrap_or_default();
        events.extend(history.told());
        if let Some(entry) = report.nodes.iter_mut().find(|entry| entry.uid == case.node.uid) {
            entry.way_out = next_step(case, now);
            texts.push(judgement(case, lease, entry, clients.halt, now) + &history.render(Some(&case.node.uid), now));
        }
    }
    if cases.is_empty() && report.errors.is_empty() {
        let (absence, history) = only_events(&reaper, wanted, id).await?;
        events.extend(history.told());
        texts.push(format!("{absence}. Our Events:\n{}", history.render(None, now)));
    }
    let explanation = Explanation { report, events };
    match output {
        Output::Table => terminal::print(&texts.join("\n"))?,
        Output::Json => terminal::print_json(&explanation)?,
    }
    Ok(plan::exit_for(&explanation.report))
}

/// Not for a Node that is live, is none of ours, or only waits its turn.
fn next_step(case: &Case, now: Timestamp) -> Option<WayOut> {
    let resolves_itself = case.reason.due().is_some() || case.reason == Reason::Stopped;
    let is_stuck = !case.node.is_ready() && case.node.in_scope && (case.planned.is_some() || !resolves_itself);
    (case.is_stranded || is_stuck).then(|| way_out(case, now))
}

/// For a Node that is gone: the words for that, and our Events about it.
async fn only_events(reaper: &LiveReaper, wanted: &str, id: Option<InstanceId>) -> Result<(String, History), Failure> {
    let (absence, fix, history) = match id {
        Some(id) => (
            format!("No Node names {id}"),
            "For an adopted Node, add --adopt or --function",
            History::of_instance(reaper, &id).await,
        ),
        None => (format!("There is no Node {wanted}"), "Check the name", History::of_name(reaper, wanted).await),
    };
    let history = history.map_err(|Failure { kind, .. }| {
        let cause = format!("{absence}, and our Events about it could not be listed ({kind})");
        Failure::new(kind, cause, "Use a context that may list Events in the default namespace")
    })?;
    if history.is_empty() {
        let fix = format!("{fix}; Events last about an hour, and the function's log has the rest");
        return Err(Failure::new(Kind::InvalidArgument, format!("{absence}, and no Event of ours is about it"), fix));
    }
    Ok((absence, history))
}

pub fn lease_in_words(lease: Option<Lease>, now: Timestamp) -> String {
    match lease {
        Some(Lease::Renewed(at)) if at.as_second() > now.as_second() + 1 => {
            format!("dated {} in the future, by the kubelet's clock", span(at.duration_since(now)))
        }
        Some(Lease::Renewed(at)) => format!("renewed {} ago", span(now.duration_since(at))),
        Some(Lease::Posted(at)) => format!("none since its status was posted, {} ago", span(now.duration_since(at))),
        Some(Lease::Missing) => "none".into(),
        None => "not read".into(),
    }
}

pub fn facts(case: &Case, lease: Option<Lease>, now: Timestamp) -> Table {
    let node = &case.node;
    let age = |time| span(now.duration_since(time));
    let instance = match &node.identity {
        Identity::Known { instance, source } => match case.live() {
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
        ("Attached:", node.volumes_in_words() + if node.uses_ceph { " (Ceph)" } else { "" }),
        ("Released:", released.into()),
    ] {
        table.plain_row(&[label, &value]);
    }
    if node.is_cordoned {
        table.plain_row(&["Cordoned:", "yes"]);
    }
    case.live().and_then(|live| live.group.as_ref()).iter().for_each(|group| table.plain_row(&["Group:", group]));
    table
}

fn judgement(case: &Case, lease: Option<Lease>, entry: &NodeReport, halt: Option<Halt>, now: Timestamp) -> String {
    let (node, mut table) = (&case.node, facts(case, lease, now));
    let next = entry.way_out.as_ref().map(ToString::to_string);
    let planned = case.planned.as_ref().map(|change| format!(", and a sweep would {} it now", change.name()));
    let outlook = match &case.planned {
        Some(Change::Adopt(instance)) => {
            format!("A sweep, or `{}`, records it as {}.", shell::reaper("adopt"), instance.id)
        }
        _ => outlook(&case.reason, node, now),
    };
    let outlook =
        halt.map_or_else(|| outlook.clone(), |halt| format!("Not while the function is {halt}. After that: {outlook}"));
    for (label, value) in [
        ("Verdict:", format!("{} ({}){}", case.reason.disposition(), case.reason.code(), planned.unwrap_or_default())),
        ("Rule:", next.iter().fold(entry.detail.clone(), |rule, next| rule.replace(&format!(" {next}"), ""))),
        ("Changes:", outlook),
    ] {
        table.plain_row(&[label, &value]);
    }
    next.iter().for_each(|next| table.plain_row(&[if case.is_stranded { "Stranded:" } else { "Next:" }, next]));
    table.render()
}
