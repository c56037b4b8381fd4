//! What a delete leaves for a person.

use serde::Serialize;

use crate::decide::{ClaimFate, Claims, Terms};
use crate::model::{Change, Distribution, Node, Object};
use crate::text::quoted;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FollowUp {
    pub node: String,
    pub what: String,
    pub command: String,
    #[serde(skip)]
    pub claim: Option<Object>,
}

impl std::fmt::Display for FollowUp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: `{}`.", self.what, self.command)
    }
}

pub fn left_by(warrant: &Terms) -> Vec<FollowUp> {
    if warrant.change == Change::Delete { follow_ups(&warrant.node, &warrant.claims) } else { Vec::new() }
}

pub fn follow_ups(node: &Node, claims: &Claims) -> Vec<FollowUp> {
    let follow_up = |what: String, command: String| FollowUp { node: node.name.clone(), what, command, claim: None };
    let left = |(claim @ Object { namespace, name, .. }, fate): &(Object, ClaimFate)| {
        let fate = match fate {
            ClaimFate::Due(_) | ClaimFate::Deleted | ClaimFate::Ephemeral => return None,
            ClaimFate::Left(hindrance) => format!("stays because {hindrance}. If its data can go"),
            ClaimFate::Failed(_) => "stays because it could not be read or deleted. If its data can go".into(),
            ClaimFate::Unconfirmed => "its delete got no answer. If it is still bound to the dead Node's volume".into(),
        };
        let what = format!("The claim {namespace}/{name} is pinned to this Node, and {fate}");
        Some(FollowUp {
            claim: Some(claim.clone()),
            ..follow_up(what, format!("kubectl -n {namespace} delete pvc {name}"))
        })
    };
    let mut all = match claims {
        Ok(claims) => claims.iter().filter_map(left).collect(),
        Err(_) => vec![follow_up(
            "Its local volumes could not be read, so claims may still be pinned to it. To find their pods".into(),
            "kubectl get pods -A --field-selector status.phase=Pending".into(),
        )],
    };
    all.extend(membership(node).filter(|_| node.control_plane).map(|(what, command)| follow_up(what.into(), command)));
    if node.has_longhorn {
        let object = format!("nodes.longhorn.io {}", quoted(&node.name));
        let unschedule = quoted(r#"{"spec":{"allowScheduling":false}}"#);
        all.push(follow_up(
            "Longhorn keeps a Node object of its own. Once its replicas there have been rebuilt elsewhere or deleted".into(),
            format!("kubectl -n longhorn-system patch {object} --type merge -p {unschedule} && kubectl -n longhorn-system delete {object}"),
        ));
    }
    all
}

/// What a dead server leaves in its cluster's store. k3s and RKE2 remove the member with the Node.
fn membership(node: &Node) -> Option<(&'static str, String)> {
    let ipv6 = node.ipv6_addresses.first().map(ToString::to_string);
    let address = node.addresses.first().map(ToString::to_string).or(ipv6).unwrap_or_else(|| quoted(&node.name));
    Some(match node.distribution {
        Distribution::K3s | Distribution::Rke2 => return None,
        Distribution::Kubeadm => (
            "This was a control-plane Node, and on kubeadm its etcd member remains. In place of `etcdctl member remove`, run on a surviving server",
            "ec2-node-reaper etcd-prune".into(),
        ),
        Distribution::K0s => (
            "This was a k0s controller, and its etcd member remains. Run as root on a surviving controller",
            format!("k0s etcd leave --peer-address {address}"),
        ),
        Distribution::Talos => (
            "This was a Talos server, and its etcd member remains. Remove it with `talosctl etcd remove-member`, which takes its id. To find that, aim this at a surviving server",
            "talosctl etcd members".into(),
        ),
        // With the Node gone, MicroK8s finds the member only by its address.
        Distribution::MicroK8s => (
            "This was a MicroK8s server, and its dqlite member remains. Run on a surviving server",
            format!("microk8s remove-node {address} --force"),
        ),
    })
}
