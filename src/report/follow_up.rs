//! What a delete leaves for a person.

use serde::Serialize;

use crate::decide::{ClaimFate, Claims, PlannedWrite};
use crate::model::{Change, Distribution, Node, Object};
use crate::shell::{ShellCommand, kubectl, verbatim};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FollowUp {
    pub node: String,
    pub what: String,
    /// As text, since a run may hold 30,000.
    pub command: String,
    #[serde(skip)]
    pub claim: Option<Object>,
    /// So it is a page, and not only a ticket.
    #[serde(skip)]
    pub holds_a_workload: bool,
}

impl std::fmt::Display for FollowUp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: `{}`.", self.what, self.command)
    }
}

pub fn left_by(warrant: &PlannedWrite) -> Vec<FollowUp> {
    if warrant.change == Change::Delete { follow_ups(&warrant.node, &warrant.claims) } else { Vec::new() }
}

pub fn follow_ups(node: &Node, claims: &Claims) -> Vec<FollowUp> {
    let ticket = |what: &str, command: ShellCommand| FollowUp {
        node: node.name.clone(),
        what: what.into(),
        command: command.to_string(),
        claim: None,
        holds_a_workload: false,
    };
    let page = |what: &str, command| FollowUp { holds_a_workload: true, ..ticket(what, command) };
    let left = |(claim @ Object { namespace, name, .. }, fate): &(Object, ClaimFate)| {
        let fate = match fate {
            ClaimFate::Due(_) | ClaimFate::Deleted | ClaimFate::Ephemeral => return None,
            ClaimFate::Left(hindrance) => format!("stays because {hindrance}. If its data can go"),
            ClaimFate::Failed(_) => "stays because it could not be read or deleted. If its data can go".into(),
            ClaimFate::Unconfirmed => "its delete got no answer. If it is still bound to the dead Node's volume".into(),
        };
        let what = format!("The claim {claim} is pinned to this Node, and {fate}");
        let delete = kubectl("-n").value(namespace).words("delete pvc").value(name);
        Some(FollowUp { claim: Some(claim.clone()), ..page(&what, delete) })
    };
    let mut all = match claims {
        Ok(claims) => claims.iter().filter_map(left).collect(),
        Err(_) => vec![page(
            "Its local volumes could not be read, so claims may still be pinned to it. To find their pods",
            kubectl("get pods -A --field-selector status.phase=Pending"),
        )],
    };
    if node.volumes_attached > 0 && node.release_taint().is_some() {
        let what = format!(
            "Its hold ended with {} still attached, which no other Node can use yet. Delete by force any pod that is left on it, and check that the attachment goes",
            node.volumes_in_words()
        );
        all.push(page(&what, kubectl("get volumeattachments")));
    }
    all.extend(membership(node).filter(|_| node.control_plane).map(|(what, command)| ticket(what, command)));
    if node.is_a_listed_server {
        all.push(ticket(
            "The function reaches the cluster at this server's address, among others, and stops once all are gone. Update REAPER_API_SERVER, or set REAPER_FIND_SERVERS. With a stack from setup, run",
            verbatim("ec2-node-reaper setup"),
        ));
    }
    if node.has_longhorn {
        all.push(ticket(
            "Longhorn keeps a Node object of its own. Once its replicas there have been rebuilt elsewhere or deleted, set its allowScheduling to false and delete it. To find its namespace",
            kubectl("get nodes.longhorn.io -A --field-selector").joined("metadata.name=", &node.name),
        ));
    }
    all
}

/// What a dead server leaves in its cluster's store.
fn membership(node: &Node) -> Option<(&'static str, ShellCommand)> {
    let address = node.all_addresses().next().map_or_else(|| node.name.clone(), |address| address.to_string());
    Some(match node.distribution {
        // k3s and RKE2 remove the member with the Node. On kOps its replacement takes it over.
        Distribution::K3s | Distribution::Rke2 | Distribution::Kops => return None,
        Distribution::Kubeadm => (
            "This was a control-plane Node, and on kubeadm its etcd member remains. In place of `etcdctl member remove`, run on a surviving server",
            verbatim("ec2-node-reaper etcd-prune"),
        ),
        Distribution::K0s => (
            "This was a k0s controller, and its etcd member remains. Run as root on a surviving controller",
            verbatim("k0s etcd leave --peer-address").value(address),
        ),
        Distribution::Talos => (
            "This was a Talos server, and its etcd member remains. Remove it with `talosctl etcd remove-member`, which takes its id. To find that, aim this at a surviving server",
            verbatim("talosctl etcd members"),
        ),
        // With the Node gone, MicroK8s finds the member only by its address.
        Distribution::MicroK8s => (
            "This was a MicroK8s server, and its dqlite member remains. Run on a surviving server",
            verbatim("microk8s remove-node").value(address).words("--force"),
        ),
    })
}
