//! What decides whether an alarm's message gets through a topic. Only the CLI reads this.

use serde::Deserialize;
use serde_json::json;

use super::call::{AwsCall, AwsResult, Members};
use crate::aws::Aws;
use crate::aws::service::Service;
use crate::model::Topic;
use crate::net::Deadline;

const VERSION: &str = "2010-03-31";
const MOST_PAGES: usize = 10;

pub struct TopicFacts {
    pub policy: String,
    pub key: Option<AwsResult<Key>>,
    /// Whether each subscription is confirmed.
    pub subscriptions: AwsResult<Vec<bool>>,
}

pub enum Key {
    /// Its policy cannot be changed, and does not admit CloudWatch.
    OfAws,
    Disabled,
    WithPolicy(String),
}

pub async fn examine_topic(aws: &Aws, topic: &Topic, deadline: Deadline) -> AwsResult<TopicFacts> {
    #[derive(Deserialize)]
    struct Reply {
        #[serde(rename = "GetTopicAttributesResult")]
        result: Attributes,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Attributes {
        attributes: Entries,
    }
    #[derive(Deserialize)]
    struct Entries {
        entry: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        key: String,
        value: String,
    }
    let aws_call = |service, action| AwsCall { region: &topic.region, ..AwsCall::new(aws, service, action, deadline) };
    let reply: Reply = aws_call(Service::Sns, "GetTopicAttributes").query(VERSION, &[("TopicArn", &topic.arn)]).await?;
    let entries = reply.result.attributes.entry;
    let attribute = |key| entries.iter().find(|it| it.key == key && !it.value.is_empty()).map(|it| it.value.clone());
    let key = match attribute("KmsMasterKeyId") {
        Some(id) => Some(key(aws_call(Service::Kms, "DescribeKey"), &id).await),
        None => None,
    };
    let subscriptions = subscriptions(aws_call(Service::Sns, "ListSubscriptionsByTopic"), topic).await;
    Ok(TopicFacts { policy: attribute("Policy").unwrap_or_default(), key, subscriptions })
}

async fn key(describe: AwsCall<'_>, id: &str) -> AwsResult<Key> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Described {
        key_metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Metadata {
        arn: String,
        key_manager: String,
        enabled: bool,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Stored {
        policy: String,
    }
    if id.ends_with("alias/aws/sns") {
        return Ok(Key::OfAws);
    }
    let key = describe.json::<Described>("TrentService", json!({"KeyId": id})).await?.key_metadata;
    let (read, request) =
        (AwsCall { action: "GetKeyPolicy", ..describe }, json!({"KeyId": key.arn, "PolicyName": "default"}));
    Ok(match (key.key_manager.as_str(), key.enabled) {
        ("AWS", _) => Key::OfAws,
        (_, false) => Key::Disabled,
        (_, true) => Key::WithPolicy(read.json::<Stored>("TrentService", request).await?.policy),
    })
}

/// Stops at the first page with a confirmed one.
async fn subscriptions(aws_call: AwsCall<'_>, topic: &Topic) -> AwsResult<Vec<bool>> {
    #[derive(Deserialize)]
    struct Reply {
        #[serde(rename = "ListSubscriptionsByTopicResult")]
        result: Page,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Page {
        #[serde(default)]
        subscriptions: Members<Subscription>,
        next_token: Option<String>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Subscription {
        /// Else `PendingConfirmation` or `Deleted`.
        subscription_arn: String,
    }
    let (mut all, mut token) = (Vec::new(), None::<String>);
    for _ in 0..MOST_PAGES {
        let parameters = [("TopicArn", &*topic.arn)].into_iter().chain(token.as_deref().map(|it| ("NextToken", it)));
        let page = aws_call.query::<Reply>(VERSION, &Vec::from_iter(parameters)).await?.result;
        all.extend(page.subscriptions.member.iter().map(|it| it.subscription_arn.starts_with("arn:")));
        token = page.next_token.filter(|token| !token.is_empty());
        if token.is_none() || all.contains(&true) {
            break;
        }
    }
    Ok(all)
}
