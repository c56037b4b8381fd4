//! Profiles and SSO, by asking the AWS CLI, which already knows all their forms.

use std::io::ErrorKind;
use std::process::{Command, Output, Stdio};

use jiff::Timestamp;
use serde::Deserialize;

use crate::aws::{AwsConfig, Credentials, Renewal};
use crate::failure::{Failure, Kind};
use crate::settings::Environment;
use crate::text::excerpt;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Exported {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

impl Exported {
    fn renewal(self, profile: Option<String>) -> Option<Renewal> {
        let Self { access_key_id: key_id, secret_access_key, session_token, expiration } = self;
        Some(Renewal {
            credentials: Credentials {
                key_id,
                secret: secret_access_key.into(),
                session_token: session_token.map(Into::into),
            },
            expires: expiration?,
            renew: Box::new(move || export_credentials(profile.as_deref()).ok()?.renewal(profile.clone())),
        })
    }
}

/// As in the AWS CLI: `--profile`, then keys in the environment, then AWS_PROFILE or the default.
pub fn resolve(env: &mut Environment, profile: Option<&str>) -> Result<Option<Renewal>, Failure> {
    let mut renewal = None;
    if profile.is_some() || Credentials::read(env)?.is_none() {
        let exported = export_credentials(profile)?;
        env.set("AWS_ACCESS_KEY_ID", &exported.access_key_id);
        env.set("AWS_SECRET_ACCESS_KEY", &exported.secret_access_key);
        env.set("AWS_SESSION_TOKEN", exported.session_token.as_deref().unwrap_or_default());
        renewal = exported.renewal(profile.map(Into::into));
        if env.get("AWS_CA_BUNDLE").is_none()
            && let Ok(output) = configure(&["get", "ca_bundle"], profile)
            && output.status.success()
        {
            env.set("AWS_CA_BUNDLE", &String::from_utf8_lossy(&output.stdout));
        }
    }
    if AwsConfig::region(env)?.is_none()
        && let Ok(output) = configure(&["get", "region"], profile)
    {
        env.set("AWS_REGION", &String::from_utf8_lossy(&output.stdout));
    }
    Ok(renewal)
}

fn export_credentials(profile: Option<&str>) -> Result<Exported, Failure> {
    let keys = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    let output = configure(&["export-credentials", "--format", "process"], profile).map_err(|error| {
        let why = if error.kind() == ErrorKind::NotFound {
            "is not installed".into()
        } else {
            format!("did not start ({error})")
        };
        Failure::new(
            Kind::AwsCredentials,
            format!("The AWS CLI is needed to read a profile, and {why}"),
            format!("Install version 2, or {keys}"),
        )
    })?;
    serde_json::from_slice(&output.stdout).map_err(|_| {
        // Its complaint can quote what a credential_process printed.
        let complaint = String::from_utf8_lossy(&output.stderr);
        let known = ["could not be found", "no credentials found", "Token has expired", "SSO", "Invalid choice"];
        let hint = known.iter().find(|phrase| complaint.contains(*phrase)).map(|phrase| format!(" (\"{phrase}\")"));
        let which = profile.map_or("the default profile".into(), |name| format!("profile {}", excerpt(name, 64)));
        let cause = format!("The AWS CLI gave no credentials for {which}{}", hint.unwrap_or_default());
        Failure::new(
            Kind::AwsCredentials,
            cause,
            format!("Run `aws configure export-credentials` to see why, `aws sso login` to sign in, or {keys}"),
        )
    })
}

fn configure(arguments: &[&str], profile: Option<&str>) -> std::io::Result<Output> {
    aws_cli(&[&["configure"], arguments].concat(), profile).output()
}

pub fn aws_cli(arguments: &[&str], profile: Option<&str>) -> Command {
    let mut command = Command::new("aws");
    command
        .args(arguments)
        .args(profile.map(|name| format!("--profile={name}")))
        // We never call the instance metadata service, nor have it called.
        .env("AWS_EC2_METADATA_DISABLED", "true")
        // A profile can turn these on, and each then waits for a terminal.
        .env("AWS_CLI_AUTO_PROMPT", "off")
        .env("AWS_PAGER", "")
        // Another format loses the error's code from where we look for it.
        .env("AWS_CLI_ERROR_FORMAT", "legacy")
        .stdin(Stdio::null());
    command
}
