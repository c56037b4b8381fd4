//! The trace that each change leaves: a log line, and a Kubernetes Event on the Node.

use jiff::Timestamp;

use super::Case;
use crate::model::{Change, Evidence, Lease};
use crate::text::span;

const ETCD_WARNING: &str = " This was a control-plane Node: on kubeadm its etcd member remains, \
    and must be removed with `etcdctl member remove`.";

#[derive(Clone, Debug)]
pub struct Notice {
    pub node: String,
    pub uid: String,
    pub at: Timestamp,
    /// The Event's reason, such as `NodeDeleted`.
    pub reason: &'static str,
    pub warning: bool,
    pub message: String,
}

impl Notice {
    pub(super) fn new(case: &Case, change: &Change, at: Timestamp) -> Self {
        let node = &case.node;
        let instance = node.instance().map_or_else(String::new, |instance| instance.id.to_string());
        let state = if case.is_terminated() { "is terminated" } else { "is no longer known to EC2" };
        let grounds = format!(
            "instance {instance} {state}, and the Node has not been Ready for {}",
            span(at.duration_since(node.since))
        );
        let (reason, message) = match change {
            Change::Release => {
                ("NodeReleased", format!("Tainted out-of-service so that pods and volumes can move: {grounds}."))
            }
            Change::Delete => {
                ("NodeDeleted", format!("Deleted: {grounds}.{}", Self::after_delete(case).unwrap_or_default()))
            }
            Change::Restore => ("NodeRestored", "Took our out-of-service taint off: the machine is alive.".into()),
            Change::Mark(_) => (
                "InstanceMismatch",
                format!(
                    "The kubelet is heartbeating although instance {instance} {state}. This Node will not be released or deleted."
                ),
            ),
            Change::Unmark => ("InstanceMismatchCleared", format!("EC2 lists instance {instance} alive.")),
            Change::Adopt(instance) => {
                ("NodeAdopted", format!("Identified by its address as instance {}.", instance.id))
            }
        };
        let warning =
            matches!(change, Change::Restore | Change::Mark(_)) || (*change == Change::Delete && node.control_plane);
        Self { node: node.name.clone(), uid: node.uid.clone(), at, reason, warning, message }
    }

    /// What deleting this Node leaves for a person, as a sentence to append.
    pub fn after_delete(case: &Case) -> Option<&'static str> {
        case.node.control_plane.then_some(ETCD_WARNING)
    }

    pub(super) fn log(&self, case: &Case, change: &Change) {
        let lease = match case.lease {
            Lease::Renewed(at) => at.to_string(),
            Lease::Missing => "missing".into(),
            Lease::Unknown => "not read".into(),
        };
        tracing::info!(
            action = change.name(),
            node = self.node,
            uid = self.uid,
            instance = case.node.instance().map(|instance| instance.id.as_str()),
            evidence = case.evidence.as_ref().map(<&str as From<&Evidence>>::from),
            reason = case.reason.code(),
            ready = %case.node.ready,
            since = %case.node.since,
            lease,
            "{}",
            self.message
        );
    }
}
