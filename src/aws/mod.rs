//! Calls to AWS, signed by our own SigV4.

mod client;
mod config;
mod ec2;
mod ec2_describe;
mod ec2_stop;
mod ec2_tagged;
mod ec2_xml;
mod eks_token;
mod endpoint;
mod lambda;
mod secrets;
mod service;
mod sigv4;
mod sns;
mod sts;

pub use client::Aws;
pub use config::{AwsConfig, Credentials};
pub use ec2::Ec2;
pub use eks_token::eks_token;
pub use lambda::{function_variables, invoke_function};
pub use secrets::{read_parameter, read_secret, write_secret};
pub use sns::{probe_topic, publish};
pub use sts::{ENABLE_FEDERATION, account, web_identity_token};
