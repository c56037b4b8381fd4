//! A person at the CLI: a preview, a pause in which the world goes on, and a yes.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;
use tokio::time::sleep;

use super::api_server::read;
use super::disturbances::disturb_slot;
use super::fleet::{Fleet, Process, TIMEOUT};
use super::landscape::{Landscape, SLOTS, one_in, pick};
use super::machine::{CLUSTER_VPC, Machine, Power, seconds};
use super::oracle::{self, Author, Command, Seen};
use super::world::{Record, World};
use crate::decide::Wish;
use crate::model::{Change, Node, Readiness};
use crate::net::Deadline;
use crate::reaper::{Request, Scope};
use crate::report::{Case, Outcome, Report};

const SILENCE_WAIT: SignedDuration = SignedDuration::from_secs(35);

pub struct Operator {
    pub fleet: Fleet,
    pub landscape: Landscape,
}

/// A preview, as the product gave it and as the person read it.
struct Plan {
    cases: Vec<Case>,
    seen: BTreeMap<String, Seen>,
}

impl Operator {
    pub async fn run(self, command: Command) {
        // Long enough, at times, for what has just died to turn NotReady.
        sleep(Duration::from_secs(pick(&[0, 0, 70]))).await;
        if !self.fleet.is_troubled.get() {
            return;
        }
        let mut process = self.fleet.boot();
        self.fleet.world().advance();
        let Some(node) = self.choose(command) else { return };
        self.fleet.world().tell("an operator begins", &format!("{command:?} for {}", node.name));
        let everyone = || Vec::from_iter(self.fleet.world().nodes.values().map(read));
        // To adopt an instance is to say that its VPC is the cluster's, so a person who is warned of that stops.
        let mut heeds_warnings = false;
        if matches!(command, Command::Sweep | Command::Prune) {
            let has_the_wrong_account = self.landscape.anchored && one_in(4);
            process.run().has_the_wrong_account = has_the_wrong_account;
            self.fleet.world().count(if has_the_wrong_account { "wrong account" } else { "right account" });
        }
        let scope = match command {
            Command::Sweep => Scope::Sweep,
            Command::Prune => Scope::orders(everyone(), &Wish::Prune),
            Command::SetProviderId => Scope::orders(everyone(), &Wish::Fill),
            Command::Adopt => {
                let typed = self.typed_id(&node.name);
                heeds_warnings = typed.vpc != CLUSTER_VPC;
                Scope::orders([node.clone()], &Wish::Adopt(typed.instance()))
            }
            Command::Release => return self.release(&mut process, node).await.unwrap_or_default(),
        };
        let plan = self.ask(&mut process, command, &scope).await;
        if let Some(plan) =
            plan.filter(|plan| !heeds_warnings || plan.seen.values().all(|seen| seen.warning.is_empty()))
        {
            self.hesitate(&node.name).await;
            self.agree(&mut process, command, scope, &plan).await;
        }
    }

    /// Mostly a Node that the command is meant for.
    fn choose(&self, command: Command) -> Option<Node> {
        let (world, is_careless) = (self.fleet.world(), one_in(5));
        let suits = |record: &&Record| match command {
            Command::Adopt => record.provider.is_none() && record.adoption.is_none() && record.namesake.is_none(),
            _ => is_careless || command == Command::Sweep || record.node.ready != Readiness::True,
        };
        fastrand::choice(Vec::from_iter(world.nodes.values().filter(suits))).map(read)
    }

    /// The right one, whichever has the address now, or a mistyped one.
    fn typed_id(&self, name: &str) -> Machine {
        let world = &mut *self.fleet.world();
        let own = world.machines[world.nodes[name].machine].clone();
        let is_the_holder = |other: &Machine| (other.slot, other.vpc) == (own.slot, CLUSTER_VPC);
        let index = match fastrand::u32(0..5) {
            0 => self.landscape.bystander(world, own.slot, false),
            1 if self.landscape.anchored => self.landscape.twin_in_another_vpc(world, own.slot),
            2 => own.index,
            _ => world.machines.iter().rposition(is_the_holder).unwrap(),
        };
        world.machines[index].clone()
    }

    async fn release(&self, process: &mut Process, node: Node) -> Option<()> {
        let scope = |stop| Scope::orders([node.clone()], &Wish::Release { stop });
        let stop = !one_in(4);
        let must_be_offered = |world: &World| stop && self.is_plainly_hung(world, &node);
        let was_hung = must_be_offered(&self.fleet.world());
        let plan = self.ask(process, Command::Release, &scope(stop)).await;
        if was_hung && plan.is_none() && process.had_no_fault() && must_be_offered(&self.fleet.world()) {
            self.fleet.world().violations.push(format!("{} is hung, and `release --stop` refuses it", node.name));
        }
        let plan = plan?;
        self.hesitate(&node.name).await;
        let outcome = self.agree(process, Command::Release, scope(stop), &plan).await?;
        outcome.cases?.first()?.applied.iter().find(|(change, _)| matches!(change, Change::Stop(_)))?;
        sleep(Duration::from_secs(pick(&[5, 110]))).await;
        self.agree(process, Command::Release, scope(false), &plan).await.map(drop)
    }

    fn is_plainly_hung(&self, world: &World, shown: &Node) -> bool {
        let Some(record) = world.nodes.get(&shown.name) else { return false };
        let (node, machine, terms) = (&record.node, &world.machines[record.machine], &self.fleet.terms);
        (node.ready, node.since, node.mismatch) == (Readiness::Unknown, shown.since, None)
            && node.resource_version == shown.resource_version
            && (machine.power, machine.partitioned) == (Power::Running, true)
            && world.now() > (record.heard + seconds(180)).max(machine.listed_from)
            && (terms.releases && !node.uses_ceph)
            && oracle::is_provably_its_own(record, machine, terms, &self.landscape)
    }

    /// `None` if there is nothing to agree to.
    async fn ask(&self, process: &mut Process, command: Command, scope: &Scope) -> Option<Plan> {
        process.run().author = Author::Operator(command, BTreeMap::new());
        let wait = if command == Command::Sweep { SignedDuration::ZERO } else { SILENCE_WAIT };
        let outcome =
            self.fleet.serve(process, Request::plan(scope.clone(), Deadline::after(TIMEOUT)).waiting(wait)).await?;
        let report = Report::listing(&outcome, &self.fleet.settings, |_| true);
        let cases = outcome.cases?;
        let seen = report.nodes.into_iter().map(|node| {
            let sequel = match (node.reason, node.planned) {
                ("releasing", _) => Some("delete"),
                (_, Some("stop")) => Some("release"),
                _ => None,
            };
            let warning =
                cases.iter().find(|case| case.node.uid == node.uid).and_then(Case::warning).unwrap_or_default();
            let claims = node.claims.into_iter().filter(|(_, fate)| *fate == "delete").map(|(claim, _)| claim);
            let objects = node.pods.into_iter().chain(claims).collect();
            (node.uid, Seen { actions: node.planned.into_iter().chain(sequel).collect(), objects, warning })
        });
        let seen: BTreeMap<_, _> = seen.collect();
        seen.values().any(|seen| !seen.actions.is_empty()).then_some(Plan { cases, seen })
    }

    async fn hesitate(&self, name: &str) {
        for _ in 0..fastrand::u32(0..3) {
            sleep(Duration::from_secs(pick(&[1, 10, 60]))).await;
            let world = &mut *self.fleet.world();
            let slot = world.nodes.get(name).map(|record| world.machines[record.machine].slot);
            if let Some(slot) = slot.filter(|slot| *slot < SLOTS && one_in(2) && self.fleet.is_troubled.get()) {
                disturb_slot(&self.landscape, world, slot);
            }
        }
    }

    async fn agree(&self, process: &mut Process, command: Command, scope: Scope, plan: &Plan) -> Option<Outcome> {
        self.fleet.world().tell("an operator agrees", &format!("to {command:?}"));
        process.run().author = Author::Operator(command, plan.seen.clone());
        process.reaper.forget();
        let wait = if command == Command::Sweep { seconds(pick(&[0, 0, 200])) } else { SILENCE_WAIT };
        let outcome = self
            .fleet
            .serve(process, Request::agreed(scope, &plan.cases, Deadline::after(TIMEOUT)).waiting(wait))
            .await?;
        let cases = || outcome.cases.iter().flatten();
        let mut world = self.fleet.world();
        if cases().any(|case| !case.applied.is_empty()) {
            world.count(
                ["confirmed sweep", "ordered release", "pruned", "adopted by hand", "providerID set"][command as usize],
            );
        }
        if cases().any(|case| case.planned.is_some()) {
            world.count("withheld after a yes");
        }
        Some(outcome)
    }
}
