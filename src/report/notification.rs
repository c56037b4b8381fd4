//! A message for an SNS topic, and the one that tells what a run changed.

use serde_json::json;

use super::fields::{NodeReport, Report};
use crate::text::{count, excerpt, printable};

/// Amazon Q takes a description of 8,000 characters, which leaves room for one more line.
const LONGEST_TEXT: usize = 6800;
const LONGEST_LINE: usize = 1100;
const ROOM_FOR_CLAIMS: usize = 600;
/// SNS refuses a subject of 100 characters.
const LONGEST_SUBJECT: usize = 96;
/// Attributes count towards SNS's 256 KB.
const MOST_NODES_NAMED: usize = 200;

/// In a code block, text from a cluster can neither format nor mention anyone.
fn fenced(text: &str) -> String {
    format!("```\n{}```", text.replace('`', "'").replace('<', "‹"))
}

#[derive(Clone, Debug)]
pub struct Notification {
    pub subject: String,
    pub text: String,
    stack: Option<String>,
    pub about: Attributes,
}

/// What a message is about, for filters and for automation.
#[derive(Clone, Debug)]
pub struct Attributes {
    pub kind: &'static str,
    pub nodes: Vec<String>,
    pub command: Option<String>,
}

pub struct Sender {
    /// `None` for a person's command.
    pub stack: Option<String>,
    pub cluster: String,
}

impl Sender {
    fn heading(&self) -> String {
        let stack = self.stack.as_ref().map(|stack| format!(", stack {stack}"));
        printable(&format!("Cluster {}{}", self.cluster, stack.unwrap_or_default())) + "\n\n"
    }

    /// `state` completes "the Node ...".
    pub(super) fn page(&self, about: Attributes, state: &str, text: &str) -> Notification {
        let whom = match &about.nodes[..] {
            [node] => excerpt(node, 45),
            nodes => count(nodes.len(), "Node"),
        };
        let subject = format!("{whom} {state} ({})", self.stack.as_deref().unwrap_or("ec2-node-reaper"));
        let (subject, stack) = (excerpt(&subject, LONGEST_SUBJECT), self.stack.clone());
        Notification { subject, text: self.heading() + text, stack, about }
    }
}

impl Notification {
    /// Each one's name, SNS's type for it, and its value.
    pub fn attributes(&self) -> Vec<(&'static str, &'static str, String)> {
        let Attributes { kind, nodes, command } = &self.about;
        let node = match &nodes[..] {
            [node] => ("node", "String", node.clone()),
            nodes => ("node", "String.Array", json!(nodes[..nodes.len().min(MOST_NODES_NAMED)]).to_string()),
        };
        let texts = [("kind", Some(kind.to_string())), ("stack", self.stack.clone()), ("command", command.clone())];
        texts.into_iter().filter_map(|(name, value)| Some((name, "String", value?))).chain([node]).collect()
    }

    /// SNS's JSON, with a text for each protocol.
    pub fn by_protocol(&self) -> String {
        let Self { subject, text, .. } = self;
        let content = json!({"textType": "client-markdown", "title": subject, "description": fenced(text)});
        let for_chat = json!({"version": "1.0", "source": "custom", "content": content});
        json!({"default": for_chat.to_string(), "email": text, "sms": subject}).to_string()
    }

    /// `None` if nothing was changed.
    pub fn of_changes(report: &Report, sender: &Sender) -> Option<Self> {
        let changed: Vec<_> =
            report.nodes.iter().filter(|node| !node.actions.is_empty() || node.unconfirmed.is_some()).collect();
        let (in_doubt, sure): (Vec<&NodeReport>, Vec<_>) = changed.iter().partition(|node| node.actions.is_empty());
        let others = sure.iter().filter(|node| !node.actions.iter().any(|done| ["release", "delete"].contains(done)));
        let totals = [
            ("deleted", report.deleted),
            ("released", report.released),
            ("updated", others.count()),
            ("may have changed", in_doubt.len()),
        ];
        let totals = totals
            .iter()
            .filter(|(_, nodes)| *nodes > 0)
            .map(|(done, nodes)| format!("{done} {}", count(*nodes, "Node")));
        let subject = excerpt(&format!("ec2-node-reaper {}", Vec::from_iter(totals).join(", ")), LONGEST_SUBJECT);
        let mut text = sender.heading();
        let follow_ups = report.follow_ups.iter().map(|task| format!("Follow up on {}. {task}", task.node));
        fill(&mut text, follow_ups, LONGEST_TEXT * 2 / 3);
        // A deleted claim is the one change that cannot be undone, so those Nodes come first.
        let (with_claims, rest): (Vec<&NodeReport>, Vec<_>) =
            changed.iter().partition(|node| node.actions.contains(&"delete-claim"));
        fill(&mut text, Vec::from_iter(with_claims.into_iter().chain(rest).map(entry)).into_iter(), LONGEST_TEXT);
        let about =
            Attributes { kind: "change", nodes: changed.iter().map(|node| node.name.clone()).collect(), command: None };
        (!changed.is_empty()).then_some(Self { subject, text, stack: sender.stack.clone(), about })
    }
}

/// Adds lines while `text` stays within `limit`. A last one is added all the same, rather than counted.
pub(super) fn fill(text: &mut String, mut lines: impl ExactSizeIterator<Item = String>, limit: usize) {
    while let Some(line) = lines.next() {
        let line = excerpt(&line, LONGEST_LINE);
        if text.len() + line.len() > limit && lines.len() > 0 {
            return text.push_str(&format!("And {} more; the function's log has them all.\n", lines.len() + 1));
        }
        *text += &(line + "\n");
    }
}

fn entry(node: &NodeReport) -> String {
    let instance = node.instance.as_ref().map_or("no instance".into(), ToString::to_string);
    let state = node.instance_state.as_deref().or(node.evidence).map(|state| format!(", {state}")).unwrap_or_default();
    let mut actions: Vec<_> = node.actions.iter().map(ToString::to_string).collect();
    actions.dedup();
    actions.extend(node.unconfirmed.map(|change| format!("{change} (unconfirmed)")));
    let deleted = node.claims.iter().filter(|(_, fate)| *fate == "deleted").map(|(claim, _)| claim.as_str());
    format!(
        "{} ({instance}{state}): {}. Reason: {}.{}",
        node.name,
        actions.join(", "),
        node.reason,
        claims(&Vec::from_iter(deleted))
    )
}

fn claims(names: &[&str]) -> String {
    let mut room = ROOM_FOR_CLAIMS;
    let fitting =
        names.iter().map_while(|name| room.checked_sub(name.len() + 2).map(|left| room = left)).count().max(1);
    match names.len().saturating_sub(fitting) {
        _ if names.is_empty() => String::new(),
        0 => format!(" Deleted claims: {}.", names.join(", ")),
        rest => format!(" Deleted claims: {} and {}.", names[..fitting].join(", "), count(rest, "other")),
    }
}
