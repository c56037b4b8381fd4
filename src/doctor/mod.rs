//! The self-check. It changes nothing.

mod checkup;
mod confinement;
mod deployment;
mod hops;
mod nodes;
mod pages;
mod resource_policy;

pub use checkup::{Checkup, Credential, Status};
pub use deployment::{examine_deployment, self_check};
pub use hops::examine;
