//! Calls to AWS, signed by our own SigV4.

pub mod client;
mod config;
mod ec2;
pub mod ec2_describe;
mod ec2_network;
mod ec2_servers;
mod ec2_stop;
mod ec2_tagged;
pub mod ec2_xml;
mod eks_token;
mod endpoint;
mod secrets;
pub mod service;
pub mod sigv4;
mod sns;
mod sts;

pub use client::{Aws, Renewal};
pub use config::{AwsConfig, Credentials};
pub use ec2::Ec2;
pub use ec2_servers::server_candidates;
pub use eks_token::eks_token;
pub use secrets::{read_parameter, read_secret};
pub use sns::probe_topic;
pub use sts::{ENABLE_FEDERATION, account, web_identity_token};
