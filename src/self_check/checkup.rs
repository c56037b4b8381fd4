//! What the self-check found.

use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::text::printable;

#[derive(Debug, Serialize, Deserialize)]
pub struct Checkup {
    pub ok: bool,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    /// For a warning or a failure, it ends with the fix.
    pub detail: String,
    /// Set if it failed only because this credential lacks a right.
    #[serde(skip)]
    lacking: Option<Credential>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Credential {
    Aws,
    Kubernetes,
}

impl Checkup {
    pub fn check(&self, name: &str) -> Option<&Check> {
        self.checks.iter().find(|check| check.name == name)
    }

    /// The API server took the credential.
    pub fn reaches_the_cluster(&self) -> bool {
        self.check("credential").is_some_and(|check| check.status != Status::Fail)
    }

    /// It fails a check that did not fail in `before`.
    pub fn is_worse_than(&self, before: &Self) -> bool {
        let failed_before = |name| before.check(name).is_some_and(|check| check.status == Status::Fail);
        self.checks.iter().any(|check| check.status == Status::Fail && !failed_before(&check.name))
    }

    /// What an operator's own credential may not do says nothing of the function.
    pub fn excuse(&mut self, credential: Credential) {
        for check in self.checks.iter_mut().filter(|check| check.lacking == Some(credential)) {
            check.status = Status::Skipped;
            check.detail = format!("You lack this right; the function's own is checked below. {}", check.detail);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Pass,
    Warn,
    Fail,
    Skipped,
}

#[derive(Default)]
pub struct Checks(pub Vec<Check>);

impl Checks {
    pub fn finish(self) -> Checkup {
        Checkup { ok: self.0.iter().all(|check| check.status != Status::Fail), checks: self.0 }
    }

    pub fn add(&mut self, name: impl Into<String>, status: Status, detail: impl ToString) {
        self.0.push(Check { name: name.into(), status, detail: printable(&detail.to_string()), lacking: None });
    }

    /// For the check that was added last.
    pub fn blame(&mut self, credential: Credential) {
        self.0.last_mut().into_iter().for_each(|check| check.lacking = Some(credential));
    }

    /// Hops that one call passes in order. Those before the one to blame have worked.
    pub fn hops(&mut self, hops: &[(&str, Status, &str)], failure: Option<(usize, &Failure)>) -> bool {
        for (index, (name, status, detail)) in hops.iter().enumerate() {
            match failure {
                Some((blamed, failure)) if index == blamed => self.add(*name, Status::Fail, failure),
                Some((blamed, _)) if index > blamed => {}
                _ => self.add(*name, *status, detail),
            }
        }
        failure.is_none()
    }
}
