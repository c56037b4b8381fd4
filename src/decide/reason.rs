//! One reason for each row of the verdict table, with the figures behind it.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{InstanceId, Mismatch, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Disposition {
    Delete,
    Wait,
    Keep,
}

/// The variants' kebab-case names are the public reason codes.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantNames))]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    Excluded,
    Unmanaged,
    Finalizing,
    Mismatch(Proof),
    Ready,
    #[strum(serialize = "ec2-unknown")]
    Ec2Unknown,
    InstanceAlive,
    LeaseUnknown,
    KubeletAlive {
        until: Timestamp,
    },
    /// Its instance is stopped, and it is released or about to be.
    Stopped,
    InGrace {
        until: Timestamp,
    },
    Terminated,
    NodesUnknown,
    #[strum(serialize = "ec2-blind")]
    Ec2Blind(Blindness),
    Unproven {
        doubt: Doubt,
        until: Timestamp,
    },
    OverLimit {
        forgotten: usize,
        limit: usize,
    },
    Forgotten,
    /// A delete that is held while the Node's volumes detach.
    Releasing {
        until: Timestamp,
    },
    /// A delete that is held because a claim on a local volume could not be dealt with.
    ClaimsPending {
        until: Timestamp,
    },
    /// An operator asked for the change.
    Ordered,
}

/// What shows that a Node's machine is not the instance that it names.
#[derive(Clone, Debug, PartialEq)]
pub enum Proof {
    /// Our annotation.
    Mark(Mismatch),
    /// Another instance that can have sent its heartbeats.
    Holder(InstanceId, Clue),
}

/// What ties an instance to a Node. It completes "the instance ...".
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Clue {
    #[strum(to_string = "holds its InternalIP")]
    InternalIp,
    #[strum(to_string = "holds the address that its name spells")]
    SpelledAddress,
    #[strum(to_string = "has the id that is its name")]
    Name,
}

/// Why a live instance does not count as the Node's own. It completes "the instance ...".
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Gap {
    #[strum(to_string = "does not hold its InternalIP")]
    Elsewhere,
    #[strum(to_string = "was launched after its last heartbeat")]
    Newcomer,
    #[strum(to_string = "is in none of the cluster's VPCs")]
    UnrelatedVpc,
    #[strum(to_string = "is in a VPC that nothing shows to be the cluster's")]
    UnknownVpc,
}

/// The Node which shows that our credentials do not see the whole cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Blindness {
    ReadyButAbsent(String),
    MarkedAbsent(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    ControlPlane,
    GuessedRegion,
    NoWitness,
    NewNode,
}

impl Reason {
    pub fn code(&self) -> &'static str {
        self.into()
    }

    pub fn disposition(&self) -> Disposition {
        match self {
            Self::Terminated | Self::Forgotten => Disposition::Delete,
            _ if self.due().is_some() => Disposition::Wait,
            _ => Disposition::Keep,
        }
    }

    /// When a wait ends, if nothing else changes.
    pub fn due(&self) -> Option<Timestamp> {
        match self {
            Self::KubeletAlive { until }
            | Self::InGrace { until }
            | Self::Unproven { until, .. }
            | Self::ClaimsPending { until }
            | Self::Releasing { until } => Some(*until),
            _ => None,
        }
    }
}

/// The reason that a Node has before anything is fetched.
pub fn undecided(node: &Node) -> Reason {
    match node.mismatch {
        _ if !node.in_scope => Reason::Excluded,
        _ if node.instance().is_none() => Reason::Unmanaged,
        _ if node.deleting_since.is_some() => Reason::Finalizing,
        Some(mark) => Reason::Mismatch(Proof::Mark(mark)),
        None if node.is_ready() => Reason::Ready,
        None => Reason::Ec2Unknown,
    }
}
