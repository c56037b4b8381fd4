//! What a delete leaves for a person.

use serde::Serialize;

use crate::decide::{ClaimFate, Claims, Terms};
use crate::model::{Change, Node, Object};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FollowUp {
    pub node: String,
    pub what: String,
    pub command: String,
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
    let follow_up = |what: String, command: String| FollowUp { node: node.name.clone(), what, command };
    let left = |(Object { namespace, name, .. }, fate): &(Object, ClaimFate)| {
        let why = match fate {
            ClaimFate::Due(_) | ClaimFate::Deleted => return None,
            ClaimFate::NotDisposable => "it is not labelled disposable",
            ClaimFate::NotTerminated => "EC2 has forgotten the instance",
            ClaimFate::Failed(_) => "it could not be deleted",
        };
        let what =
            format!("The claim {namespace}/{name} is pinned to this Node, and stays because {why}. If its data can go");
        Some(follow_up(what, format!("kubectl -n {namespace} delete pvc {name}")))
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
