//! The token that STS gives our AWS role, kept while it is good.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

use crate::aws::{Aws, web_identity_token};
use crate::failure::Failure;
use crate::net::Deadline;

const REST: Duration = Duration::from_secs(60);

pub struct RoleToken {
    aws: Rc<Aws>,
    audience: String,
    held: Mutex<Option<Held>>,
    /// Or each call of a run would wait for STS in turn.
    failed: RefCell<Option<(Failure, Deadline)>>,
}

/// By the wall clock, which goes on while Lambda freezes the process.
struct Held {
    token: SecretString,
    renew_at: Timestamp,
    expires: Timestamp,
}

impl RoleToken {
    pub fn new(aws: Rc<Aws>, audience: &str) -> Self {
        Self { aws, audience: audience.into(), held: Mutex::default(), failed: RefCell::default() }
    }

    /// Renews in the last quarter of a token's life. While STS fails, what is left of the old one serves.
    pub async fn current(&self, deadline: Deadline) -> Result<String, Failure> {
        let mut held = self.held.lock().await;
        if let Some(held) = held.as_ref().filter(|held| Timestamp::now() < held.renew_at) {
            return Ok(held.token.expose_secret().into());
        }
        let (issued, now) = (self.ask(deadline).await, Timestamp::now());
        let (token, expires) = issued.or_else(|failure| {
            let old = held.take().filter(|old| now < old.expires).ok_or_else(|| failure.clone())?;
            tracing::warn!("{failure}");
            Ok::<_, Failure>((old.token, old.expires))
        })?;
        let renew_at = expires - expires.duration_since(now) / 4;
        Ok(held.insert(Held { token, renew_at, expires }).token.expose_secret().into())
    }

    pub fn begin_run(&self) {
        self.failed.take();
    }

    async fn ask(&self, deadline: Deadline) -> Result<(SecretString, Timestamp), Failure> {
        if let Some((failure, _)) = self.failed.borrow().as_ref().filter(|(_, until)| !until.has_passed()) {
            return Err(failure.clone());
        }
        let issued = web_identity_token(&self.aws, &self.audience, deadline).await;
        issued.inspect_err(|failure| _ = self.failed.replace(Some((failure.clone(), Deadline::after(REST)))))
    }
}
