//! One call that a command makes with the operator's credentials. A refusal names the right that it needed.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::aws::client::{AwsError, Operation};
use crate::aws::service::Service;
use crate::aws::{Aws, sigv4};
use crate::model::Region;
use crate::net::Deadline;

pub type AwsResult<T> = Result<T, Unanswered>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{right} {error}")]
pub struct Unanswered {
    /// As IAM spells it.
    pub right: String,
    pub error: AwsError,
}

impl Unanswered {
    pub fn is_not_found(&self) -> bool {
        self.error.code().contains("NotFound")
    }

    pub fn fix(&self) -> String {
        match self.error.is_denial() {
            true => self.error.denial_fix(&format!("Use credentials that allow {}", self.right)).into(),
            false => "Try again".into(),
        }
    }
}

/// A list in the query protocol.
#[derive(Deserialize)]
pub struct Members<T> {
    #[serde(default = "Vec::new")]
    pub member: Vec<T>,
}

impl<T> Default for Members<T> {
    fn default() -> Self {
        Self { member: Vec::new() }
    }
}

pub struct AwsCall<'a> {
    pub aws: &'a Aws,
    pub service: Service,
    pub region: &'a Region,
    pub action: &'a str,
    pub deadline: Deadline,
}

impl<'a> AwsCall<'a> {
    /// In the credentials' own region.
    pub fn new(aws: &'a Aws, service: Service, action: &'a str, deadline: Deadline) -> Self {
        Self { aws, service, region: &aws.config.region, action, deadline }
    }

    pub fn unanswered(&self, error: AwsError) -> Unanswered {
        let service = if self.service == Service::Monitoring { "cloudwatch" } else { self.service.name() };
        Unanswered { right: format!("{service}:{}", self.action), error }
    }

    pub fn form(&self, version: &str, parameters: &[(&str, &str)]) -> Operation<'a> {
        let pairs = [("Action", self.action), ("Version", version)].into_iter().chain(parameters.iter().copied());
        Operation::form(self.service, self.region, sigv4::encode_sorted(pairs))
    }

    /// `T` has the fields of the reply's root element.
    pub async fn query<T: DeserializeOwned>(&self, version: &str, parameters: &[(&str, &str)]) -> AwsResult<T> {
        let call = self.form(version, parameters);
        self.aws.call(&call, from_xml, self.deadline).await.map_err(|error| self.unanswered(error))
    }

    pub async fn json<T: DeserializeOwned>(&self, target_prefix: &str, request: Value) -> AwsResult<T> {
        let target = format!("{target_prefix}.{}", self.action);
        let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", &target)];
        self.rest(&Operation::post(self.service, self.region, &headers, request.to_string())).await
    }

    pub async fn rest<T: DeserializeOwned>(&self, call: &Operation<'_>) -> AwsResult<T> {
        let parse = |body: &[u8]| serde_json::from_slice(body).map_err(|_| UNEXPECTED);
        self.aws.call(call, parse, self.deadline).await.map_err(|error| self.unanswered(error))
    }
}

const UNEXPECTED: AwsError = AwsError::BadReply("not the one to this call");

pub fn from_xml<T: DeserializeOwned>(body: &[u8]) -> Result<T, AwsError> {
    quick_xml::de::from_reader(body).map_err(|_| UNEXPECTED)
}
