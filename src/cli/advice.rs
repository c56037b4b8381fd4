//! What an operator can do about the Nodes that a sweep would leave.

use crate::decide::{MEND_PROVIDER_ID, Reason, TURN_ADOPTION_ON};
use crate::model::{Evidence, Identity};
use crate::report::{Case, Outcome, describe, way_out};
use crate::settings::Settings;
use crate::text::{count, quoted, span};

pub fn advice(outcome: &Outcome, settings: &Settings) -> Vec<String> {
    let (cases, now) = (|| outcome.cases.iter().flatten(), outcome.finished);
    // How many Nodes pass the test, and the command that explains the first.
    let tally = |test: &dyn Fn(&Case) -> bool| {
        let first = cases().find(|case| test(case))?;
        Some((
            count(cases().filter(|case| test(case)).count(), "Node"),
            format!("`ec2-node-reaper explain {}`", quoted(&first.node.name)),
        ))
    };
    let unmanaged = |identity| move |case: &Case| case.reason == Reason::Unmanaged && case.node.identity == identity;
    let is_stock = unmanaged(Identity::Adoptable);
    let backlog = cases().find_map(|case| match case.reason {
        Reason::OverLimit { forgotten, .. } => Some(format!(
            "If these instances really are gone, run `ec2-node-reaper sweep --forgotten-limit {forgotten}` to clear the backlog."
        )),
        _ => None,
    });
    let waiting = cases().filter(|case| !matches!(case.reason, Reason::Releasing { .. }));
    let soonest = waiting.filter_map(|case| case.reason.due()).min().map(|due| due.duration_since(now));
    let unjoined = outcome.unjoined.iter().flatten();
    let stranded = cases().filter(|case| case.is_stranded && case.planned.is_none());
    [
        backlog,
        tally(&|case| case.node.is_ready() && case.evidence == Some(Evidence::Absent))
            .map(|(nodes, _)| format!("EC2 does not list {nodes} that Kubernetes calls Ready. Check --profile and --region, or narrow --selector.")),
        tally(&|case| matches!(case.reason, Reason::Mismatch(_) | Reason::Ec2Blind(_)))
            .map(|(nodes, explain)| format!("A person must look at {nodes}: begin with {explain}.")),
        tally(&unmanaged(Identity::AdoptedElsewhere))
            .map(|(nodes, _)| format!("Adoption is off here, which hides the instance of {nodes}. {TURN_ADOPTION_ON}.")),
        tally(&|case| is_stock(case) && case.node.is_ready() && !case.node.addresses.is_empty()).map(|(nodes, explain)| {
            match settings.adopt && !settings.vpcs.is_empty() {
                true => format!("{nodes} could not be matched by address; {explain} says why."),
                false => format!("Add --adopt --vpc VPC_ID to manage {nodes} with no AWS providerID."),
            }
        }),
        tally(&|case| is_stock(case) && case.node.is_ready() && case.node.addresses.is_empty())
            .map(|(nodes, _)| format!("Give `adopt` the name and the instance of {nodes} with no IPv4 InternalIP, and then use --adopt.")),
        tally(&|case| is_stock(case) && case.prospects.may_prune)
            .map(|(nodes, _)| format!("Run `ec2-node-reaper prune` to review and delete {nodes} not Ready and never adopted.")),
        tally(&|case| is_stock(case) && !case.node.is_ready() && !case.prospects.may_prune)
            .map(|(nodes, explain)| format!("`prune` leaves out {nodes} not Ready and never adopted: begin with {explain}.")),
        tally(&unmanaged(Identity::Malformed)).map(|(nodes, _)| format!("Mend the malformed providerID of {nodes}. {MEND_PROVIDER_ID}.")),
        unjoined.clone().next().map(|first| {
            let instances = count(unjoined.count(), "instance");
            format!("Mend or terminate {instances} behind no Node: begin with `{}`.", describe(&first.instance))
        }),
        soonest.map(|wait| format!("Look again in {}, when the first wait ends.", span(wait))),
    ]
    .into_iter()
    .flatten()
    .chain(stranded.map(|case| format!("{} is stranded. {}", case.node.name, way_out(case, now))))
    .collect()
}
