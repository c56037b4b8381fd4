//! The facts that verdicts are made from. Nothing here does I/O.

mod identity;
mod instance;
mod lease;
mod node;
mod region;

pub use identity::{Clues, Identity, Placement, Source};
pub use instance::{Details, Evidence, Instance, InstanceId};
pub use lease::Lease;
pub use node::{Change, Mismatch, Node, Readiness, Taint, keys};
pub use region::Region;
