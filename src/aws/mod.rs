//! Calls to AWS, signed by our own SigV4.

mod call;
mod client;
mod cloudwatch;
mod config;
mod ec2;
mod ec2_describe;
mod ec2_drill;
mod ec2_network;
mod ec2_stop;
mod ec2_tagged;
mod ec2_xml;
mod eks_token;
mod endpoint;
mod eventbridge;
mod lambda;
mod secrets;
mod service;
mod sigv4;
mod sns;
mod sns_topic;
mod sts;

pub use call::{AwsResult, Unanswered};
pub use client::Aws;
pub use cloudwatch::{Alarm, Attempt, Minute, alarm_attempts, alarms, log_lines, set_alarm_state, sweeps};
pub use config::{AwsConfig, Credentials};
pub use ec2::Ec2;
pub use ec2_drill::{Launch, find_machines, launch, terminate};
pub use eks_token::eks_token;
pub use eventbridge::{Link, Wiring};
pub use lambda::{Deployed, NoReply, invoke_function, read_function};
pub use secrets::{read_parameter, read_secret, write_secret};
pub use sns::probe_topic;
pub use sns_topic::{Key, TopicFacts, examine_topic};
pub use sts::{ENABLE_FEDERATION, account, web_identity_token};
