//! `plan`: a sweep that writes nothing, as a table with the next step.

use jiff::SignedDuration;

use super::args::Output;
use super::command::{Exit, deadline};
use super::terminal::{self, Table, Tone};
use crate::decide::{Disposition, MEND_PROVIDER_ID, Reason, TURN_ADOPTION_ON};
use crate::failure::Failure;
use crate::model::{Evidence, Identity};
use crate::reaper::{Request, Scope};
use crate::report::{Case, NodeReport, Outcome, Report, consequences};
use crate::settings::Settings;
use crate::setup::Setup;
use crate::text::{count, printable, span};

pub async fn run(setup: &Setup, all: bool, output: Output) -> Result<Exit, Failure> {
    let settings = Settings { dry_run: true, ..setup.settings.clone() };
    let outcome = setup.reaper()?.run(Request::plan(Scope::Sweep, deadline(&settings))).await;
    let report = match all {
        true => Report::listing(&outcome, &settings, |_| true),
        false => Report::new(&outcome, &settings),
    };
    if output == Output::Json {
        terminal::print_json(&report)?;
    } else if report.saw_nodes {
        let changes = outcome.cases.iter().flatten().map(|case| case.proposal().count()).sum::<usize>();
        let wait = if report.count("releasing") > 0 { " --max-wait 5m" } else { "" };
        let apply = (changes > 0 && outcome.objection.is_none()).then(|| {
            format!("Run `ec2-node-reaper sweep{wait}` with the same flags to make {}.", count(changes, "change"))
        });
        terminal::print(&render(&outcome, &report, apply.into_iter().chain(advice(&outcome, &settings)).collect()))?;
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
    next_steps.iter().fold(text, |text, step| format!("{text}Next: {step}\n"))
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

/// What an operator can do about the Nodes that a sweep would leave.
pub fn advice(outcome: &Outcome, settings: &Settings) -> Vec<String> {
    let cases = || outcome.cases.iter().flatten();
    let tally = |test: fn(&Case) -> bool| {
        Some(cases().filter(|case| test(case)).count()).filter(|n| *n > 0).map(|n| count(n, "Node"))
    };
    let backlog = cases().find_map(|case| match case.reason {
        Reason::OverLimit { forgotten, .. } => {
            Some(format!("If these instances really are gone, add --forgotten-limit {forgotten} to clear the backlog."))
        }
        _ => None,
    });
    let waiting = cases().filter(|case| !matches!(case.reason, Reason::Releasing { .. }));
    let soonest = waiting.filter_map(|case| case.reason.due()).min().map(|due| due.duration_since(outcome.finished));
    fn stock(case: &Case) -> bool {
        case.reason == Reason::Unmanaged && case.node.identity == Identity::Adoptable
    }
    let adoption =
        tally(|case| stock(case) && case.node.is_ready() && !case.node.addresses.is_empty()).map(
            |nodes| match settings.adopt && !settings.vpcs.is_empty() {
                true => format!("{nodes} could not be matched by address; `ec2-node-reaper explain NODE` says why."),
                false => format!("Add --adopt --vpc VPC_ID to manage {nodes} with no AWS providerID."),
            },
        );
    let stranded = cases()
        .filter_map(|case| Some(format!("{} is stranded. {}", case.node.name, case.stranding(outcome.finished)?)));
    [
        backlog,
        tally(|case| case.node.is_ready() && case.evidence == Some(Evidence::Absent))
            .map(|nodes| format!("EC2 does not list {nodes} that Kubernetes calls Ready. Check --profile and --region, or narrow --selector.")),
        tally(|case| matches!(case.reason, Reason::Mismatch(_) | Reason::Ec2Blind(_))).map(|nodes| format!("A person must look at {nodes}: run `ec2-node-reaper explain NODE`.")),
        tally(|case| case.reason == Reason::Unmanaged && case.node.identity == Identity::AdoptedElsewhere)
            .map(|nodes| format!("Adoption is off here, which hides the instance of {nodes}. {TURN_ADOPTION_ON}.")),
        adoption,
        tally(|case| stock(case) && case.node.addresses.is_empty())
            .map(|nodes| format!("Name the instance of {nodes} with no IPv4 InternalIP: `ec2-node-reaper adopt NODE INSTANCE`, then --adopt.")),
        tally(|case| stock(case) && !case.node.is_ready() && !case.node.addresses.is_empty())
            .map(|nodes| format!("Run `ec2-node-reaper prune` to review and delete {nodes} not Ready and never adopted.")),
        tally(|case| case.reason == Reason::Unmanaged && case.node.identity == Identity::Malformed)
            .map(|nodes| format!("Mend the malformed providerID of {nodes}. {MEND_PROVIDER_ID}.")),
        soonest.map(|wait| format!("Look again in {}, when the first wait ends.", span(wait))),
    ]
    .into_iter()
    .flatten()
    .chain(stranded)
    .collect()
}
