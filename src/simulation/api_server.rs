//! The loop's `Cluster`, on the simulated world.

use super::machine::HOME;
use super::network::{Network, simulated_failure};
use super::oracle::{self, Entry, Run};
use super::workload::LocalVolume;
use super::world::{Adoption, Record, World, index_of};
use crate::decide::Warrant;
use crate::failure::Failure;
use crate::fixtures::region;
use crate::model::{Change, Claim, Clues, Identity, Labels, Lease, Node, Object, Placement, Pod, Taint, Volume, keys};
use crate::net::Deadline;
use crate::reaper::{Cluster, Freshness, Written};
use crate::report::Notice;

/// As the product reads it off the wire.
pub fn read(Record { node, provider_id, labels, annotations, host_names, .. }: &Record) -> Node {
    let clues =
        Clues { name: &node.name, provider_id, labels, annotations, system_uuid: &node.system_uuid, host_names };
    let (identity, regions) = Identity::of(&clues, true, Some(&region(HOME)));
    let (has_provider_id, spelled_address) = (!provider_id.is_empty(), clues.spelled_address());
    Node { identity, regions, has_provider_id, spelled_address, labels: Labels::of(labels), ..node.clone() }
}

/// A pod's status is written when its Node goes down, and when a kubelet takes it up.
fn pods_on(Record { node, machine, pods, .. }: &Record) -> Vec<Pod> {
    let resource_version = format!("{machine} {}", node.since);
    let pod = |object: &Object| Pod {
        object: object.clone(),
        resource_version: resource_version.clone(),
        tolerates_our_taint: false,
        belongs_to_the_node: false,
    };
    pods.iter().map(pod).collect()
}

impl Cluster for Network {
    fn capacity(&self) -> usize {
        16
    }

    async fn pods(&self, node: &str, _: Freshness, deadline: Deadline) -> Result<Vec<Pod>, Failure> {
        self.call("pods", deadline, |world| world.nodes.get(node).map(pods_on).unwrap_or_default()).await
    }

    async fn volumes(&self, deadline: Deadline) -> Result<Vec<Volume>, Failure> {
        self.call("volumes", deadline, |world| world.volumes.iter().map(LocalVolume::volume).collect()).await
    }

    async fn claim(&self, wanted: &Object, deadline: Deadline) -> Result<Option<Claim>, Failure> {
        self.call("claim", deadline, |world| world.volumes.iter().find(|volume| volume.claim == *wanted)?.claim()).await
    }

    async fn list_nodes(&self, deadline: Deadline) -> Result<Vec<Node>, Failure> {
        self.call("list", deadline, |world| world.nodes.values().map(read).collect()).await
    }

    async fn node(&self, name: &str, deadline: Deadline) -> Result<Option<Node>, Failure> {
        self.call("get", deadline, |world| world.nodes.get(name).map(read)).await
    }

    async fn lease(&self, name: &str, deadline: Deadline) -> Result<Lease, Failure> {
        self.call("lease", deadline, |world| {
            self.run.borrow_mut().books.leases_read.insert(name.into(), world.now());
            world.nodes.get(name).map_or(Lease::Missing, |record| record.lease)
        })
        .await
    }

    async fn write(&self, warrant: &Warrant, send_by: Deadline, deadline: Deadline) -> Written {
        if send_by.has_passed() {
            return Written::Postponed(simulated_failure());
        }
        let written =
            self.call("write", deadline, |mut world| apply(&mut world, &mut self.run.borrow_mut(), warrant)).await;
        written.unwrap_or_else(|failure| {
            self.run.borrow_mut().books.unanswered.extend(Entry::of(&warrant.node.name, &warrant.change));
            Written::Interrupted(failure)
        })
    }

    async fn record(&self, notice: &Notice, _: &str, deadline: Deadline) -> Result<bool, Failure> {
        self.call("event", deadline, |mut world| {
            notice.identity.clone().is_none_or(|identity| world.events.insert(identity))
        })
        .await
    }

    async fn check_rights(&self, deadline: Deadline) -> Result<(), Failure> {
        self.call("rights", deadline, |_| ()).await
    }
}

/// Whether the write's preconditions hold. `None` if its object is gone. Those of a pod or a claim say nothing of the Node.
fn holds(world: &World, warrant: &Warrant) -> Option<bool> {
    let (judged, record) = (&warrant.node, world.nodes.get(&warrant.node.name));
    Some(match &warrant.change {
        Change::Evict(_) => {
            pods_on(record?).into_iter().find(|pod| pod.object == warrant.pods[0].object)? == warrant.pods[0]
        }
        Change::DeleteClaims(claims) => {
            world.volumes.iter().find(|volume| volume.claim == claims[0].object)?.claim()? == claims[0]
        }
        _ => (&record?.node.uid, &record?.node.resource_version) == (&judged.uid, &judged.resource_version),
    })
}

fn apply(world: &mut World, run: &mut Run, warrant: &Warrant) -> Written {
    let (judged, change, now) = (&warrant.node, &warrant.change, warrant.issued);
    let name = &judged.name;
    match holds(world, warrant) {
        None => return Written::Gone,
        Some(false) => {
            world.count("conflict");
            return Written::Outdated;
        }
        Some(true) => oracle::judge_write(world, run, name, change),
    }
    if let Change::DeleteClaims(claims) = change {
        world.volumes.iter_mut().for_each(|volume| volume.is_deleted |= volume.claim == claims[0].object);
        return Written::AppliedElsewhere;
    }
    let record = world.record(name);
    match change {
        Change::Evict(pods) => {
            record.pods.retain(|pod| *pod != pods[0]);
            return Written::AppliedElsewhere;
        }
        Change::Delete => {
            world.delete(name);
            return Written::Applied(world.nodes.get(name).map(read).map(Box::new));
        }
        Change::Release => record.node.taints.push(Taint::ours(now)),
        Change::Restore => record.node.taints.retain(|taint| !taint.is_ours()),
        Change::Mark(mark) => (record.node.mismatch, record.marked_at) = (Some(*mark), now),
        Change::Unmark => record.node.mismatch = None,
        Change::Adopt(instance) => {
            record.adoption = index_of(&instance.id).map(|instance| Adoption { instance, on: record.machine });
            record.annotations = [
                (keys::INSTANCE.into(), Placement::format(instance)),
                (keys::SYSTEM_UUID.into(), judged.system_uuid.clone()),
            ]
            .into();
        }
        Change::Update { provider_id, labels } => {
            record.labels.extend(labels.iter().map(|(key, value)| (key.to_string(), value.clone())));
            if let Some(provider_id) = provider_id {
                (record.provider, record.provider_id) = (record.named(), provider_id.clone());
            }
        }
        Change::Clean | Change::Stop(_) | Change::DeleteClaims(_) => panic!("nobody asked the API server for that"),
    }
    world.touch(name);
    Written::Applied(Some(Box::new(read(&world.nodes[name]))))
}
