//! The loop's `Cluster`, on the simulated world.

use super::machine::HOME;
use super::network::{Network, simulated_failure};
use super::oracle::{self, Run};
use super::world::{Adoption, Record, World, index_of};
use crate::decide::Warrant;
use crate::failure::Failure;
use crate::fixtures::region;
use crate::model::{Change, Claim, Clues, Identity, Labels, Lease, Node, Object, Placement, Pod, Taint, Volume, keys};
use crate::net::Deadline;
use crate::reaper::{Cluster, Written};
use crate::report::Notice;

/// As the product reads it off the wire.
pub fn read(Record { node, provider_id, labels, annotations, host_names, .. }: &Record) -> Node {
    let clues =
        Clues { name: &node.name, provider_id, labels, annotations, system_uuid: &node.system_uuid, host_names };
    let (identity, regions) = Identity::of(&clues, true, Some(&region(HOME)));
    let (has_provider_id, spelled_address) = (!provider_id.is_empty(), clues.spelled_address());
    Node { identity, regions, has_provider_id, spelled_address, labels: Labels::of(labels), ..node.clone() }
}

/// Each volume has a pod. Its status is written when its Node goes down, and when a kubelet takes it up.
fn pod_on(Record { node, machine, .. }: &Record) -> Option<Pod> {
    (node.volumes_attached > 0).then(|| Pod {
        object: Object { namespace: "default".into(), name: format!("db-{}", node.name), uid: node.uid.clone() },
        resource_version: format!("{machine} {}", node.since),
        uses_a_claim: true,
        tolerates_our_taint: false,
        belongs_to_the_node: false,
    })
}

impl Cluster for Network {
    fn capacity(&self) -> usize {
        16
    }

    async fn pods(&self, node: &str, deadline: Deadline) -> Result<Vec<Pod>, Failure> {
        self.call("pods", deadline, |world| Vec::from_iter(world.nodes.get(node).and_then(pod_on))).await
    }

    async fn volumes(&self, _: Deadline) -> Result<Vec<Volume>, Failure> {
        panic!("local volumes are off")
    }

    async fn claims(&self, _: &[Object], _: Deadline) -> Result<Vec<Claim>, Failure> {
        panic!("local volumes are off")
    }

    async fn list_nodes(&self, deadline: Deadline) -> Result<Vec<Node>, Failure> {
        self.call("list", deadline, |world| world.nodes.values().map(read).collect()).await
    }

    async fn node(&self, name: &str, deadline: Deadline) -> Result<Option<Node>, Failure> {
        self.call("get", deadline, |world| world.nodes.get(name).map(read)).await
    }

    async fn lease(&self, name: &str, deadline: Deadline) -> Result<Lease, Failure> {
        self.call("lease", deadline, |world| world.nodes.get(name).map_or(Lease::Missing, |record| record.lease)).await
    }

    async fn write(&self, warrant: &Warrant, send_by: Deadline, deadline: Deadline) -> Written {
        if send_by.has_passed() {
            return Written::Postponed(simulated_failure());
        }
        let written =
            self.call("write", deadline, |mut world| apply(&mut world, &mut self.run.borrow_mut(), warrant)).await;
        written.unwrap_or_else(if warrant.change.is_preliminary() { Written::Refused } else { Written::Interrupted })
    }

    async fn record(&self, _: &Notice, deadline: Deadline) -> Result<(), Failure> {
        self.call("event", deadline, |_| ()).await
    }

    async fn check_rights(&self, deadline: Deadline) -> Result<(), Failure> {
        self.call("rights", deadline, |_| ()).await
    }
}

fn apply(world: &mut World, run: &mut Run, warrant: &Warrant) -> Written {
    let (judged, change, now) = (&warrant.node, &warrant.change, warrant.issued);
    let name = &judged.name;
    let Some(record) = world.nodes.get(name) else { return Written::Gone };
    let holds = match change {
        // A pod's delete holds for the pod as it was listed, whatever has become of the Node.
        Change::Evict(_) => pod_on(record).as_ref() == warrant.pods.first(),
        _ => (&record.node.uid, &record.node.resource_version) == (&judged.uid, &judged.resource_version),
    };
    if !holds {
        world.count("conflict");
        return Written::Outdated;
    }
    oracle::judge_write(world, run, name, change);
    let record = world.record(name);
    match change {
        Change::Evict(_) => return Written::AppliedElsewhere,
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
        Change::Clean | Change::Stop(_) | Change::DeleteClaim(_) => panic!("nobody asked the API server for that"),
    }
    world.touch(name);
    Written::Applied(Some(Box::new(read(&world.nodes[name]))))
}
