//! The Kubernetes side: the kubeconfig, the connection, and Nodes on the wire.

mod api;
mod call;
mod certificates;
mod cluster;
mod connection;
mod document;
mod errors;
mod events;
mod exec_plugin;
mod expiry;
mod failover;
mod kubeconfig;
mod list;
mod patch;
mod rights;
mod role_token;
mod sign_in;
mod source;
mod throttle;
mod usable;
mod wire;
mod workload;

pub use api::Api;
pub use call::{Call, collection, to_json};
pub use cluster::Kubernetes;
pub use connection::Connection;
pub use errors::{KILL_SWITCH, Recourse};
pub use events::{COMPONENT, EVENTS_NAMESPACE};
pub use expiry::{Validity, token_validity};
pub use failover::probe;
pub use list::Listing;
pub use rights::{Right, rights};
pub use source::Loader;
pub use usable::Venue;
pub use wire::NodeReader;
