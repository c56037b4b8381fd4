//! Which Nodes need a person.

use jiff::{SignedDuration, Timestamp};

use crate::decide::{Gap, Policy, Reason};
use crate::model::{Details, Evidence, Instance, Lease, Node, Readiness, Source, State, later};
use crate::settings::is_dns_name;

/// Longer than a reboot.
const STRANDED_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// A Lease that is further ahead than this is not from a clock that is merely a little fast.
const FUTURE: SignedDuration = SignedDuration::from_mins(1);
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_mins(15);

/// A Node that is still there should have gone long ago, and nothing is under way to remove it.
pub fn is_overdue(node: &Node, evidence: Option<&Evidence>, reason: &Reason, policy: &Policy, now: Timestamp) -> bool {
    let stuck = match reason {
        Reason::Terminated | Reason::Forgotten => true,
        Reason::Releasing { .. } => node.release_taint().is_none(),
        Reason::LeaseUnknown | Reason::KubeletAlive { .. } => evidence == Some(&Evidence::Terminated),
        Reason::Finalizing if evidence.and_then(Evidence::alive).is_some() => false,
        Reason::Finalizing => node.deleting_since.is_some_and(|since| now >= later(since, OVERDUE_AFTER)),
        _ => false,
    };
    stuck && !node.is_ready() && now >= later(node.since, policy.grace + OVERDUE_AFTER)
}

/// Why a Node stays down with its workload, and the command that ends that.
#[derive(Debug, PartialEq)]
pub struct Stranding {
    pub why: String,
    pub command: String,
}

/// A Node that has been down for long, that we keep, and that nobody has released. Reasons with an alarm of their own do not count.
pub fn stranding(
    node: &Node,
    evidence: Option<&Evidence>,
    lease: Option<Lease>,
    reason: &Reason,
    now: Timestamp,
) -> Option<Stranding> {
    let evidence = evidence.filter(|_| node.release_taint().is_none())?;
    let renewed = lease.and_then(|lease| if let Lease::Renewed(at) = lease { Some(at) } else { None });
    let is_long_ago = |time| now > later(time, STRANDED_AFTER);
    let (why, command) = match reason {
        Reason::Ready if evidence.is_off() && renewed.is_some_and(is_long_ago) => (
            "Its instance is not running and its Lease is silent, but Kubernetes still calls it Ready, so we may not touch it. \
             The controller manager is probably down: find its holder, and restart that"
                .into(),
            "kubectl -n kube-system get lease kube-controller-manager".into(),
        ),
        _ if node.is_ready() || !is_long_ago(node.since) => return None,
        Reason::KubeletAlive { .. } if renewed > Some(later(now, FUTURE)) => (
            "Its instance is not running, but its Lease is dated in the future, so it never falls silent".into(),
            format!("kubectl -n kube-node-lease delete lease {}", node.name),
        ),
        Reason::KubeletAlive { .. } if evidence.alive().is_some() => (
            "The instance that it names is stopped, but a kubelet on another machine heartbeats, and reports a fault".into(),
            format!("kubectl drain {} --ignore-daemonsets", node.name),
        ),
        Reason::InstanceAlive | Reason::Stopped | Reason::Finalizing => way_out(node, evidence.alive()?),
        _ => return None,
    };
    Some(Stranding { why, command })
}

fn way_out(node: &Node, live: &Details) -> (String, String) {
    let release = release_command(node);
    match &live.state {
        State::Stopped => {
            let why = live.stop_cause.doubt().unwrap_or("is stopped, and can come back");
            (format!("Its instance {why}"), release)
        }
        State::ShuttingDown => {
            ("Its instance is stuck in shutting-down, and may still write".into(), live.instance.force_termination())
        }
        State::Running if node.ready == Readiness::False => (
            "Its instance is running, and its kubelet reports a fault".into(),
            format!("kubectl drain {} --ignore-daemonsets", node.name),
        ),
        state => (format!("Its instance is {state}, and may still write"), format!("{release} --stop")),
    }
}

/// For a stopped instance that `release` would refuse too.
pub fn way_round(node: &Node, live: &Details, gap: Gap) -> Stranding {
    let Instance { id, region, .. } = &live.instance;
    let why = format!("The instance that it names, {id}, is stopped, but {gap}");
    match (gap, &live.vpc) {
        (Gap::UnknownVpc | Gap::UnrelatedVpc, Some(vpc)) if is_dns_name(vpc) => Stranding {
            why: format!("{why}. If {vpc} is the cluster's, list it in REAPER_VPC"),
            command: format!("{} --vpc {vpc}", release_command(node)),
        },
        _ => Stranding {
            why: format!("{why}. Find the Node's real machine, and once that is off, taint the Node by hand"),
            command: format!("aws ec2 describe-instances --region {region} --instance-ids {id}"),
        },
    }
}

fn release_command(node: &Node) -> String {
    let adopt = if node.identity.source() == Some(Source::ProviderId) { "" } else { " --adopt" };
    format!("ec2-node-reaper release {}{adopt}", node.name)
}

impl std::fmt::Display for Stranding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}. Run `{}`.", self.why, self.command)
    }
}
