//! What could a thief do with this credential?

use serde_json::json;

use super::checkup::{Checks, Status};
use crate::failure::Kind;
use crate::kubernetes::{Api, Right, kill_switch_refusal, try_patch};
use crate::net::Deadline;

const POLICY: &str = "ValidatingAdmissionPolicy 'ec2-node-reaper'";
const FOR_THE_FUNCTION: &str =
    "That suits your own commands; for the function, store a kubeconfig from `ec2-node-reaper kubeconfig`";

pub async fn check_privilege(checks: &mut Checks, api: &Api, deadline: Deadline) {
    for (right, what) in Right::EXCESSIVE {
        match right.is_held(api, deadline).await {
            Ok(false) => {}
            Ok(true) => {
                let detail = format!("The credential may {what}, which is far more than we need. {FOR_THE_FUNCTION}.");
                return checks.add("privilege", Status::Warn, detail);
            }
            Err(failure) => return checks.add("privilege", Status::Warn, failure),
        }
    }
    checks.add("privilege", Status::Pass, "The credential may not read Secrets, create pods or grant rights.");
}

/// Asks the API server whether it would take a change that the policy forbids. A dry run stores nothing.
pub async fn check_policy(checks: &mut Checks, api: &Api, node: &str, deadline: Deadline) {
    let probe = json!({"metadata": {"labels": {"ec2-node-reaper/probe": "true"}}});
    let (status, detail) = match try_patch(api, node, probe, deadline).await.map_err(|error| error.failure) {
        Ok(()) => (
            Status::Warn,
            String::from(
                "The admission policy does not bind this credential, so it could delete a Ready Node. \
                 For the function, apply infra/admission-policy.yaml (Kubernetes 1.30 or later), and use the identity that it names.",
            ),
        ),
        Err(failure) if failure.message.contains(POLICY) => {
            (Status::Pass, "The admission policy binds this credential.".into())
        }
        Err(failure) if failure.kind == Kind::KubernetesForbidden => {
            (Status::Pass, "RBAC or another policy refuses what our admission policy would.".into())
        }
        Err(failure) => (Status::Warn, failure.message),
    };
    checks.add("policy", status, detail);
}

pub async fn check_kill_switch(checks: &mut Checks, api: &Api, node: &str, deadline: Deadline) {
    if let Some(failure) = kill_switch_refusal(api, node, deadline).await {
        checks.add("kill switch", Status::Warn, failure);
    }
}
