//! What could a thief do with this credential?

use k8s_openapi::api::core::v1::Node;
use kube::core::params::{Patch, PatchParams};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::checkup::{Checks, Status};
use crate::failure::{Failure, Kind};
use crate::kubernetes::{Api, Call, KILL_SWITCH, Right, collection};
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
    let (status, detail) = match try_patch(api, node, probe, deadline).await {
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

/// Our own policy allows a change of nothing, so it cannot hide the switch's refusal.
pub async fn check_kill_switch(checks: &mut Checks, api: &Api, node: &str, deadline: Deadline) {
    let refusal = try_patch(api, node, json!({}), deadline).await.err();
    if let Some(failure) = refusal.filter(|failure| failure.message.contains(KILL_SWITCH)) {
        checks.add("kill switch", Status::Warn, failure);
    }
}

async fn try_patch(api: &Api, node: &str, patch: Value, deadline: Deadline) -> Result<(), Failure> {
    let call = Call::about(node, "try the admission policy", |name| {
        collection::<Node>(None).patch(name, &PatchParams::default().dry_run(), &Patch::Merge(&patch))
    });
    api.call::<IgnoredAny>(&call, deadline).await.map(drop).map_err(|error| error.failure)
}
