//! `doctor`, and showing what the self-check found.

use super::args::{Connection, Output};
use super::command::{Exit, WORKING_TIME};
use super::deployed;
use super::terminal::{self, Table, Tone};
use crate::clients::Clients;
use crate::doctor::{Checkup, Credential, Status, examine, examine_deployment};
use crate::failure::Failure;
use crate::net::Deadline;

pub async fn run(clients: Result<Clients, Failure>, flags: &Connection, output: Output) -> Result<Exit, Failure> {
    let mut checkup = examine(clients.as_ref(), Deadline::after(WORKING_TIME)).await;
    if let (Some(function), Ok(Ok(aws))) = (flags.function(), clients.map(|clients| clients.loader.aws)) {
        checkup.excuse(Credential::Aws);
        if !flags.function_kubeconfig {
            checkup.excuse(Credential::Kubernetes);
        }
        checkup = examine_deployment(checkup, &aws, &deployed::read(&aws, function).await?).await;
    }
    show(&checkup, output)
}

pub fn table(checkup: &Checkup) -> String {
    let mut table = Table::new(&["CHECK", "STATUS", "DETAIL"]);
    for check in &checkup.checks {
        let tone = match check.status {
            Status::Pass => Tone::Good,
            Status::Warn | Status::Skipped => Tone::Caution,
            Status::Fail => Tone::Bad,
        };
        table.row([Tone::Plain.on(&check.name), tone.on(check.status), Tone::Plain.on(&check.detail)]);
    }
    table.render()
}

pub fn show(checkup: &Checkup, output: Output) -> Result<Exit, Failure> {
    match output {
        Output::Table => terminal::print(&table(checkup))?,
        Output::Json => terminal::print_json(checkup)?,
    }
    Ok(if checkup.ok { Exit::Success } else { Exit::Failed })
}
