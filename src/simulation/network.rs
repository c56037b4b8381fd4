//! The loop's ports onto a simulated world. Any call can be slow, fail, or be the process's last.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::Notify;

use super::machine::{HOME, Power, Shown};
use super::oracle;
use super::world::{Record, World, index_of};
use crate::decide::Warrant;
use crate::failure::{Failure, Kind};
use crate::fixtures::region;
use crate::model::{
    Change, Claim, Details, Evidence, Instance, Lease, Node, Object, Placement, Pod, Region, State, StopCause, Taint,
    Volume, keys,
};
use crate::net::Deadline;
use crate::reaper::{Cloud, Cluster, Written};
use crate::report::Notice;

/// The longest that a call spends on its way there, and again on its way back.
const SLOWEST_LEG: u64 = 5;

#[derive(Clone)]
pub struct Network {
    world: Rc<RefCell<World>>,
    pub killed: Rc<Notify>,
    pub failed: Rc<Cell<bool>>,
    pub slowed: Rc<Cell<bool>>,
}

impl Network {
    pub fn new(world: Rc<RefCell<World>>) -> Self {
        Self { world, killed: Rc::default(), failed: Rc::default(), slowed: Rc::default() }
    }

    async fn leg(&self, deadline: Deadline) -> Result<(), Failure> {
        let (failure_rate, kill_rate, slow_rate) = {
            let world = self.world.borrow();
            (world.failure_rate, world.kill_rate, world.slow_rate)
        };
        if fastrand::f64() < kill_rate {
            self.killed.notify_one();
            std::future::pending::<()>().await;
        }
        let slow = fastrand::f64() < slow_rate;
        self.slowed.set(self.slowed.get() || slow);
        let longest = if slow { SLOWEST_LEG * 1000 } else { 20 };
        tokio::time::sleep(Duration::from_millis(fastrand::u64(1..=longest)).min(deadline.remaining())).await;
        if deadline.has_passed() || fastrand::f64() < failure_rate {
            self.failed.set(true);
            return Err(simulated_failure());
        }
        Ok(())
    }

    async fn call<T>(
        &self,
        name: &'static str,
        deadline: Deadline,
        serve: impl FnOnce(RefMut<World>) -> T,
    ) -> Result<T, Failure> {
        let latency = if name.starts_with("ec2") { self.world.borrow().ec2_latency } else { Duration::ZERO };
        tokio::time::sleep(latency.min(deadline.remaining())).await;
        self.slowed.set(self.slowed.get() || !latency.is_zero());
        self.leg(deadline).await?;
        if name.starts_with("ec2") && self.world.borrow().ec2_is_down {
            self.failed.set(true);
            return Err(simulated_failure());
        }
        let answer = {
            let mut world = self.world.borrow_mut();
            world.advance();
            world.count(name);
            serve(world)
        };
        self.leg(deadline).await.map(|()| answer)
    }
}

fn simulated_failure() -> Failure {
    Failure::new(Kind::KubernetesUnreachable, "A simulated call failed", "Try again")
}

fn slot(name: &str) -> u32 {
    name.trim_start_matches("node-").parse().unwrap()
}

impl Cluster for Network {
    fn capacity(&self) -> usize {
        16
    }

    /// Each volume has a pod.
    async fn pods(&self, node: &str, deadline: Deadline) -> Result<Vec<Pod>, Failure> {
        self.call("pods", deadline, |world| {
            let record = world.nodes.get(&slot(node)).filter(|record| record.node.volumes_attached > 0);
            let pod = |record: &Record| Pod {
                object: Object {
                    namespace: "default".into(),
                    name: format!("db-{}", slot(node)),
                    uid: record.node.uid.clone(),
                },
                resource_version: pod_version(record),
                uses_a_claim: true,
                tolerates_our_taint: false,
                belongs_to_the_node: false,
            };
            record.map(pod).into_iter().collect()
        })
        .await
    }

    async fn volumes(&self, _: Deadline) -> Result<Vec<Volume>, Failure> {
        panic!("local volumes are off")
    }

    async fn claims(&self, _: &[Object], _: Deadline) -> Result<Vec<Claim>, Failure> {
        panic!("local volumes are off")
    }

    async fn list_nodes(&self, deadline: Deadline) -> Result<Vec<Node>, Failure> {
        self.call("list", deadline, |world| world.nodes.values().map(|record| record.node.clone()).collect()).await
    }

    async fn node(&self, name: &str, deadline: Deadline) -> Result<Option<Node>, Failure> {
        self.call("get", deadline, |world| world.nodes.get(&slot(name)).map(|record| record.node.clone())).await
    }

    async fn lease(&self, name: &str, deadline: Deadline) -> Result<Lease, Failure> {
        self.call("lease", deadline, |world| world.nodes.get(&slot(name)).map_or(Lease::Missing, |record| record.lease))
            .await
    }

    async fn write(&self, warrant: &Warrant, send_by: Deadline, deadline: Deadline) -> Written {
        if send_by.has_passed() {
            return Written::Postponed(simulated_failure());
        }
        let written = self.call("write", deadline, |mut world| apply(&mut world, warrant)).await;
        written.unwrap_or_else(if warrant.change.is_preliminary() { Written::Refused } else { Written::Interrupted })
    }

    async fn record(&self, _: &Notice, deadline: Deadline) -> Result<(), Failure> {
        self.call("event", deadline, |_| ()).await
    }

    async fn check_rights(&self, deadline: Deadline) -> Result<(), Failure> {
        self.call("rights", deadline, |_| ()).await
    }
}

/// A pod's status is written when its Node goes down, and when a kubelet takes it up.
fn pod_version(record: &Record) -> String {
    format!("{} {}", record.machine, record.node.since)
}

fn apply(world: &mut World, warrant: &Warrant) -> Written {
    let (judged, change, now) = (&warrant.node, &warrant.change, &warrant.issued);
    let slot = slot(&judged.name);
    let Some(current) = world.nodes.get(&slot).map(|record| &record.node) else { return Written::Gone };
    // A pod's delete holds for the pod as it was listed, whatever has become of the Node.
    if let Change::Evict(_) = change {
        let pod = &warrant.pods[0];
        if (&pod.object.uid, &pod.resource_version) != (&current.uid, &pod_version(&world.nodes[&slot])) {
            return Written::Outdated;
        }
        oracle::judge_write(world, slot, change);
        world.tell("evict", slot);
        return Written::AppliedElsewhere;
    }
    if (&current.uid, &current.resource_version) != (&judged.uid, &judged.resource_version) {
        world.count("conflict");
        return Written::Outdated;
    }
    oracle::judge_write(world, slot, change);
    world.tell(change.name(), slot);
    let record = world.nodes.get_mut(&slot).unwrap();
    match change {
        Change::Delete => {
            world.delete(slot);
            return Written::Applied(world.nodes.get(&slot).map(|record| Box::new(record.node.clone())));
        }
        Change::Release => record.node.taints.push(Taint::ours(*now)),
        Change::Restore => record.node.taints.retain(|taint| !taint.is_ours()),
        Change::Mark(mark) => (record.node.mismatch, record.marked_at) = (Some(*mark), *now),
        Change::Clean | Change::Update { .. } | Change::Stop(_) | Change::Evict(_) | Change::DeleteClaim(_) => {
            panic!("nobody asked for that")
        }
        Change::Unmark => record.node.mismatch = None,
        Change::Adopt(instance) => {
            record.annotations = [
                (keys::INSTANCE.into(), Placement::format(instance)),
                (keys::SYSTEM_UUID.into(), judged.system_uuid.clone()),
            ]
            .into();
        }
    }
    world.touch(slot);
    Written::Applied(Some(Box::new(world.nodes[&slot].node.clone())))
}

impl Cloud for Network {
    fn home(&self) -> Option<Region> {
        Some(region(HOME))
    }

    async fn look_up(&self, instances: &[Instance], deadline: Deadline) -> BTreeMap<Instance, Evidence> {
        let batches = instances.chunks(200).map(async |batch| {
            let answer =
                self.call("ec2", deadline, |world| batch.iter().map(|instance| evidence(&world, instance)).collect());
            let evidence: Vec<_> = answer.await.unwrap_or_else(|failure| vec![Evidence::Unknown(failure); batch.len()]);
            batch.iter().cloned().zip(evidence).collect::<Vec<_>>()
        });
        stream::iter(batches).buffer_unordered(4).concat().await.into_iter().collect()
    }

    async fn stop(&self, _: &Warrant, _: Deadline, _: Deadline) -> Written {
        panic!("the function must never stop an instance")
    }

    async fn holders(
        &self,
        region: &Region,
        vpcs: &[String],
        addresses: &[Ipv4Addr],
        deadline: Deadline,
    ) -> Result<Vec<Details>, Failure> {
        self.call("ec2 by address", deadline, |world| {
            let is_asked_for = |live: &Details| {
                live.instance.region == *region
                    && live.address.is_some_and(|address| addresses.contains(&address))
                    && (vpcs.is_empty() || live.vpc.as_ref().is_some_and(|vpc| vpcs.contains(vpc)))
            };
            (0..world.machines.len()).filter_map(|index| details(&world, index)).filter(is_asked_for).collect()
        })
        .await
    }
}

fn details(world: &World, index: usize) -> Option<Details> {
    let machine = &world.machines[index];
    let state = match machine.shown(world.now()) {
        Shown::Running => State::Running,
        Shown::Stopped => State::Stopped,
        Shown::Terminated | Shown::Nothing => return None,
    };
    Some(Details {
        instance: machine.instance(index),
        state,
        stop_cause: if machine.power == Power::Hibernated { StopCause::Hibernation } else { StopCause::WipedMemory },
        address: Some(machine.address()),
        vpc: Some(machine.vpc.into()),
        launched: Some(machine.launched),
        instance_type: None,
    })
}

fn evidence(world: &World, instance: &Instance) -> Evidence {
    let index = index_of(&instance.id);
    let machine = &world.machines[index];
    match details(world, index) {
        _ if machine.region != instance.region.as_str() => Evidence::Absent,
        Some(live) => Evidence::Alive(Box::new(live)),
        None if machine.shown(world.now()) == Shown::Terminated => Evidence::Terminated,
        None => Evidence::Absent,
    }
}
