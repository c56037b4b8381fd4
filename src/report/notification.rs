//! One message about what a run changed, for e-mail and for Amazon Q in chat.

use serde_json::json;

use super::fields::{NodeReport, Report};
use crate::text::{count, excerpt, printable};

/// Amazon Q takes a description of 8,000 characters, which leaves room for one more line.
const LONGEST_TEXT: usize = 6800;
const LONGEST_LINE: usize = 1100;
const ROOM_FOR_CLAIMS: usize = 600;

/// In a code block, text from a cluster can neither format nor mention anyone.
fn fenced(text: &str) -> String {
    format!("```\n{}```", text.replace('`', "'").replace('<', "‹"))
}

pub struct Notification {
    pub subject: String,
    text: String,
}

impl Notification {
    /// SNS's JSON, with a text for each protocol.
    pub fn by_protocol(&self) -> String {
        let Self { subject, text } = self;
        let content = json!({"textType": "client-markdown", "title": subject, "description": fenced(text)});
        let for_chat = json!({"version": "1.0", "source": "custom", "content": content});
        json!({"default": for_chat.to_string(), "email": text, "sms": subject}).to_string()
    }

    /// `None` if nothing was changed, and no Node has become stranded.
    pub fn about(report: &Report, server: &str) -> Option<Self> {
        let changed: Vec<_> =
            report.nodes.iter().filter(|node| !node.actions.is_empty() || node.unconfirmed.is_some()).collect();
        let (in_doubt, sure): (Vec<&NodeReport>, Vec<_>) = changed.iter().partition(|node| node.actions.is_empty());
        let others = sure.iter().filter(|node| !node.actions.iter().any(|done| ["release", "delete"].contains(done)));
        let stranded: Vec<_> = report.nodes.iter().filter(|node| node.is_newly_stranded).collect();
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
        let found = (!stranded.is_empty()).then(|| format!("found {} stranded", count(stranded.len(), "Node")));
        let subject = format!("ec2-node-reaper {}", found.into_iter().chain(totals).collect::<Vec<_>>().join(", "));
        // SNS refuses a subject of 100 characters.
        let subject = excerpt(&subject, 96);
        let mut text = format!("Cluster {}\n\n", printable(server));
        let page = |node: &&NodeReport| {
            format!("{} is stranded. {}", node.name, node.way_out.as_ref().map(ToString::to_string).unwrap_or_default())
        };
        fill(&mut text, stranded.iter().map(page), LONGEST_TEXT / 2);
        let follow_ups = report.follow_ups.iter().map(|task| format!("Follow up on {}. {task}", task.node));
        fill(&mut text, follow_ups, LONGEST_TEXT * 2 / 3);
        // A deleted claim is the one change that cannot be undone, so those Nodes come first.
        let (with_claims, rest): (Vec<&NodeReport>, Vec<_>) =
            changed.iter().partition(|node| node.actions.contains(&"delete-claim"));
        fill(&mut text, Vec::from_iter(with_claims.into_iter().chain(rest).map(entry)).into_iter(), LONGEST_TEXT);
        (!changed.is_empty() || !stranded.is_empty()).then_some(Self { subject, text })
    }
}

/// Adds lines while `text` stays within `limit`. A last one is added all the same, rather than counted.
fn fill(text: &mut String, mut lines: impl ExactSizeIterator<Item = String>, limit: usize) {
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
