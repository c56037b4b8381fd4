//! One call to the API server, before it is sent.

use std::time::Duration;

use http::{Method, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::retry::Deadline;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Call {
    method: Method,
    path: String,
    body: Option<Value>,
    pub(super) object: Option<String>,
    /// Completes "asked to ...".
    pub(super) purpose: String,
    pub(super) timeout: Duration,
    pub(super) send_by: Option<Deadline>,
    pub(super) may_pause_others: bool,
}

impl Call {
    pub fn new(method: Method, path: &str, purpose: impl Into<String>) -> Self {
        Self {
            method,
            path: path.into(),
            body: None,
            object: None,
            purpose: purpose.into(),
            timeout: CALL_TIMEOUT,
            send_by: None,
            may_pause_others: true,
        }
    }

    /// Narrows a collection's path to one object.
    pub fn named(self, name: &str) -> Self {
        const UNSAFE: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
        Self { path: format!("{}/{}", self.path, utf8_percent_encode(name, UNSAFE)), object: Some(name.into()), ..self }
    }

    pub fn subresource(self, name: &str) -> Self {
        Self { path: format!("{}/{name}", self.path), ..self }
    }

    pub fn body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }

    /// For a call that can be throttled on its own, and must then hold up no other.
    pub fn dispensable(self) -> Self {
        Self { may_pause_others: false, ..self }
    }

    pub fn send_by(self, send_by: Deadline) -> Self {
        Self { send_by: Some(send_by), ..self }
    }

    pub(super) fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(super) fn request(&self, token: Option<String>) -> http::Result<http::Request<kube::client::Body>> {
        let mut request = http::Request::builder()
            .method(&self.method)
            .uri(&self.path)
            .header(header::ACCEPT, "application/json")
            .header(header::USER_AGENT, crate::USER_AGENT);
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let Some(body) = &self.body else { return request.body(kube::client::Body::empty()) };
        let content_type =
            if self.method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        request.header(header::CONTENT_TYPE, content_type).body(body.to_string().into_bytes().into())
    }
}
