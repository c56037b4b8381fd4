//! What decides whether an alarm's message gets through a topic. Only the CLI reads this.

use serde::Deserialize;
use serde_json::{Map, Value, json};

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
    pub subscriptions: AwsResult<Vec<Subscription>>,
}

#[derive(PartialEq)]
pub enum Subscription {
    Unconfirmed,
    TakesAll,
    /// Its filter lists values of attributes, which no alarm's message has.
    NeedsAttributes,
    /// By any other filter.
    Filtered,
}

#[derive(Deserialize)]
struct AttributesReply {
    #[serde(rename = "GetTopicAttributesResult", alias = "GetSubscriptionAttributesResult")]
    result: AttributesResult,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AttributesResult {
    attributes: AttributeList,
}

#[derive(Deserialize)]
struct AttributeList {
    entry: Vec<Attribute>,
}

#[derive(Deserialize)]
struct Attribute {
    key: String,
    value: String,
}

impl AttributesReply {
    fn get(&self, key: &str) -> Option<String> {
        let mut entries = self.result.attributes.entry.iter();
        entries.find(|it| it.key == key && !it.value.is_empty()).map(|it| it.value.clone())
    }

    fn subscription(&self) -> Subscription {
        let Some(filter) = self.get("FilterPolicy") else { return Subscription::TakesAll };
        let is_on_attributes = self.get("FilterPolicyScope").is_none_or(|scope| scope == "MessageAttributes");
        let lists_values = |values: &Value| values.as_array().is_some_and(|all| all.iter().all(Value::is_string));
        match serde_json::from_str::<Map<String, Value>>(&filter) {
            Ok(keys) if keys.is_empty() => Subscription::TakesAll,
            Ok(keys) if is_on_attributes && keys.values().any(lists_values) => Subscription::NeedsAttributes,
            _ => Subscription::Filtered,
        }
    }
}

pub enum Key {
    /// Its policy cannot be changed, and does not admit CloudWatch.
    OfAws,
    Disabled,
    WithPolicy(String),
}

pub async fn examine_topic(aws: &Aws, topic: &Topic, deadline: Deadline) -> AwsResult<TopicFacts> {
    let aws_call = |service, action| AwsCall { region: &topic.region, ..AwsCall::new(aws, service, action, deadline) };
    let reply: AttributesReply =
        aws_call(Service::Sns, "GetTopicAttributes").query(VERSION, &[("TopicArn", &topic.arn)]).await?;
    let key = match reply.get("KmsMasterKeyId") {
        Some(id) => Some(key(aws_call(Service::Kms, "DescribeKey"), &id).await),
        None => None,
    };
    let subscriptions = subscriptions(aws_call(Service::Sns, "ListSubscriptionsByTopic"), topic).await;
    Ok(TopicFacts { policy: reply.get("Policy").unwrap_or_default(), key, subscriptions })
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

/// Stops at the first page with one that takes every message.
async fn subscriptions(aws_call: AwsCall<'_>, topic: &Topic) -> AwsResult<Vec<Subscription>> {
    #[derive(Deserialize)]
    struct Reply {
        #[serde(rename = "ListSubscriptionsByTopicResult")]
        result: Page,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Page {
        #[serde(default)]
        subscriptions: Members<Listed>,
        next_token: Option<String>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listed {
        /// Else `PendingConfirmation` or `Deleted`.
        subscription_arn: String,
    }
    let (mut all, mut token) = (Vec::new(), None::<String>);
    for _ in 0..MOST_PAGES {
        let parameters = [("TopicArn", &*topic.arn)].into_iter().chain(token.as_deref().map(|it| ("NextToken", it)));
        let page = aws_call.query::<Reply>(VERSION, &Vec::from_iter(parameters)).await?.result;
        for Listed { subscription_arn: arn } in &page.subscriptions.member {
            let read = AwsCall { action: "GetSubscriptionAttributes", ..aws_call };
            all.push(match arn.starts_with("arn:") {
                true => read.query::<AttributesReply>(VERSION, &[("SubscriptionArn", arn)]).await?.subscription(),
                false => Subscription::Unconfirmed,
            });
            if all.contains(&Subscription::TakesAll) {
                return Ok(all);
            }
        }
        token = page.next_token.filter(|token| !token.is_empty());
        if token.is_none() {
            break;
        }
    }
    Ok(all)
}
