//! Publishing to an SNS topic.

use super::client::{AwsError, Operation};
use super::service::Service;
use super::{Aws, sigv4};
use crate::failure::{Failure, Kind};
use crate::model::Topic;
use crate::net::Deadline;

/// `by_protocol` is a JSON object with a text for each protocol, and a `default`.
pub async fn publish(
    aws: &Aws,
    topic: &Topic,
    subject: &str,
    by_protocol: &str,
    deadline: Deadline,
) -> Result<(), Failure> {
    let message = [("Subject", subject), ("MessageStructure", "json"), ("Message", by_protocol)];
    send(aws, topic, &message, deadline).await.map_err(|error| failure(topic, &error))
}

pub struct Refusal {
    pub failure: Failure,
    pub is_denial: bool,
}

/// SNS rejects an empty message, so nobody gets it, but only after it has authorised the call. Other bad forms it may reject first.
pub async fn probe_topic(aws: &Aws, topic: &Topic, deadline: Deadline) -> Result<(), Refusal> {
    match send(aws, topic, &[("Message", "")], deadline).await {
        Err(error) if !error.code().starts_with("InvalidParameter") => {
            Err(Refusal { failure: failure(topic, &error), is_denial: error.is_denial() })
        }
        _ => Ok(()),
    }
}

async fn send(aws: &Aws, topic: &Topic, message: &[(&str, &str)], deadline: Deadline) -> Result<(), AwsError> {
    let envelope = [("Action", "Publish"), ("Version", "2010-03-31"), ("TopicArn", topic.arn.as_str())];
    let body = sigv4::encode_sorted(envelope.into_iter().chain(message.iter().copied()));
    let published = |body: &[u8]| {
        let has_id = String::from_utf8_lossy(body).contains("<MessageId>");
        has_id.then_some(()).ok_or(AwsError::BadReply("not a Publish response"))
    };
    aws.call(&Operation::form(Service::Sns, &topic.region, body), published, deadline).await
}

fn failure(topic: &Topic, error: &AwsError) -> Failure {
    let fix = match error {
        _ if error.code() == "NotFound" => "Check REAPER_NOTIFY_TOPIC",
        _ if error.code().starts_with("KMS") => "Let the credentials use the topic's KMS key",
        _ if error.is_denial() => error.denial_fix("Check that the credentials allow sns:Publish on it"),
        AwsError::Timeout | AwsError::Transport(_) => {
            "In a VPC, the function needs a NAT gateway or an SNS interface endpoint"
        }
        _ => "If this lasts, check AWS Health and any proxy",
    };
    Failure::new(Kind::NotificationFailed, format!("SNS, asked to publish to {}, {error}", topic.arn), fix)
}
