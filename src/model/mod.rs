//! The facts that verdicts are made from. Nothing here does I/O.

mod change;
mod clues;
mod distribution;
mod drill;
mod identity;
mod instance;
pub mod keys;
mod labels;
mod lease;
mod member;
mod node;
mod region;
mod seen;
mod subnet;
mod tag;
mod topic;
mod weight;
mod workload;

pub use change::Change;
pub use clues::{Clues, is_a_skip};
pub use distribution::Distribution;
pub use drill::{Machine, Stamp, StandIn};
pub use identity::{Identity, Placement, Source};
pub use instance::{Details, Evidence, Instance, InstanceId, State, StopCause, Termination};
pub use labels::{Fingerprint, Labels};
pub use lease::{Lease, Pulse};
pub use member::{Health, Member};
pub use node::{Mismatch, Node, Readiness, Taint};
pub use region::Region;
pub use seen::{Seen, later};
pub use subnet::{Account, Interface, Subnet};
pub use tag::Tag;
pub use topic::Topic;
pub use weight::Weight;
pub use workload::{Claim, Object, Pin, Pod, Volume};
