//! What a drill makes, and the stamp by which it is known.

use std::net::Ipv4Addr;

use jiff::Timestamp;

use super::{Instance, Weight, keys};

#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    /// Also the Node's name, and the start of the instance's client token.
    pub id: String,
    /// Its ARN.
    pub function: String,
    /// By then the drill has ended, one way or another.
    pub deadline: Timestamp,
}

/// Any instance, as a drill reads it.
#[derive(Clone, Debug)]
pub struct DrillInstance {
    pub instance: Instance,
    pub state: String,
    pub vpc: Option<String>,
    pub subnet: Option<String>,
    pub address: Option<Ipv4Addr>,
    pub client_token: String,
    pub stamp: Option<Stamp>,
}

/// Any Node, as a drill reads it.
#[derive(Clone, Debug, Default)]
pub struct StandIn {
    pub name: String,
    pub uid: String,
    pub stamp: Option<Stamp>,
    pub has_a_kubelet: bool,
    pub is_ready: bool,
    pub is_being_deleted: bool,
    /// It has an out-of-service taint that is not ours.
    pub was_released_by_hand: bool,
}

impl Stamp {
    pub const PREFIX: &str = "ec2-node-reaper-drill-";

    pub fn new(function: &str, deadline: Timestamp) -> Self {
        Self { id: format!("{}{:08x}", Self::PREFIX, fastrand::u32(..)), function: function.into(), deadline }
    }

    pub fn pairs(&self) -> [(&'static str, String); 3] {
        [
            (keys::DRILL, self.id.clone()),
            (keys::DRILL_FUNCTION, self.function.clone()),
            (keys::DRILL_DEADLINE, format!("{:.0}", self.deadline)),
        ]
    }

    pub fn read<'a>(value: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let is_an_id = |id: &str| {
            id.strip_prefix(Self::PREFIX)
                .is_some_and(|rest| rest.len() == 8 && rest.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        Some(Self {
            id: value(keys::DRILL).filter(|id| is_an_id(id))?.into(),
            function: value(keys::DRILL_FUNCTION)?.into(),
            deadline: value(keys::DRILL_DEADLINE)?.parse().ok()?,
        })
    }
}

impl DrillInstance {
    pub fn is_ending(&self) -> bool {
        matches!(self.state.as_str(), "shutting-down" | "terminated")
    }
}

impl Weight for StandIn {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.name.len() + self.stamp.as_ref().map_or(0, |stamp| stamp.function.len())
    }
}
