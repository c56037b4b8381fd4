//! Can we identify the Nodes, and does EC2 show them to us?

use std::collections::BTreeMap;

use super::checkup::{Checks, Status};
use crate::model::{Evidence, Identity};
use crate::net::Deadline;
use crate::reaper::{Cloud, Request, Scope};
use crate::report::Case;
use crate::setup::LiveReaper;
use crate::text::count;

pub async fn check_nodes(checks: &mut Checks, reaper: &LiveReaper, deadline: Deadline) -> Vec<Case> {
    let outcome = reaper.run(Request::plan(Scope::Sweep, deadline)).await;
    let cases = outcome.cases.unwrap_or_default();
    match outcome.failures.iter().chain(cases.iter().filter_map(|case| case.failure.as_ref())).next() {
        Some(failure) => checks.add("nodes", Status::Fail, failure),
        None => judge(checks, &cases, reaper.settings.adopt && !reaper.settings.vpcs.is_empty()),
    }
    cases
}

fn judge(checks: &mut Checks, cases: &[Case], matches_addresses: bool) {
    let tally = |test: &dyn Fn(&Case) -> bool| cases.iter().filter(|case| case.node.in_scope && test(case)).count();
    let in_scope = tally(&|_| true);
    let identified = tally(&|case| case.node.instance().is_some());
    let seen = tally(&|case| matches!(case.evidence, Some(Evidence::Alive(_) | Evidence::Terminated)));
    let adoptable = tally(&|case| {
        matches!(case.node.identity, Identity::Adoptable | Identity::AdoptedElsewhere)
            && !case.node.addresses.is_empty()
    });
    let unseen = tally(&|case| case.node.is_ready() && case.evidence == Some(Evidence::Absent));
    let (status, advice) = if in_scope == 0 {
        (Status::Fail, " Check REAPER_SELECTOR, and that this is the right cluster.".into())
    } else if identified == 0 && (matches_addresses || adoptable == 0) {
        (Status::Fail, " `ec2-node-reaper explain NODE` says why, and what to do.".into())
    } else if identified == 0 {
        (
            Status::Fail,
            " Set REAPER_ADOPT=true and REAPER_VPC (--adopt --vpc), or give the kubelets an AWS provider-id.".into(),
        )
    } else if unseen > 0 {
        let advice = format!(
            " It does not list {}: check the account and region, or narrow REAPER_SELECTOR.",
            count(unseen, "Ready Node")
        );
        (if seen == 0 { Status::Fail } else { Status::Warn }, advice)
    } else if identified < in_scope {
        (Status::Warn, " `ec2-node-reaper plan --all` shows the others: adopt the live ones and `prune` the dead, or narrow REAPER_SELECTOR.".into())
    } else {
        (Status::Pass, String::new())
    };
    checks.add(
        "nodes",
        status,
        format!("Can identify {identified} of {} in scope, and EC2 lists {seen}.{advice}", count(in_scope, "Node")),
    );
}

/// With the wrong VPC nothing is adopted, and the address witness sees no holder.
pub async fn check_vpc(checks: &mut Checks, reaper: &LiveReaper, cases: &[Case], deadline: Deadline) {
    let (vpcs, mut addresses) = (&reaper.settings.vpcs, BTreeMap::<_, Vec<_>>::new());
    for node in cases.iter().map(|case| &case.node).filter(|node| node.is_ready() && !vpcs.is_empty()) {
        for region in node.regions.iter().cloned().chain(reaper.cloud.home().filter(|_| node.regions.is_empty())) {
            addresses.entry(region).or_default().extend(&node.addresses);
        }
    }
    for (region, addresses) in &addresses {
        match reaper.cloud.holders(region, vpcs, addresses, deadline).await {
            Ok(holders) if holders.is_empty() => {}
            Ok(_) => return checks.add("vpc", Status::Pass, "A Ready Node's address is in REAPER_VPC."),
            Err(failure) => return checks.add("vpc", Status::Fail, failure),
        }
    }
    if !addresses.is_empty() {
        let detail = "No Ready Node's address is in REAPER_VPC. List the VPCs that the Nodes run in.";
        checks.add("vpc", Status::Warn, detail);
    }
}
