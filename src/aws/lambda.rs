//! Reading a deployed function's environment variables, and invoking it. Only the CLI does this.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Aws;
use super::client::{AwsError, Operation};
use super::service::Service;
use crate::failure::{Failure, Kind};
use crate::net::Deadline;
use crate::text::excerpt;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Configuration {
    #[serde(default)]
    environment: Environment,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Environment {
    variables: Option<BTreeMap<String, String>>,
    /// Lambda answers 200 also when it may not decrypt the variables for us.
    error: Option<IgnoredAny>,
}

pub async fn function_variables(
    aws: &Aws,
    name: &str,
    deadline: Deadline,
) -> Result<BTreeMap<String, String>, Failure> {
    let (region, path) = (&aws.config.region, ["2015-03-31", "functions", name, "configuration"]);
    let failure = |what: &str, fix: &str| {
        Failure::new(Kind::FunctionUnreadable, format!("Lambda in {region}, asked for {name}, {what}"), fix)
    };
    let parse =
        |body: &[u8]| serde_json::from_slice(body).map_err(|_| AwsError::BadReply("not a function's configuration"));
    let answer = aws.call(&Operation::get(Service::Lambda, region, &path), parse, deadline).await;
    let Configuration { environment } = answer.map_err(|error| {
        let fix = match &error {
            AwsError::Refused { status: 400 | 404, .. } if !error.is_denial() && !error.is_throttle() => {
                "Check the name and the region; a stack's function has the stack's name"
            }
            _ if error.is_denial() => {
                error.denial_fix("Check the name, and that the credentials allow lambda:GetFunctionConfiguration on it")
            }
            _ => "Try again, or give the settings as flags",
        };
        failure(&error.to_string(), fix)
    })?;
    match environment.error {
        Some(_) => Err(failure("could not decrypt its variables", "Use credentials that allow kms:Decrypt on its key")),
        None => Ok(environment.variables.unwrap_or_default()),
    }
}

/// The function's own reply, or else why there is none. A function that fails also answers 200.
pub async fn invoke_function(aws: &Aws, name: &str, payload: &Value, deadline: Deadline) -> Result<Value, String> {
    let path = ["2015-03-31", "functions", name, "invocations"];
    let call =
        Operation { path: &path, ..Operation::post(Service::Lambda, &aws.config.region, &[], payload.to_string()) };
    let parse = |body: &[u8]| serde_json::from_slice::<Value>(body).map_err(|_| AwsError::BadReply("not JSON"));
    let reply = aws.call_once(&call, parse, deadline).await.map_err(|error| match error.is_denial() {
        true => format!("Lambda {error}. {}", error.denial_fix("It needs lambda:InvokeFunction")),
        false => format!("Lambda {error}"),
    })?;
    match reply["errorType"].as_str() {
        Some("InvalidPayload") => Err("it is of an earlier release".into()),
        Some(kind) => Err(format!("it failed with {}", excerpt(kind, 64))),
        None => Ok(reply),
    }
}
