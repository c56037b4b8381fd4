//! The loop's `Cluster`, on a real API server.

use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::errors::{Class, Status};
use super::wire::{WireLease, WireNode};
use super::{Api, Call, NodeReader, RIGHTS, patch};
use crate::failure::{Failure, Kind};
use crate::model::{Change, Lease, Node};
use crate::reaper::{Cluster, Notice, Write, Written};
use crate::retry::Deadline;

pub const COMPONENT: &str = "ec2-node-reaper";
/// Events about cluster-wide objects live in the default namespace.
pub const EVENTS: &str = "/api/v1/namespaces/default/events";
const NODES: &str = "/api/v1/nodes";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

pub struct Kubernetes {
    pub api: Api,
    pub reader: NodeReader,
    pub dry_run: bool,
}

/// A delete answers with a Status, or with the Node while finalizers hold it.
#[derive(Deserialize)]
#[serde(tag = "kind")]
enum WriteReply {
    Node(Box<WireNode>),
    Status(Status),
}

impl Kubernetes {
    /// The Nodes inside the selector, also those marked `skip`.
    pub async fn selected_nodes(&self, deadline: Deadline) -> Result<Vec<Node>, Failure> {
        let read = |node| self.reader.selects(&node).then(|| self.reader.read(node));
        Ok(self.api.list(NODES, "", "list Nodes", read, deadline).await?.into_iter().flatten().collect())
    }

    pub fn node_call(method: Method, name: &str, verb: &str) -> Call {
        Call::new(method, NODES, format!("{verb} Node {name}")).named(name)
    }
}

impl Cluster for Kubernetes {
    fn begin_run(&self) {
        self.api.begin_run();
    }

    async fn list_nodes(&self, deadline: Deadline) -> Result<Vec<Node>, Failure> {
        self.api.list(NODES, "", "list Nodes", |node| self.reader.read(node), deadline).await
    }

    async fn node(&self, name: &str, deadline: Deadline) -> Result<Option<Node>, Failure> {
        let node = self.api.get(&Self::node_call(Method::GET, name, "read"), deadline).await?;
        Ok(node.map(|node| self.reader.read(node)))
    }

    async fn lease(&self, name: &str, deadline: Deadline) -> Result<Lease, Failure> {
        let call = Call::new(Method::GET, LEASES, format!("read the Lease of {name}")).named(name);
        Ok(self.api.get::<WireLease>(&call, deadline).await?.map_or(Lease::Missing, Lease::from))
    }

    async fn write(&self, Write { node, change, now, send_by }: Write<'_>, deadline: Deadline) -> Written {
        let method = if *change == Change::Delete { Method::DELETE } else { Method::PATCH };
        let call =
            Self::node_call(method, &node.name, change.name()).body(patch::body(node, change, now)).send_by(send_by);
        match self.api.call_once(&call, deadline).await {
            Ok(WriteReply::Node(node)) => Written::Applied(Some(Box::new(self.reader.read(*node)))),
            Ok(WriteReply::Status(status)) if *change == Change::Delete && status.status == "Success" => {
                Written::Applied(None)
            }
            Ok(WriteReply::Status(_)) => Written::Outdated,
            Err(error) => match error.class {
                Class::NotFound => Written::Gone,
                Class::Conflict => Written::Outdated,
                Class::NotSent => Written::Postponed(error.failure),
                Class::Transient => Written::Interrupted(error.failure),
                Class::Permanent | Class::Expired => Written::Refused(error.failure),
            },
        }
    }

    async fn record(&self, notice: &Notice, deadline: Deadline) -> Result<(), Failure> {
        let time = notice.at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let event = json!({
            // A fixed name makes a retry a conflict rather than a second Event.
            "metadata": {"name": format!("{COMPONENT}.{:x}.{:x}", notice.at.as_millisecond(), fastrand::u64(..))},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": notice.node, "uid": notice.uid},
            "reason": notice.reason,
            "message": notice.message,
            "type": if notice.warning { "Warning" } else { "Normal" },
            "source": {"component": COMPONENT},
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        });
        let call = Call::new(Method::POST, EVENTS, "create an Event").body(event).dispensable();
        match self.api.call::<IgnoredAny>(&call, deadline).await {
            Err(error) if error.class != Class::Conflict => Err(error.failure),
            _ => Ok(()),
        }
    }

    async fn check_rights(&self, deadline: Deadline) -> Result<(), Failure> {
        let mut lost = Vec::new();
        for right in &RIGHTS {
            match right.is_held(&self.api, deadline).await? {
                true => {}
                false if right.is_needed(self.dry_run) => lost.push(right.to_string()),
                false => tracing::warn!("Kubernetes does not let us {right}. Apply infra/rbac.yaml."),
            }
        }
        if lost.is_empty() {
            return Ok(());
        }
        Err(Failure::new(
            Kind::KubernetesForbidden,
            format!("Kubernetes does not let us {}", lost.join(", ")),
            "Apply infra/rbac.yaml",
        ))
    }
}
