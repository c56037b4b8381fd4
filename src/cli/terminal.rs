//! Tables and colour. anstream drops the colour off a terminal and under NO_COLOR.

use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::args::Output;
use crate::failure::{Failure, Kind};
use crate::text::printable;

static HAS_PRINTED_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Good,
    Caution,
    Bad,
}

/// Text that is safe to show, whatever a Node put in it.
pub struct Cell(String);

impl Tone {
    pub fn on(self, text: impl ToString) -> Cell {
        let style = match self {
            Self::Plain => Style::new(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Caution => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        };
        Cell(format!("{style}{}{style:#}", printable(&text.to_string())))
    }
}

#[derive(Default)]
pub struct Table(String);

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self(headings.join("\t") + "\n")
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.0 += &(cells.into_iter().map(|cell| cell.0).collect::<Vec<_>>().join("\t") + "\n");
    }

    pub fn plain_row(&mut self, cells: &[&str]) {
        self.row(cells.iter().map(|cell| Tone::Plain.on(cell)));
    }

    pub fn render(&self) -> String {
        let mut aligned = tabwriter::TabWriter::new(Vec::new()).padding(3).ansi(true);
        let bytes = aligned.write_all(self.0.as_bytes()).ok().and_then(|()| aligned.into_inner().ok());
        bytes.map_or_else(|| self.0.clone(), |bytes| String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// A reader that has gone, as with `| head`, is no error. A full disk is.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = anstream::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::new(
            Kind::InvalidArgument,
            format!("The output could not be written ({error})"),
            "Send it somewhere else",
        )),
        _ => Ok(()),
    }
}

pub fn has_printed_json() -> bool {
    HAS_PRINTED_JSON.load(Ordering::Relaxed)
}

pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    HAS_PRINTED_JSON.store(true, Ordering::Relaxed);
    print(&(serde_json::to_string_pretty(value).expect("reports have only string keys") + "\n"))
}

/// With `-o json`, stdout is kept for the report.
pub fn show(output: Output, text: &str) -> Result<(), Failure> {
    match output {
        Output::Table => print(text)?,
        Output::Json => tell(text),
    }
    Ok(())
}

pub fn tell(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub fn note(line: &str) {
    tell(&(printable(line) + "\n"));
}

pub fn error(failure: &Failure) {
    tell(&format!("{} {failure}\n", Tone::Bad.on("error:").0));
}
