//! Reasons in words, for reports and for `explain`.

use jiff::Timestamp;

use crate::decide::{Blindness, MEND_PROVIDER_ID, Proof, Reason, TURN_ADOPTION_ON};
use crate::model::{Identity, Node, keys};
use crate::text::{count, excerpt, span};

/// The rule that decided.
pub fn explain(reason: &Reason, node: &Node) -> String {
    match reason {
        Reason::Excluded => format!("It is outside the selector, or marked {}.", keys::SKIP),
        Reason::Unmanaged if node.identity == Identity::Malformed => "Its providerID is malformed.".into(),
        Reason::Unmanaged if node.identity == Identity::AdoptedElsewhere => {
            "It was adopted, but adoption is off here.".into()
        }
        Reason::Unmanaged => "It names no EC2 instance.".into(),
        Reason::Finalizing => {
            format!(
                "It is already being deleted, and waits for the finalizers {}.",
                excerpt(&node.finalizers.join(", "), 400)
            )
        }
        Reason::Mismatch(Proof::Holder(holder, clue)) => format!(
            "The instance that it names is gone, but {holder} {clue} and may be the machine behind it."
        ),
        Reason::Mismatch(Proof::Address(sign)) => {
            format!("EC2 lists no live instance by its id, but its address {sign}, so its machine may be alive elsewhere.")
        }
        Reason::ClaimsPending { .. } => "Its instance is gone, but the claims on its local volumes could not be dealt with.".into(),
        Reason::Ordered => "An operator asked for it.".into(),
        Reason::NodesUnknown => {
            "EC2 does not list its instance, but the other Nodes could not be listed to check that.".into()
        }
        Reason::Mismatch(Proof::Mark(mark)) => {
            format!("Its kubelet went on heartbeating although its instance was {mark} in EC2.")
        }
        Reason::Ready => "It is Ready.".into(),
        Reason::Ec2Unknown => "EC2 gave no usable answer.".into(),
        Reason::InstanceAlive => "EC2 lists its instance, and not as terminated.".into(),
        Reason::LeaseUnknown => "Its Lease was not read, so its kubelet may be alive.".into(),
        Reason::KubeletAlive { .. } => {
            "Its kubelet renewed its Lease recently, or its silence is not yet proven.".into()
        }
        Reason::Stopped => "Its instance is stopped, so its workload is free to move. The Node stays.".into(),
        Reason::InGrace { .. } => "Its instance is gone, but the grace has not ended.".into(),
        Reason::Terminated => "Its instance is terminated, its kubelet is silent and the grace has ended.".into(),
        Reason::Ec2Blind(blindness) => {
            let sign = match blindness {
                Blindness::ReadyButAbsent(other) => format!("nor that of the Ready Node {other}"),
                Blindness::NoneListed => "nor that of any Ready Node".into(),
                Blindness::MarkedAbsent(other) => format!("and {other} is marked mismatch=absent"),
            };
            format!("EC2 does not list its instance, {sign}: these credentials do not see the whole cluster.")
        }
        Reason::Unproven { doubt, .. } => format!("EC2 does not list its instance, but {doubt}."),
        Reason::OverLimit { forgotten, limit } => format!(
            "EC2 has forgotten the instances of {}, over the limit of {limit}. REAPER_FORGOTTEN_LIMIT={forgotten} would clear them.",
            count(*forgotten, "Node")
        ),
        Reason::Forgotten => "EC2 has forgotten its instance, its kubelet is silent and the grace has ended.".into(),
        Reason::Releasing { .. } if node.volumes_attached == 0 => {
            "Its instance is gone and its volumes are free. It stays while those of other dead Nodes detach, so that they keep the long hold.".into()
        }
        Reason::Releasing { .. } => {
            format!(
                "Its instance is gone, and the delete waits for {} to detach.",
                count(node.volumes_attached, "volume")
            )
        }
    }
}

/// When or how the verdict would change.
pub fn outlook(reason: &Reason, node: &Node, now: Timestamp) -> String {
    let left = reason.due().map(|due| span(due.duration_since(now))).unwrap_or_default();
    match reason {
        Reason::Excluded => "Widen --selector or remove the skip mark to have it managed.".into(),
        Reason::Unmanaged if node.identity == Identity::Foreign => {
            "Never: its providerID is not that of an EC2 instance.".into()
        }
        Reason::Unmanaged if node.identity == Identity::Malformed => format!("{MEND_PROVIDER_ID}."),
        Reason::Unmanaged if node.identity == Identity::AdoptedElsewhere => format!("{TURN_ADOPTION_ON}."),
        Reason::Unmanaged if !node.is_ready() => "When `adopt` is given its instance, or it is pruned.".into(),
        Reason::Unmanaged if node.addresses.is_empty() || node.system_uuid.is_empty() => format!(
            "It has no {}, so it cannot be matched by address. Give `adopt` its name and its instance's id, \
             or give its kubelet an AWS provider-id.",
            if node.addresses.is_empty() { "IPv4 InternalIP" } else { "systemUUID" },
        ),
        Reason::Unmanaged => "Adopt it with --adopt --vpc VPC_ID, or give its kubelet an AWS provider-id.".into(),
        Reason::Finalizing => "It goes when the finalizers' owners remove them.".into(),
        Reason::Mismatch(Proof::Holder(holder, _)) => {
            format!(
                "When {holder} is terminated. To register it under its own id, delete the Node and restart its kubelet."
            )
        }
        Reason::ClaimsPending { .. } => format!("When the failed call works again, or in {left} without the claims."),
        Reason::Mismatch(Proof::Address(_)) => "When a person deletes it, or its machine comes back.".into(),
        Reason::Ordered => "Once the change is made.".into(),
        Reason::Mismatch(Proof::Mark(_)) => "When EC2 lists the instance again, or the mark is taken off.".into(),
        Reason::Ready => "When it stops being Ready and its instance is gone.".into(),
        Reason::Ec2Unknown | Reason::LeaseUnknown | Reason::NodesUnknown => "When the failed call works again.".into(),
        Reason::InstanceAlive => {
            "When the instance is terminated. A stopped or hung one can come back, so it is kept.".into()
        }
        Reason::KubeletAlive { .. } => format!("In {left}, if the Lease is not renewed again."),
        Reason::Stopped => {
            "When the instance starts, our taint comes off. When it is terminated, the Node goes.".into()
        }
        Reason::InGrace { .. } => format!("In {left}, when the grace ends."),
        Reason::Terminated | Reason::Forgotten => "The next sweep deletes it.".into(),
        Reason::Ec2Blind(_) => "Use the right account, or a --selector that takes only this account's Nodes.".into(),
        Reason::Unproven { .. } => format!("In {left}, if it stays absent and silent."),
        Reason::OverLimit { .. } => "When a sweep is given a higher limit.".into(),
        Reason::Releasing { .. } => format!("When the volumes have detached, or in {left} at the latest."),
    }
}
