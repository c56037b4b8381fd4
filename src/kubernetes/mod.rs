//! The Kubernetes side: the kubeconfig, the connection, and Nodes on the wire.

mod api;
mod call;
mod cluster;
mod connection;
mod errors;
mod exec_plugin;
mod expiry;
mod kubeconfig;
mod patch;
mod rights;
mod source;
mod wire;

pub use api::Api;
pub use call::Call;
pub use cluster::{COMPONENT, EVENTS, Kubernetes};
pub use errors::Class;
pub use expiry::token_expiry;
pub use kubeconfig::{Place, is_loopback};
pub use patch::{cleanup_patch, guarded};
pub use rights::RIGHTS;
pub use source::Loader;
pub use wire::NodeReader;
