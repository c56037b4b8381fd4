//! The self-check, which runs in the function and in the CLI. It changes nothing.

mod checkup;
mod confinement;
mod hops;
mod nodes;

pub use checkup::{Checks, Checkup, Credential, Status};
pub use hops::examine;
