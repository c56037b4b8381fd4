//! `plan`: a sweep that writes nothing, as a table with the next step.

use jiff::SignedDuration;

use super::advice::advice;
use super::args::Output;
use super::command::{Exit, deadline};
use super::terminal::{self, Table, Tone};
use crate::clients::Clients;
use crate::decide::Disposition;
use crate::failure::Failure;
use crate::reaper::{Request, Scope};
use crate::report::{Case, NodeReport, Outcome, Report, consequences};
use crate::settings::Settings;
use crate::shell;
use crate::text::{count, printable, span};

pub async fn run(clients: &Clients, all: bool, output: Output) -> Result<Exit, Failure> {
    let settings = Settings { dry_run: true, ..clients.settings.clone() };
    let reaper = clients.reaper()?;
    let outcome = reaper.run(Request::plan(Scope::Sweep, deadline(&settings))).await;
    let report = match all {
        true => Report::listing(&outcome, &settings, |_| true),
        false => Report::new(&outcome, &settings),
    };
    if output == Output::Json {
        terminal::print_json(&report)?;
    } else if report.saw_nodes {
        let changes = outcome.cases.iter().flatten().map(|case| case.proposal().count()).sum::<usize>();
        let sweep = shell::reaper(if report.count("releasing") > 0 { "sweep --max-wait 5m" } else { "sweep" });
        let apply = (changes > 0 && outcome.objection.is_none())
            .then(|| format!("Run `{sweep}` to make {}.", count(changes, "change")));
        let next_steps = advice(&outcome, &reaper).await.into_iter().chain(apply).collect();
        terminal::print(&render(&outcome, &report, next_steps))?;
    }
    Ok(exit_for(&report))
}

pub fn exit_for(report: &Report) -> Exit {
    report.errors.iter().for_each(terminal::error);
    if report.errors.is_empty() { Exit::Success } else { Exit::Failed }
}

pub fn render(outcome: &Outcome, report: &Report, next_steps: Vec<String>) -> String {
    let mut table = Table::new(&["NODE", "INSTANCE", "EC2", "NOT READY", "VERDICT", "REASON", "ACTION"]);
    report.nodes.iter().for_each(|node| table.row(row(node)));
    let mut text = if report.nodes.is_empty() { String::new() } else { table.render() + "\n" };
    text += &unjoined(report);
    text += &consequences_of(outcome);
    let adoptions = report.nodes.iter().filter(|node| node.planned == Some("adopt")).count();
    if adoptions > 0 {
        let nodes = count(adoptions, "Node");
        text += &format!("{nodes} would be adopted, and from then on be managed like one with an AWS providerID.\n");
    }
    let counts: Vec<_> = report.counts.iter().map(|(reason, number)| format!("{number} {reason}")).collect();
    text += &match report.counts.values().sum() {
        0 => "The cluster has no Nodes.\n".into(),
        total => format!("{}: {}.\n", count(total, "Node"), counts.join(", ")),
    };
    if next_steps.is_empty() && report.errors.is_empty() && report.nodes.iter().all(|node| node.planned.is_none()) {
        text += "Nothing to do.\n";
    }
    text.extend(report.notes.iter().map(|note| format!("{note}\n")));
    next_steps.iter().fold(text, |text, step| format!("{text}Next: {}\n", printable(step)))
}

fn unjoined(report: &Report) -> String {
    let mut table = Table::new(&["UNJOINED", "REGION", "ADDRESS", "RUNNING FOR", "GROUP"]);
    for found in &report.unjoined_instances {
        let (address, age) =
            (found.address.map(|it| it.to_string()), found.started.map(|at| span(report.started.duration_since(at))));
        let cells = [
            Some(found.instance.as_str()),
            Some(found.region.as_str()),
            address.as_deref(),
            age.as_deref(),
            found.group.as_deref(),
        ];
        table.plain_row(&cells.map(|cell| cell.unwrap_or("-")));
    }
    if report.unjoined_instances.is_empty() { String::new() } else { table.render() + "\n" }
}

/// A line for each pod, claim and follow-up.
pub fn consequences_of(outcome: &Outcome) -> String {
    let lines = |case: &'_ Case| {
        consequences(case).map(|line| printable(&format!("{}: {line}", case.node.name)) + "\n").collect::<String>()
    };
    outcome.cases.iter().flatten().map(lines).collect()
}

fn row(node: &NodeReport) -> [terminal::Cell; 7] {
    let or_dash = |text: Option<String>| Tone::Plain.on(text.as_deref().unwrap_or("-"));
    let tone = match node.verdict {
        Disposition::Delete => Tone::Bad,
        Disposition::Wait => Tone::Caution,
        Disposition::Keep => Tone::Good,
    };
    let action = match (node.reason, node.planned) {
        ("releasing", Some("release")) => Some("release, then delete"),
        ("releasing", None) => Some("delete once detached"),
        (_, planned) => planned,
    };
    [
        Tone::Plain.on(&node.name),
        or_dash(node.instance.as_ref().map(ToString::to_string)),
        or_dash(node.instance_state.clone().or(node.evidence.map(String::from))),
        or_dash(node.not_ready_seconds.map(|seconds| span(SignedDuration::from_secs(seconds)))),
        tone.on(node.verdict),
        Tone::Plain.on(node.reason),
        or_dash(action.map(String::from)),
    ]
}
