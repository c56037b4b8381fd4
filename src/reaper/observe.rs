//! Gathering facts, in the order that keeps a new Node from looking dead: Nodes, EC2, Leases.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};

use super::case::{Stamp, Step};
use super::run::Run;
use super::{CONCURRENCY, Case, Cloud, Cluster};
use crate::decide::{Census, Reason};
use crate::failure::Failure;
use crate::model::{Change, Evidence, Instance, Lease, Node};

/// How long a Node list, a census, or evidence other than `terminated` may be acted on.
pub(super) const OBSERVATION_LIFE: Duration = Duration::from_secs(30);
/// How long after reading a Lease we may still send a release or a delete.
pub(super) const LEASE_LIFE: Duration = Duration::from_secs(5);

impl<K: Cluster, E: Cloud> Run<'_, K, E> {
    pub(super) async fn ask_ec2(&self, cases: &mut [Case], wanted: impl Fn(&Case) -> bool) {
        let mut asking: Vec<&mut Case> = cases.iter_mut().filter(|case| wanted(case)).collect();
        let instances: BTreeSet<Instance> = asking.iter().filter_map(|case| case.node.instance().cloned()).collect();
        if instances.is_empty() {
            return;
        }
        // A zone that hangs must leave time to act on the zones that answered.
        let answers = self.reaper.cloud.look_up(&Vec::from_iter(instances), self.stop.halfway()).await;
        let (seen, now) = (Stamp::new(self.round, OBSERVATION_LIFE), self.reaper.now());
        for case in &mut asking {
            if let Some(evidence) = case.node.instance().and_then(|instance| answers.get(instance)) {
                case.hear(evidence.clone(), seen, now);
            }
        }
    }

    pub(super) async fn read_lease(&self, case: &mut Case) {
        let read = self.reaper.cluster.lease(&case.node.name, self.request.deadline).await;
        (case.lease, case.lease_failure) = match read {
            Ok(lease) => (lease, None),
            Err(failure) => (Lease::Unknown, Some(failure)),
        };
        case.lease_seen = Some(Stamp::new(self.round, LEASE_LIFE));
        if let Some(suspicion) = &mut case.suspicion {
            suspicion.observe(case.lease, self.reaper.now());
        }
    }

    /// A terminated instance stays terminated; any other answer can change.
    pub(super) fn has_fresh_evidence(&self, case: &Case) -> bool {
        case.is_terminated() || case.evidence_seen.is_some_and(|seen| seen.is_fresh(self.round))
    }

    pub(super) fn has_fresh_census(&self) -> bool {
        self.census.as_ref().is_some_and(|(_, taken)| taken.is_fresh(self.round))
    }

    pub(super) async fn observe_for_deferred(&mut self, cases: &mut Vec<Case>) {
        let deferred = |case: &Case| case.step == Step::Deferred;
        let rests_on_census = |case: &Case| deferred(case) && is_down_and_absent(case);
        self.ask_ec2(cases, |case| deferred(case) && !self.has_fresh_evidence(case)).await;
        if cases.iter().any(rests_on_census)
            && !self.has_fresh_census()
            && let Err(failure) = self.take_census(cases).await
        {
            for case in cases.iter_mut().filter(|case| rests_on_census(case)) {
                case.evidence = Some(Evidence::Unknown(failure.clone()));
            }
        }
        for case in cases.iter_mut().filter(|case| deferred(case)) {
            case.step = Step::Due { reread: false };
        }
    }

    /// Looks at every Node that bears on rows 12 to 14, also those outside this run's scope.
    async fn take_census(&mut self, cases: &mut Vec<Case>) -> Result<(), Failure> {
        if !self.listed.is_fresh(self.round) {
            merge(cases, self.list_nodes().await?);
        }
        let absent = cases.iter().filter(|case| is_down_and_absent(case));
        let regions: BTreeSet<_> = absent.filter_map(|case| Some(case.node.instance()?.region.clone())).collect();
        let bears = |case: &Case| {
            let in_question = |instance: &Instance| !case.node.is_ready() || regions.contains(&instance.region);
            !case.gone && case.node.instance().is_some_and(in_question)
        };
        self.ask_ec2(cases, |case| bears(case) && !self.has_fresh_evidence(case)).await;
        for case in cases.iter().filter(|case| bears(case)) {
            if let Some(Evidence::Unknown(failure)) = &case.evidence {
                return Err(failure.clone());
            }
        }
        let unread = |case: &Case| is_down_and_absent(case) && !self.has_read_lease(case);
        let run = &*self;
        stream::iter(cases.iter_mut().filter(|case| unread(case)))
            .for_each_concurrent(CONCURRENCY, |case| run.read_lease(case))
            .await;
        let everyone: Vec<_> = cases.iter().filter(|case| !case.gone).map(|case| case.facts(None)).collect();
        let deleted =
            cases.iter().filter(|case| case.reason == Reason::Forgotten && case.did(&Change::Delete).is_some());
        let census = Census::take(&everyone, &self.reaper.settings, self.reaper.now())
            .counting(deleted.map(|case| case.node.uid.clone()));
        self.census = Some((census, Stamp::new(self.round, OBSERVATION_LIFE)));
        Ok(())
    }

    pub(super) fn has_read_lease(&self, case: &Case) -> bool {
        case.lease_seen.is_some_and(|seen| seen.is_from(self.round))
    }
}

fn is_down_and_absent(case: &Case) -> bool {
    !case.gone && !case.node.is_ready() && case.evidence == Some(Evidence::Absent)
}

/// Brings the cases up to date with a new list. Nodes that joined since are bystanders.
fn merge(cases: &mut Vec<Case>, nodes: Vec<Node>) {
    let mut listed: BTreeMap<String, Node> = nodes.into_iter().map(|node| (node.name.clone(), node)).collect();
    for case in cases.iter_mut().filter(|case| !case.gone) {
        match listed.remove(&case.node.name) {
            Some(node) => case.update(node),
            None => (case.gone, case.step) = (true, Step::Settled),
        }
    }
    cases.extend(listed.into_values().map(Case::new));
}
