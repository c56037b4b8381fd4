//! Signed calls to AWS, with timeouts, retries and a cap on the reply's size.

use std::cell::RefCell;
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde::Deserialize;

use super::service::Service;
use super::sigv4::{self, Signer, Unsigned};
use super::{AwsConfig, Credentials, ec2_xml};
use crate::failure::{Failure, Kind, root_cause};
use crate::model::Region;
use crate::net::{BodyError, Deadline, read_body, tls_error, with_retries};
use crate::settings::api::is_loopback;
use crate::text::{decode, excerpt, read_capped};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(8);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The AWS CLI hands out the same credentials until 5 minutes are left.
const RENEW_SECONDS: i64 = 120;
/// 200 instances take 1 to 2 MiB.
const REPLY_LIMIT: usize = 3 << 20;
/// However many regions and zones are asked at once.
const REPLIES_AT_ONCE: usize = 6;

pub struct Aws {
    pub config: AwsConfig,
    http: reqwest::Client,
    /// For an endpoint on loopback, to which no proxy applies.
    direct: Option<reqwest::Client>,
    reading: tokio::sync::Semaphore,
    renewal: RefCell<Option<Renewal>>,
}

/// Temporary credentials, and the way to their successors.
pub struct Renewal {
    pub credentials: Credentials,
    pub expires: Timestamp,
    pub renew: Box<dyn Fn() -> Option<Renewal>>,
}

pub struct Operation<'a> {
    pub service: Service,
    pub region: &'a Region,
    pub method: Method,
    /// The segments after the endpoint's own.
    pub path: &'a [&'a str],
    pub query: &'a [(&'a str, &'a str)],
    pub headers: &'a [(&'a str, &'a str)],
    pub body: String,
    /// The most that one attempt may take.
    pub patience: Duration,
}

impl<'a> Operation<'a> {
    pub fn post(service: Service, region: &'a Region, headers: &'a [(&'a str, &'a str)], body: String) -> Self {
        Self { service, region, method: Method::POST, path: &[], query: &[], headers, body, patience: ATTEMPT_TIMEOUT }
    }

    /// A call in the query protocol of EC2, SNS and STS.
    pub fn form(service: Service, region: &'a Region, body: String) -> Self {
        Self::post(service, region, &[("content-type", "application/x-www-form-urlencoded; charset=utf-8")], body)
    }

    pub fn get(service: Service, region: &'a Region, path: &'a [&'a str]) -> Self {
        Self { method: Method::GET, path, ..Self::post(service, region, &[], String::new()) }
    }
}

/// Never holds AWS's own message: that of a bad signature quotes the session token.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum AwsError {
    #[error("is in another partition than our credentials")]
    OtherPartition,
    #[error("did not answer in time")]
    Timeout,
    #[error("could not be reached ({0})")]
    Transport(String),
    #[error("has a certificate that we do not trust ({0})")]
    Untrusted(String),
    #[error("answered {status} {}", .code.as_deref().unwrap_or("with no AWS error code"))]
    Refused { status: u16, code: Option<String> },
    #[error("refused the time in our signature ({0})")]
    Clock(String),
    #[error("sent an answer that is {0}")]
    BadReply(&'static str),
    #[error("sent an answer of more than {} MiB", REPLY_LIMIT >> 20)]
    TooLarge,
}

impl AwsError {
    pub fn code(&self) -> &str {
        match self {
            Self::Refused { code: Some(code), .. } => code,
            _ => "",
        }
    }

    /// EC2 throttles with 503 and the other services with 400, so the code decides.
    pub fn is_throttle(&self) -> bool {
        matches!(self, Self::Refused { status: 429, .. })
            || self.code() == "RequestLimitExceeded"
            || self.code().contains("Throttl")
    }

    pub fn is_denial(&self) -> bool {
        let codes = [
            "AuthFailure",
            "Unauthorized",
            "AccessDenied",
            "Signature",
            "Expired",
            "UnrecognizedClient",
            "InvalidClientTokenId",
            "OptInRequired",
        ];
        matches!(
            self,
            Self::OtherPartition | Self::Clock(_) | Self::Untrusted(_) | Self::Refused { status: 401 | 403, .. }
        ) || codes.iter().any(|code| self.code().contains(code))
    }

    /// The credentials are good, and their policy lacks the action.
    pub fn is_a_missing_right(&self) -> bool {
        matches!(self.code(), "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException")
    }

    /// The fix for a denial. `lack_of_rights` is the one for when nothing else explains it.
    pub fn denial_fix<'a>(&self, lack_of_rights: &'a str) -> &'a str {
        match self {
            Self::Clock(_) => "Set this machine's clock; if that is right, renew the temporary credentials",
            Self::Untrusted(_) => "If a proxy inspects TLS here, set AWS_CA_BUNDLE to a PEM file with its authority",
            _ if self.code().starts_with("ExpiredToken") => "The temporary credentials have expired: sign in again",
            _ => lack_of_rights,
        }
    }

    pub fn is_transient(&self) -> bool {
        match self {
            Self::Timeout | Self::Transport(_) | Self::BadReply(_) => true,
            Self::Refused { status, .. } => *status >= 500 || self.is_throttle() || self.code() == "RequestTimeout",
            Self::OtherPartition | Self::Clock(_) | Self::Untrusted(_) | Self::TooLarge => false,
        }
    }
}

impl Aws {
    pub fn new(config: AwsConfig) -> Result<Self, Failure> {
        let builder = || match &config.ca_bundle {
            Some(path) => read_bundle(path).map(|roots| reqwest::Client::builder().tls_certs_only(roots)),
            None => Ok(reqwest::Client::builder()),
        };
        let direct = config.has_a_loopback_endpoint().then(|| client(builder()?.no_proxy())).transpose()?;
        let (reading, renewal) = (tokio::sync::Semaphore::new(REPLIES_AT_ONCE), RefCell::default());
        Ok(Self { http: client(builder()?)?, direct, config, reading, renewal })
    }

    /// A drill or a deploy can outlast the credentials that it began with.
    pub fn keep_renewing(&self, renewal: Option<Renewal>) {
        self.renewal.replace(renewal);
    }

    fn renew_if_due(&self) {
        let mut renewal = self.renewal.borrow_mut();
        let due = renewal.as_ref().filter(|it| it.expires.duration_since(Timestamp::now()).as_secs() < RENEW_SECONDS);
        if let Some(newer) = due.and_then(|it| (it.renew)()) {
            *renewal = Some(newer);
        }
    }

    fn credentials(&self) -> Credentials {
        self.renewal.borrow().as_ref().map_or(&self.config.credentials, |it| &it.credentials).clone()
    }

    pub async fn call<T>(
        &self,
        call: &Operation<'_>,
        parse: impl Fn(&[u8]) -> Result<T, AwsError>,
        deadline: Deadline,
    ) -> Result<T, AwsError> {
        let attempt = || self.call_once(call, &parse, deadline);
        let mut timeouts = 0;
        let worth_retrying = |error: &AwsError| {
            timeouts += usize::from(*error == AwsError::Timeout);
            error.is_transient() && timeouts < 2
        };
        with_retries(deadline, attempt, worth_retrying).await
    }

    pub async fn call_once<T>(
        &self,
        call: &Operation<'_>,
        parse: impl Fn(&[u8]) -> Result<T, AwsError>,
        deadline: Deadline,
    ) -> Result<T, AwsError> {
        self.renew_if_due();
        // A third of the time left, so that a hang leaves room for a retry or a fall-back.
        let timeout = call.patience.min(deadline.remaining() / 3);
        parse(&tokio::time::timeout(timeout, self.send(call)).await.map_err(|_| AwsError::Timeout)??)
    }

    async fn send(&self, call: &Operation<'_>) -> Result<Vec<u8>, AwsError> {
        let mut url = self.config.endpoint(call.service, call.region).ok_or(AwsError::OtherPartition)?;
        if !call.path.is_empty() {
            url.path_segments_mut().expect("an endpoint is an HTTP URL").pop_if_empty().extend(call.path);
        }
        let signer = Signer {
            credentials: &self.credentials(),
            region: call.region.as_str(),
            service: call.service.name(),
            time: Timestamp::now(),
        };
        let unsigned = Unsigned {
            method: call.method.as_str(),
            url: &url,
            query: call.query,
            headers: call.headers,
            body: call.body.as_bytes(),
        };
        let headers = signer.headers(&unsigned);
        url.set_query(Some(&*sigv4::encode_sorted(call.query.iter().copied())).filter(|query| !query.is_empty()));
        let http = self.direct.as_ref().filter(|_| is_loopback(&url)).unwrap_or(&self.http);
        let request = headers
            .into_iter()
            .fold(http.request(call.method.clone(), url.clone()), |request, (name, value)| request.header(name, value));
        let response = request.body(call.body.clone()).send().await.map_err(|error| match tls_error(&error) {
            Some(tls @ rustls::Error::InvalidCertificate(_)) => AwsError::Untrusted(excerpt(&tls.to_string(), 200)),
            _ => AwsError::Transport(root_cause(&error)),
        })?;
        let (head, body) = http::Response::from(response).into_parts();
        let _turn = self.reading.acquire().await;
        let body = read_body(body, REPLY_LIMIT).await.map_err(|error| match error {
            BodyError::TooLarge => AwsError::TooLarge,
            BodyError::CutOff => AwsError::BadReply("cut off"),
        })?;
        match head.status.as_u16() {
            200 => Ok(body),
            status => Err(match error_code(&head.headers, &body) {
                Some(code) if is_about_the_clock(&code, &body) => AwsError::Clock(code),
                code => AwsError::Refused { status, code },
            }),
        }
    }
}

fn client(builder: reqwest::ClientBuilder) -> Result<reqwest::Client, Failure> {
    builder
        // A redirect would carry the session token to another host.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        // Connections die unnoticed while Lambda is frozen.
        .pool_idle_timeout(Duration::from_secs(10))
        .user_agent(crate::USER_AGENT)
        .build()
        .map_err(|error| {
            let cause = format!("TLS for AWS could not be set up ({})", root_cause(&error));
            Failure::new(Kind::InvalidSettings, cause, "Install the system's CA certificates, or set SSL_CERT_FILE")
        })
}

/// As in the AWS CLI, it takes the place of the system's authorities.
fn read_bundle(path: &str) -> Result<Vec<reqwest::Certificate>, Failure> {
    let invalid = |what: &str| {
        let fix = "Set it, or the profile's ca_bundle, to a PEM file of certificate authorities";
        Failure::new(Kind::InvalidSettings, format!("AWS_CA_BUNDLE names a file that {what}"), fix)
    };
    let bytes = std::fs::File::open(path).and_then(|file| read_capped(file, REPLY_LIMIT));
    let bytes = bytes.map_err(|error| invalid(&format!("could not be read ({})", error.kind())))?;
    let roots = decode(&bytes).and_then(|pem| reqwest::Certificate::from_pem_bundle(pem.as_bytes()).ok());
    roots.filter(|roots| !roots.is_empty()).ok_or_else(|| invalid("holds no PEM certificate"))
}

/// Only EC2 has a code for it. The other services blame the signature, and say why in their message.
fn is_about_the_clock(code: &str, body: &[u8]) -> bool {
    let message = String::from_utf8_lossy(body);
    code == "RequestExpired" || ["Signature expired", "Signature not yet current"].iter().any(|it| message.contains(it))
}

fn error_code(headers: &http::HeaderMap, body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct JsonError {
        #[serde(rename = "__type")]
        kind: String,
    }
    let from_json = || serde_json::from_slice::<JsonError>(body).ok().map(|error| error.kind);
    let from_header = || Some(headers.get("x-amzn-errortype")?.to_str().ok()?.to_string());
    let raw = ec2_xml::error_code(body).or_else(from_json).or_else(from_header)?;
    let code = raw.split(':').next()?.rsplit('#').next()?;
    (code.len() <= 64 && code.chars().all(|c| c.is_ascii_alphanumeric() || c == '.')).then(|| code.into())
}
