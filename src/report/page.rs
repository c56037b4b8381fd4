//! The messages that name the Nodes whose workloads wait for a person.

use jiff::Timestamp;

use super::case::Case;
use super::follow_up::FollowUp;
use super::notification::{Attributes, Notification, Sender, fill};
use super::silent_group::SilentGroup;
use super::way_out::way_out;
use crate::text::count;

/// More Nodes than this share one message.
const MOST_MESSAGES: usize = 5;
const LONGEST_TEXT: usize = 6800;

/// Each message comes with the Nodes that it is about. `all` has the run's other Nodes too.
pub fn pages_for_stranded<'a>(
    due: &[&'a Case],
    all: &[Case],
    sender: &Sender,
    now: Timestamp,
) -> Vec<(Vec<&'a Case>, Notification)> {
    let partition = SilentGroup::among(all);
    let (cut_off, others): (Vec<&Case>, Vec<_>) =
        due.iter().partition(|case| partition.as_ref().is_some_and(|it| it.has(case)));
    let mut pages = Vec::new();
    if let Some(partition) = partition.filter(|_| !cut_off.is_empty()) {
        let mut text = partition.describe(now) + "\n";
        fill(&mut text, cut_off.iter().map(|case| headline(case)), LONGEST_TEXT);
        let about =
            Attributes { kind: "partition", nodes: names(&cut_off), command: Some(partition.command().to_string()) };
        pages.push((cut_off, sender.page(about, "may be cut off", &text)));
    }
    for group in others.chunks(if others.len() > MOST_MESSAGES { others.len() } else { 1 }) {
        let mut text = String::new();
        fill(&mut text, group.iter().map(|case| format!("{} {}", headline(case), way_out(case, now))), LONGEST_TEXT);
        let kind = if group.iter().all(|case| case.is_overdue) { "overdue" } else { "stranded" };
        let command = (group.len() == 1).then(|| way_out(group[0], now).command.to_string());
        let state = format!("{} {kind}", if group.len() == 1 { "is" } else { "are" });
        pages.push((group.to_vec(), sender.page(Attributes { kind, nodes: names(group), command }, &state, &text)));
    }
    pages
}

/// One message for all the claims and volumes that a run's deletes have left waiting.
pub fn page_for_leftovers(follow_ups: &[FollowUp], sender: &Sender) -> Option<Notification> {
    let paging = Vec::from_iter(follow_ups.iter().filter(|task| task.holds_a_workload));
    let mut nodes = Vec::from_iter(paging.iter().map(|task| task.node.clone()));
    nodes.dedup();
    let mut text = String::new();
    fill(&mut text, paging.iter().map(|task| format!("{} is deleted. {task}", task.node)), LONGEST_TEXT);
    let command = paging.first().filter(|_| paging.len() == 1).map(|task| task.command.clone());
    let state = format!("left {} waiting", count(paging.len(), "workload"));
    (!paging.is_empty()).then(|| sender.page(Attributes { kind: "leftover", nodes, command }, &state, &text))
}

fn headline(case: &Case) -> String {
    let instance = case.node.identity.instance().map(|instance| format!(", on instance {}", instance.id));
    let (name, volumes) = (&case.node.name, case.node.volumes_in_words());
    format!("{name} is stranded. It has {volumes} attached{}.", instance.unwrap_or_default())
}

fn names(cases: &[&Case]) -> Vec<String> {
    cases.iter().map(|case| case.node.name.clone()).collect()
}
