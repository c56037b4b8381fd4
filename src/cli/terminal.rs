//! Tables and colour. anstream drops the colour off a terminal and under NO_COLOR.

use std::io::{ErrorKind, Write};
use std::sync::OnceLock;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::args::Output;
use crate::failure::{Failure, Kind};
use crate::report::Aim;
use crate::text::printable;

static AIM: OnceLock<Aim> = OnceLock::new();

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

/// From now on, every command in what we print is aimed like the one that is running.
pub fn take_aim(aim: Aim) {
    AIM.get_or_init(|| aim);
}

fn aimed(text: &str) -> String {
    AIM.get().map_or_else(|| text.into(), |aim| aim.text(text))
}

pub fn print(text: &str) -> Result<(), Failure> {
    print_as_it_is(&aimed(text))
}

/// A reader that has gone, as with `| head`, is no error. A full disk is.
pub fn print_as_it_is(text: &str) -> Result<(), Failure> {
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

pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    print_as_it_is(&(serde_json::to_string_pretty(value).expect("reports have only string keys") + "\n"))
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
    let _ = anstream::stderr().write_all(aimed(text).as_bytes());
}

pub fn note(line: &str) {
    tell(&(printable(line) + "\n"));
}

pub fn error(failure: &Failure) {
    tell(&format!("{} {failure}\n", Tone::Bad.on("error:").0));
}
