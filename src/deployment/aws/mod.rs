//! The calls to AWS that the function never makes.

mod call;
mod cloudwatch;
mod eventbridge;
mod lambda;
pub mod secrets;
mod sns_topic;

pub use call::{AwsCall, AwsResult, Unanswered, from_xml};
pub use cloudwatch::{Alarm, Attempt, Minute, alarm_attempts, alarms, log_lines, set_alarm_state, sweeps};
pub use eventbridge::{Link, Wiring};
pub use lambda::{Deployed, NoReply, invoke_function, read_function};
pub use sns_topic::{Key, Subscription, TopicFacts, examine_topic};
