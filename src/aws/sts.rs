//! Whose credentials are these, and a token that says so to others.

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::client::{AwsError, Operation};
use super::service::Service;
use super::{Aws, sigv4};
use crate::failure::{Failure, Kind};
use crate::net::Deadline;

pub const ENABLE_FEDERATION: &str = "aws iam enable-outbound-web-identity-federation";
/// The most that the role's policy allows.
const TOKEN_SECONDS: &str = "900";
const SHORTEST_TOKEN_SECONDS: &str = "60";
const OUTLIVES_THE_SESSION: &str = "SessionDurationEscalation";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Response {
    get_caller_identity_result: Caller,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Caller {
    account: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct TokenResponse {
    get_web_identity_token_result: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Issued {
    web_identity_token: SecretString,
    expiration: Timestamp,
}

/// Asking needs no right. `None` when STS does not say.
pub async fn account(aws: &Aws, deadline: Deadline) -> Option<String> {
    let call = Operation::form(Service::Sts, &aws.config.region, "Action=GetCallerIdentity&Version=2011-06-15".into());
    let parse = |body: &[u8]| quick_xml::de::from_reader(body).map_err(|_| AwsError::BadReply("without an account"));
    let response: Response = aws.call_once(&call, parse, deadline).await.ok()?;
    Some(format!("{:012}", response.get_caller_identity_result.account))
}

/// The token, and when it expires.
pub async fn web_identity_token(
    aws: &Aws,
    audience: &str,
    deadline: Deadline,
) -> Result<(SecretString, Timestamp), Failure> {
    let issued = match ask_for_token(aws, audience, TOKEN_SECONDS, deadline).await {
        Err(error) if error.code().starts_with(OUTLIVES_THE_SESSION) => {
            ask_for_token(aws, audience, SHORTEST_TOKEN_SECONDS, deadline).await
        }
        other => other,
    };
    issued.map(|issued| (issued.web_identity_token, issued.expiration)).map_err(|error| {
        let federate = format!("Run `{ENABLE_FEDERATION}`, once for the account");
        let fix = match &error {
            _ if error.code().starts_with("OutboundWebIdentityFederationDisabled") => &federate,
            _ if error.code().starts_with(OUTLIVES_THE_SESSION) => "The AWS credentials are about to expire: renew them",
            _ if error.is_denial() => error.denial_fix(
                "Let the role call sts:GetWebIdentityToken for this audience, as the template does when ApiAudience is set",
            ),
            AwsError::Timeout | AwsError::Transport(_) => {
                "In a VPC, the function needs a NAT gateway or an STS interface endpoint, and an endpoint's security group must admit it on port 443"
            }
            _ => "The next run tries again; if this lasts, check AWS Health and any proxy",
        };
        let cause = format!("STS in {}, asked for a token for the audience {audience}, {error}", aws.config.region);
        Failure::new(Kind::RoleTokenUnavailable, cause, fix)
    })
}

async fn ask_for_token(aws: &Aws, audience: &str, seconds: &str, deadline: Deadline) -> Result<Issued, AwsError> {
    let body = sigv4::encode_sorted([
        ("Action", "GetWebIdentityToken"),
        ("Version", "2011-06-15"),
        ("Audience.member.1", audience),
        ("DurationSeconds", seconds),
        ("SigningAlgorithm", "RS256"),
    ]);
    let fits_a_header = |token: &str| !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic());
    let parse = |body: &[u8]| {
        let issued = quick_xml::de::from_reader(body).ok().map(|it: TokenResponse| it.get_web_identity_token_result);
        let usable = issued.filter(|issued| fits_a_header(issued.web_identity_token.expose_secret()));
        usable.ok_or(AwsError::BadReply("without a token"))
    };
    aws.call(&Operation::form(Service::Sts, &aws.config.region, body), parse, deadline).await
}
