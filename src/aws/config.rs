//! AWS's own environment variables, read as its SDKs read them. There is no metadata look-up.

use std::collections::BTreeMap;

use secrecy::SecretString;
use strum::IntoEnumIterator;
use url::Url;

use super::service::Service;
use crate::failure::{Failure, Kind};
use crate::model::Region;
use crate::settings::Environment;

#[derive(Clone)]
pub struct Credentials {
    pub key_id: String,
    pub secret: SecretString,
    pub session_token: Option<SecretString>,
}

#[derive(Clone)]
pub struct AwsConfig {
    pub region: Region,
    pub credentials: Credentials,
    pub(super) ca_bundle: Option<String>,
    pub(super) fips: bool,
    pub(super) dual_stack: bool,
    pub(super) endpoint_overrides: BTreeMap<Service, Url>,
}

impl Credentials {
    pub fn read(env: &Environment) -> Result<Option<Self>, Failure> {
        let header_safe = |text: &str| text.bytes().all(|b| b.is_ascii_graphic()).then(|| text.to_string());
        let read = |name| env.parse(name, "the value that AWS issued, on one line", header_safe);
        let half = |missing| {
            Failure::new(
                Kind::AwsCredentials,
                format!("{missing} is not set, but the other half of the key pair is"),
                "Set both or neither",
            )
        };
        match (read("AWS_ACCESS_KEY_ID")?, read("AWS_SECRET_ACCESS_KEY")?) {
            (Some(key_id), Some(secret)) => {
                let session_token = read("AWS_SESSION_TOKEN")?.map(Into::into);
                Ok(Some(Self { key_id, secret: secret.into(), session_token }))
            }
            (Some(_), None) => Err(half("AWS_SECRET_ACCESS_KEY")),
            (None, Some(_)) => Err(half("AWS_ACCESS_KEY_ID")),
            (None, None) => Ok(None),
        }
    }
}

impl AwsConfig {
    pub fn read(env: &Environment) -> Result<Self, Failure> {
        let region = Self::region(env)?.ok_or_else(|| {
            Failure::new(Kind::InvalidSettings, "No AWS region is set", "Set AWS_REGION, or pass --region")
        })?;
        let credentials = Credentials::read(env)?.ok_or_else(|| {
            Failure::new(
                Kind::AwsCredentials,
                "There are no AWS credentials",
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or pass --profile",
            )
        })?;
        Ok(Self {
            region,
            credentials,
            ca_bundle: env.get("AWS_CA_BUNDLE").map(Into::into),
            fips: env.flag("AWS_USE_FIPS_ENDPOINT")?,
            dual_stack: env.flag("AWS_USE_DUALSTACK_ENDPOINT")?,
            endpoint_overrides: endpoint_overrides(env)?,
        })
    }

    pub fn region(env: &Environment) -> Result<Option<Region>, Failure> {
        let name = if env.get("AWS_REGION").is_some() { "AWS_REGION" } else { "AWS_DEFAULT_REGION" };
        env.parse(name, "a region such as eu-west-1", |text| Region::parse(&text.to_ascii_lowercase()))
    }
}

fn endpoint_overrides(env: &Environment) -> Result<BTreeMap<Service, Url>, Failure> {
    let mut overrides = BTreeMap::new();
    if env.flag("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")? {
        return Ok(overrides);
    }
    let plain_url = |text: &str| {
        let url = Url::parse(text).ok()?;
        let plain = url.username().is_empty() && url.password().is_none() && url.query().is_none();
        (plain && matches!(url.scheme(), "http" | "https")).then_some(url)
    };
    let read = |name: &str| env.parse(name, "an http:// or https:// URL with no user name or query", plain_url);
    let common = read("AWS_ENDPOINT_URL")?;
    for service in Service::iter() {
        if let Some(url) = read(service.override_variable())?.or_else(|| common.clone()) {
            overrides.insert(service, url);
        }
    }
    Ok(overrides)
}

#[cfg(test)]
impl AwsConfig {
    pub fn for_test(pairs: &[(&str, &str)]) -> Result<Self, Failure> {
        let base = [("AWS_REGION", "us-east-1"), ("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "secret")];
        Self::read(&base.iter().chain(pairs).copied().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_name_the_variable_to_mend() {
        let message = |pairs| AwsConfig::for_test(pairs).err().unwrap().message;
        assert!(message(&[("AWS_ACCESS_KEY_ID", "")]).starts_with("AWS_ACCESS_KEY_ID is not set"));
        assert!(message(&[("AWS_SECRET_ACCESS_KEY", "")]).starts_with("AWS_SECRET_ACCESS_KEY is not set"));
        assert!(message(&[("AWS_SESSION_TOKEN", "a\nb")]).starts_with("AWS_SESSION_TOKEN is not valid"));
        assert!(message(&[("AWS_REGION", "us-east-1a")]).starts_with("AWS_REGION is not valid"));
        assert!(message(&[("AWS_REGION", "")]).starts_with("No AWS region"));
        assert!(message(&[("AWS_ENDPOINT_URL_EC2", "localhost:1")]).starts_with("AWS_ENDPOINT_URL_EC2 is not valid"));
    }

    #[test]
    fn the_default_region_is_the_second_choice() {
        let region = |pairs| AwsConfig::for_test(pairs).unwrap().region.to_string();
        assert_eq!(region(&[("AWS_DEFAULT_REGION", "eu-west-1")]), "us-east-1");
        assert_eq!(region(&[("AWS_DEFAULT_REGION", " EU-West-1"), ("AWS_REGION", "")]), "eu-west-1");
    }
}
