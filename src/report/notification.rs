//! One message about what a run changed, for e-mail and for Amazon Q in chat.

use serde_json::json;

use super::fields::{NodeReport, Report};
use crate::text::{count, printable};

/// Amazon Q takes a description of 8,000 characters.
const LONGEST_TEXT: usize = 7000;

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

    /// `None` if nothing was changed.
    pub fn about(report: &Report, server: &str) -> Option<Self> {
        let changed: Vec<_> = report.nodes.iter().filter(|node| !node.actions.is_empty()).collect();
        let others =
            changed.iter().filter(|node| !node.actions.iter().any(|done| ["release", "delete"].contains(done)));
        let totals = [("deleted", report.deleted), ("released", report.released), ("updated", others.count())];
        let totals = totals
            .iter()
            .filter(|(_, nodes)| *nodes > 0)
            .map(|(done, nodes)| format!("{done} {}", count(*nodes, "Node")));
        let subject = format!("ec2-node-reaper {}", totals.collect::<Vec<_>>().join(", "));
        let mut text = format!("Cluster {}\n\n", printable(server));
        let follow_ups =
            report.follow_ups.iter().map(|task| printable(&format!("Follow up on {}. {task}", task.node)) + "\n");
        let lines = report.follow_ups.len() + changed.len();
        for (index, entry) in follow_ups.chain(changed.iter().map(|node| entry(node))).enumerate() {
            if text.len() + entry.len() > LONGEST_TEXT {
                text += &format!("And {} more; the function's log has them all.\n", lines - index);
                break;
            }
            text += &entry;
        }
        (!changed.is_empty()).then_some(Self { subject, text })
    }
}

fn entry(node: &NodeReport) -> String {
    let instance = node.instance.as_ref().map_or("no instance".into(), ToString::to_string);
    let state = node.instance_state.as_deref().or(node.evidence).map(|state| format!(", {state}")).unwrap_or_default();
    printable(&format!("{} ({instance}{state}): {}. Reason: {}.", node.name, node.actions.join(", "), node.reason))
        + "\n"
}
