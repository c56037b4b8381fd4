//! Asking before a change. Every question first says which cluster and which account it is about.

use std::io::IsTerminal;
use std::time::Duration;

use super::args::Asking;
use super::terminal::{note, tell};
use crate::aws::account;
use crate::kubernetes::Api;
use crate::net::Deadline;
use crate::text::printable;

/// A call gets a third of this. The account is a courtesy, and not worth a longer wait.
const PATIENCE: Duration = Duration::from_secs(9);

pub async fn confirm(api: &Api, question: &str, asking: Asking) -> bool {
    if asking.yes {
        return true;
    }
    note(&format!("{}.", target(api).await));
    ask(question)
}

/// For a caller that has named the cluster and the account itself.
pub fn ask(question: &str) -> bool {
    tell(&format!("{} [y/N] ", printable(question)));
    let mut answer = String::new();
    let answered = std::io::stdin().read_line(&mut answer).is_ok_and(|length| length > 0);
    if !answered || !std::io::stdin().is_terminal() {
        tell("\n");
    }
    let agreed = matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes");
    if !agreed {
        note(if answered { "Declined." } else { "There was no answer. Pass --yes to go ahead without one." });
    }
    agreed
}

async fn target(api: &Api) -> String {
    let deadline = Deadline::after(PATIENCE);
    let connection = api.connection(deadline).await;
    let mut parts = Vec::from_iter(connection.map(|it| format!("Cluster {} (context {})", it.server(), it.context)));
    if let Ok(aws) = &api.loader.aws {
        parts.push(format!("AWS region {}", aws.config.region));
        parts.extend(account(aws, deadline).await.map(|account| format!("account {account}")));
    }
    parts.join(", ")
}
