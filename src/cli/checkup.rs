//! Showing what the self-check found.

use super::args::Output;
use super::command::Exit;
use super::terminal::{self, Table, Tone};
use crate::failure::Failure;
use crate::self_check::{Checkup, Status};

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
