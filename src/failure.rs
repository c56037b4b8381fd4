//! What can go wrong, as a stable type for alarms and a message for people.

use serde::Serialize;

use crate::text::printable;

/// The Lambda `errorType`. These names are public: add to them, never rename.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[cfg_attr(test, derive(strum::EnumIter))]
pub enum Kind {
    InvalidSettings,
    InvalidPayload,
    InvalidArgument,
    AwsCredentials,
    SecretUnreadable,
    KubeconfigInvalid,
    KubernetesUnreachable,
    KubernetesTls,
    KubernetesUnauthorized,
    KubernetesForbidden,
    KubernetesThrottled,
    KubernetesUnavailable,
    KubernetesBadReply,
    KubernetesConflict,
    Ec2Denied,
    Ec2Throttled,
    Ec2Unreachable,
    Ec2Unavailable,
    Ec2BadReply,
    DeadlineReached,
    NotificationFailed,
    Refused,
    EtcdUnavailable,
    FunctionUnreadable,
    RoleTokenUnavailable,
    SetupFailed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub message: String,
}

impl Failure {
    /// Both parts are sentences without their full stop. Every failure must name its fix.
    pub fn new(kind: Kind, cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        let message = printable(&format!("{}. {}.", cause.as_ref(), fix.as_ref()));
        Self { kind, message }
    }
}

/// The last link of an error's chain: "Connection refused" rather than "client error".
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map_or_else(String::new, ToString::to_string)
}
