//! The secret that `setup` keeps. Its value passes through no other program.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::call::{AwsCall, AwsResult};
use crate::aws::Aws;
use crate::aws::service::Service;
use crate::net::Deadline;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Secret {
    pub tags: Vec<ResourceTag>,
    pub deleted_date: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ResourceTag {
    pub key: String,
    pub value: String,
}

async fn call<T: serde::de::DeserializeOwned>(
    aws: &Aws,
    action: &str,
    request: Value,
    deadline: Deadline,
) -> AwsResult<T> {
    AwsCall::new(aws, Service::SecretsManager, action, deadline).json("secretsmanager", request).await
}

/// With this, a repeated call is the same version.
fn version() -> String {
    format!("{:032x}", fastrand::u128(..))
}

pub async fn describe(aws: &Aws, name: &str, deadline: Deadline) -> AwsResult<Secret> {
    call(aws, "DescribeSecret", json!({"SecretId": name}), deadline).await
}

/// It cannot overwrite one.
pub async fn create(aws: &Aws, name: &str, value: &str, tags: &[ResourceTag], deadline: Deadline) -> AwsResult<()> {
    let request = json!({"Name": name, "SecretString": value, "Tags": tags, "ClientRequestToken": version()});
    call::<IgnoredAny>(aws, "CreateSecret", request, deadline).await.map(drop)
}

pub async fn put(aws: &Aws, name: &str, value: &str, deadline: Deadline) -> AwsResult<()> {
    let request = json!({"SecretId": name, "SecretString": value, "ClientRequestToken": version()});
    call::<IgnoredAny>(aws, "PutSecretValue", request, deadline).await.map(drop)
}

pub async fn restore(aws: &Aws, name: &str, deadline: Deadline) -> AwsResult<()> {
    call::<IgnoredAny>(aws, "RestoreSecret", json!({"SecretId": name}), deadline).await.map(drop)
}

impl ResourceTag {
    pub fn list(tags: &std::collections::BTreeMap<String, String>) -> Vec<Self> {
        tags.iter().map(|(key, value)| Self { key: key.clone(), value: value.clone() }).collect()
    }
}
