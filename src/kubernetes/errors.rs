//! What a failed call to the API server means, and what mends it.

use std::error::Error;

use serde::Deserialize;

use super::connection::Connection;
use crate::failure::{Failure, Kind, root_cause};
use crate::text::excerpt;

#[derive(Debug)]
pub struct ApiError {
    pub class: Class,
    pub failure: Failure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Class {
    /// The API server's own 404 for the object that the call named. A proxy's is not.
    NotFound,
    Conflict,
    /// The list's continue token is too old.
    Expired,
    /// Never sent, because its verdict went stale while we backed off.
    NotSent,
    Transient,
    Permanent,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub kind: String,
    pub status: String,
    reason: String,
    message: String,
    details: StatusDetails,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusDetails {
    name: String,
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        Self { class: Class::Permanent, failure }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        error.failure
    }
}

/// Words the failures of one call.
pub struct Blame<'a> {
    pub connection: &'a Connection,
    pub purpose: &'a str,
}

const REACH: &str = "Check the kubeconfig's server address, and the function's subnets and security groups";
const PROXY: &str = "Check the kubeconfig's server address, and any proxy or load balancer before the API server";

impl Blame<'_> {
    fn error(&self, class: Class, kind: Kind, what: &str, fix: &str) -> ApiError {
        let cause = format!("Kubernetes at {}, asked to {}, {what}", self.connection.server(), self.purpose);
        ApiError { class, failure: Failure::new(kind, cause, fix) }
    }

    pub fn timeout(&self) -> ApiError {
        self.error(Class::Transient, Kind::KubernetesUnreachable, "did not answer in time", REACH)
    }

    pub fn bad_reply(&self, class: Class, what: &str) -> ApiError {
        self.error(class, Kind::KubernetesBadReply, &format!("sent an answer that is {what}"), PROXY)
    }

    pub fn throttled(&self, class: Class) -> ApiError {
        let fix =
            "The next sweep tries again; if this lasts, check the API server's load and its priority and fairness";
        self.error(class, Kind::KubernetesThrottled, "is shedding load (429)", fix)
    }

    pub fn transport(&self, error: &kube::Error) -> ApiError {
        if let Some(tls) = tls_error(error) {
            let fix = "Check the kubeconfig's certificate authority, and that the server's certificate covers its address or tls-server-name";
            return self.error(
                Class::Permanent,
                Kind::KubernetesTls,
                &format!("failed the TLS handshake ({})", excerpt(&tls.to_string(), 300)),
                fix,
            );
        }
        match error {
            kube::Error::Auth(_) => super::kubeconfig::invalid(
                "has a credential that could not be refreshed",
                "Run `kubectl get nodes` to see why",
            )
            .into(),
            _ => self.error(
                Class::Transient,
                Kind::KubernetesUnreachable,
                &format!("could not be reached ({})", root_cause(error)),
                REACH,
            ),
        }
    }

    /// `object` is the name of the object that the call is about, if there is one.
    pub fn refusal(&self, code: u16, body: &[u8], object: Option<&str>) -> ApiError {
        let status =
            serde_json::from_slice::<Status>(body).ok().filter(|status| status.kind == "Status").unwrap_or_default();
        let what = match status.message.as_str() {
            "" => format!("answered {code}"),
            message => format!("answered {code} ({})", excerpt(&self.connection.redact(message), 400)),
        };
        let (class, kind, fix) = match (code, status.reason.as_str()) {
            (404, "NotFound") if Some(status.details.name.as_str()) == object => {
                (Class::NotFound, Kind::KubernetesBadReply, "Check the name")
            }
            (409, _) => (Class::Conflict, Kind::KubernetesConflict, "Try again"),
            (410, _) => {
                (Class::Expired, Kind::KubernetesUnavailable, "The list took too long; the next sweep starts it again")
            }
            (401, _) => (
                Class::Permanent,
                Kind::KubernetesUnauthorized,
                "The credential is expired or revoked: store a new one from `ec2-node-reaper kubeconfig`",
            ),
            (403, _) => (
                Class::Permanent,
                Kind::KubernetesForbidden,
                "Apply infra/rbac.yaml; if an admission policy or webhook is named, that refused",
            ),
            (422, _) => {
                (Class::Permanent, Kind::KubernetesForbidden, "Check the admission policy or validation that is named")
            }
            (429, _) => return self.throttled(Class::Transient),
            (500.., _) => (
                Class::Transient,
                Kind::KubernetesUnavailable,
                "The next sweep tries again; if this lasts, check the API server and etcd",
            ),
            _ => (Class::Permanent, Kind::KubernetesBadReply, PROXY),
        };
        self.error(class, kind, &what, fix)
    }
}

fn tls_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    // An io::Error's source() skips the error that it wraps.
    let inner = |error: &&'a (dyn Error + 'static)| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|wrapped| wrapped as &(dyn Error + 'static)),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), inner).find_map(|error| error.downcast_ref())
}
