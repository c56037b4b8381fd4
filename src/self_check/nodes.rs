//! Can we identify the Nodes, and does EC2 show them to us?

use std::collections::{BTreeMap, BTreeSet};

use super::checkup::{Checks, Status};
use crate::clients::LiveReaper;
use crate::model::{Evidence, Identity};
use crate::net::Deadline;
use crate::reaper::{Cloud, Request, Scope};
use crate::report::Case;
use crate::shell;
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
    let seen = tally(&|case| matches!(case.evidence, Some(Evidence::Alive(_) | Evidence::Terminated(_))));
    let adoptable = tally(&|case| {
        matches!(case.node.identity, Identity::Adoptable | Identity::AdoptedElsewhere)
            && !case.node.addresses.is_empty()
    });
    let unseen = tally(&|case| case.node.is_ready() && case.evidence == Some(Evidence::Absent));
    let (status, advice) = if in_scope == 0 {
        (Status::Fail, " Check REAPER_SELECTOR, and that this is the right cluster.".into())
    } else if identified == 0 && (matches_addresses || adoptable == 0) {
        (Status::Fail, format!(" `{}` says why, and what to do.", shell::reaper("explain NODE")))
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
        (
            Status::Warn,
            format!(
                " `{}` shows the others: adopt the live ones and `prune` the dead, or narrow REAPER_SELECTOR.",
                shell::reaper("plan --all")
            ),
        )
    } else {
        (Status::Pass, String::new())
    };
    checks.add(
        "nodes",
        status,
        format!("Can identify {identified} of {} in scope, and EC2 lists {seen}.{advice}", count(in_scope, "Node")),
    );
}

/// In a VPC that REAPER_VPC lacks, nothing is adopted, stopped, or released while it is stopped.
pub async fn check_vpc(checks: &mut Checks, reaper: &LiveReaper, cases: &[Case], deadline: Deadline) {
    let (vpcs, mut addresses) = (&reaper.settings.vpcs, BTreeMap::<_, Vec<_>>::new());
    let ready = || cases.iter().filter(|case| case.node.is_ready() && !vpcs.is_empty());
    for node in ready().map(|case| &case.node).filter(|node| node.identity != Identity::Foreign) {
        for region in node.regions.iter().cloned().chain(reaper.cloud.home().filter(|_| node.regions.is_empty())) {
            addresses.entry(region).or_default().extend(&node.addresses);
        }
    }
    // For each Node, the VPCs that its machine could be in.
    let mut candidates = BTreeMap::<_, Vec<_>>::new();
    for (region, addresses) in &addresses {
        match reaper.cloud.holders(region, &[], addresses, deadline).await {
            Ok(holders) => holders.into_iter().for_each(|it| candidates.entry(it.address).or_default().extend(it.vpc)),
            Err(failure) => return checks.add("vpc", Status::Fail, failure),
        }
    }
    let named = ready().filter_map(|case| case.live()?.vpc.clone()).map(|vpc| vec![vpc]);
    let (listed, unlisted): (Vec<_>, Vec<_>) =
        candidates.into_values().chain(named).partition(|theirs| theirs.iter().any(|vpc| vpcs.contains(vpc)));
    let unlisted = Vec::from_iter(unlisted.into_iter().flatten().collect::<BTreeSet<_>>()).join(", ");
    if listed.is_empty() && !addresses.is_empty() {
        checks.add(
            "vpc",
            Status::Warn,
            "No Ready Node's address is in REAPER_VPC. List the VPCs that the Nodes run in.",
        );
    } else if !unlisted.is_empty() {
        checks.add("vpc", Status::Warn, format!("Ready Nodes also run in {unlisted}. Add that to REAPER_VPC."));
    } else if !listed.is_empty() {
        checks.add("vpc", Status::Pass, "The Ready Nodes that EC2 lists are in REAPER_VPC.");
    }
}
