//! The loop's `Cloud`, on the simulated world.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use futures::{StreamExt, stream};

use super::landscape::pick;
use super::machine::{HOME, Machine, Power, Shown, address_of, seconds};
use super::network::{Network, simulated_failure};
use super::oracle;
use super::world::{World, index_of};
use crate::decide::Warrant;
use crate::failure::Failure;
use crate::fixtures::region;
use crate::model::{Change, Details, Evidence, Instance, Region, StopCause};
use crate::net::Deadline;
use crate::reaper::{Cloud, Search, Written};

impl Cloud for Network {
    fn home(&self) -> Option<Region> {
        Some(region(HOME))
    }

    async fn look_up(&self, instances: &[Instance], deadline: Deadline) -> BTreeMap<Instance, Evidence> {
        let batches = instances.chunks(200).map(async |batch| {
            let answer = self.call("ec2", deadline, |world| {
                let about = |instance: &Instance| match index_of(&instance.id).map(|index| &world.machines[index]) {
                    Some(machine) if machine.region == instance.region.as_str() => self.evidence(&world, machine),
                    _ => Evidence::Absent,
                };
                batch.iter().map(about).collect()
            });
            let evidence: Vec<_> = answer.await.unwrap_or_else(|failure| vec![Evidence::Unknown(failure); batch.len()]);
            batch.iter().cloned().zip(evidence).collect::<Vec<_>>()
        });
        stream::iter(batches).buffer_unordered(4).concat().await.into_iter().collect()
    }

    async fn stop(&self, warrant: &Warrant, send_by: Deadline, deadline: Deadline) -> Written {
        let Change::Stop(instance) = &warrant.change else { panic!("only a stop is sent to EC2") };
        if send_by.has_passed() {
            return Written::Postponed(simulated_failure());
        }
        let stopped = self.call("ec2 stop", deadline, |mut world| {
            if world.nodes.get(&warrant.node.name).is_some_and(|record| record.node.uid == warrant.node.uid) {
                oracle::judge_write(&mut world, &mut self.run.borrow_mut(), &warrant.node.name, &warrant.change);
            }
            let until = world.now() + seconds(pick(&[1, 20, 100]));
            let machine = &mut world.machines[index_of(&instance.id).unwrap()];
            machine.power = match machine.power {
                Power::Running => Power::Stopping { until, hibernates: false },
                Power::Stopping { hibernates, .. } => Power::Stopping { until, hibernates },
                power => power,
            };
        });
        stopped.await.map_or_else(Written::Refused, |()| Written::AppliedElsewhere)
    }

    async fn tagged(&self, _: &Region, _: &Search<'_>, _: Deadline) -> Result<Vec<Details>, Failure> {
        panic!("no cluster tag is set")
    }

    async fn holders(
        &self,
        region: &Region,
        vpcs: &[String],
        addresses: &[Ipv4Addr],
        deadline: Deadline,
    ) -> Result<Vec<Details>, Failure> {
        self.call("ec2 by address", deadline, |world| {
            let is_asked_for = |machine: &&Machine| {
                machine.region == region.as_str()
                    && addresses.contains(&address_of(machine.slot))
                    && (vpcs.is_empty() || vpcs.iter().any(|vpc| vpc == machine.vpc))
            };
            let machines = world.machines.iter().filter(is_asked_for);
            machines.filter_map(|machine| self.evidence(&world, machine).alive().cloned()).collect()
        })
        .await
    }
}

impl Network {
    fn evidence(&self, world: &World, machine: &Machine) -> Evidence {
        match machine.shown(world.now()) {
            _ if self.run.borrow().has_the_wrong_account => Evidence::Absent,
            Shown::Nothing => Evidence::Absent,
            Shown::Terminated => Evidence::Terminated,
            Shown::Alive(state) => Evidence::Alive(Box::new(Details {
                instance: machine.instance(),
                state,
                stop_cause: if machine.is_hibernated() { StopCause::Hibernation } else { StopCause::WipedMemory },
                address: Some(address_of(machine.slot)),
                ipv6_addresses: machine.ipv6(),
                vpc: Some(machine.vpc.into()),
                launched: Some(machine.launched),
                started: Some(machine.launched),
                instance_type: None,
                group: None,
            })),
        }
    }
}
