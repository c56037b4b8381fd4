//! Installing, proving and checking a deployed function. Only the CLI runs this.

mod aws;
pub mod check;
mod credential;
pub mod deployed;
pub mod drill;
pub mod kubeconfig;
pub mod setup;
pub mod target;
