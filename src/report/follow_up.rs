//! What a delete leaves for a person.

use serde::Serialize;

use crate::decide::{ClaimFate, Claims, Terms};
use crate::model::{Change, Node, Object};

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
    if node.leaves_etcd_member {
        let what = "This was a control-plane Node, and on kubeadm its etcd member remains. In place of `etcdctl member remove`, run on a surviving server";
        all.push(follow_up(what.into(), "ec2-node-reaper etcd-prune".into()));
    }
    all
}
