//! Showing what the self-check found.

use std::cmp::Reverse;

use super::args::Output;
use super::command::Exit;
use super::terminal::{self, Table, Tone};
use crate::failure::Failure;
use crate::self_check::{Checkup, Status};
use crate::text::count;

/// What is wrong comes first. Unless `is_whole`, what passes is one line.
pub fn table(checkup: &Checkup, is_whole: bool) -> String {
    let mut shown = Vec::from_iter(checkup.checks.iter().filter(|check| is_whole || check.status != Status::Pass));
    shown.sort_by_key(|check| {
        Reverse([Status::Skipped, Status::Warn, Status::Fail].iter().position(|it| *it == check.status))
    });
    let mut table = Table::new(&["CHECK", "STATUS", "DETAIL"]);
    for check in &shown {
        let tone = match check.status {
            Status::Pass => Tone::Good,
            Status::Warn | Status::Skipped => Tone::Caution,
            Status::Fail => Tone::Bad,
        };
        table.row([Tone::Plain.on(&check.name), tone.on(check.status), Tone::Plain.on(&check.detail)]);
    }
    match (shown.len(), checkup.checks.len() - shown.len()) {
        (_, 0) => table.render(),
        (0, passed) => format!("All {} passed. -v lists them.\n", count(passed, "check")),
        (_, passed) => format!("{}{} passed. -v lists them.\n", table.render(), count(passed, "other check")),
    }
}

pub fn show(checkup: &Checkup, output: Output, is_whole: bool) -> Result<Exit, Failure> {
    match output {
        Output::Table => terminal::print(&table(checkup, is_whole))?,
        Output::Json => terminal::print_json(checkup)?,
    }
    Ok(if checkup.ok { Exit::Success } else { Exit::Failed })
}
