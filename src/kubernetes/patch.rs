//! The body of each write. Every one carries the uid and resourceVersion that were judged.

use serde_json::{Value, json};

use crate::decide::Warrant;
use crate::model::{Change, Placement, Taint, keys};

/// The merge patch that makes the change. `None` for a change that is no patch.
pub fn body(warrant: &Warrant) -> Option<Value> {
    let node = &warrant.node;
    let annotate = |annotations: Value| json!({"metadata": {"annotations": annotations}});
    let others_taints = || node.taints.iter().filter(|taint| !taint.is_ours()).collect::<Vec<_>>();
    let mut patch = match &warrant.change {
        Change::Delete | Change::Stop(_) | Change::Evict(_) | Change::DeleteClaims(_) => return None,
        Change::Release => {
            let ours = Taint::ours(warrant.issued);
            json!({"spec": {"taints": node.taints.iter().chain([&ours]).collect::<Vec<_>>()}})
        }
        Change::Restore => json!({"spec": {"taints": others_taints()}}),
        Change::Mark(mark) => annotate(json!({keys::MISMATCH: mark.to_string()})),
        Change::Unmark => annotate(json!({keys::MISMATCH: null})),
        Change::Adopt(instance) => {
            annotate(json!({keys::INSTANCE: Placement::format(instance), keys::SYSTEM_UUID: node.system_uuid}))
        }
        Change::Clean => {
            let annotations = Value::from_iter(keys::OUR_ANNOTATIONS.map(|key| (key, Value::Null)));
            json!({"metadata": {"annotations": annotations}, "spec": {"taints": others_taints()}})
        }
        Change::Update { provider_id, labels } => {
            let spec = Value::from_iter(provider_id.iter().map(|id| ("providerID", id.as_str())));
            json!({"metadata": {"labels": labels}, "spec": spec})
        }
    };
    patch["metadata"]["uid"] = node.uid.as_str().into();
    patch["metadata"]["resourceVersion"] = node.resource_version.as_str().into();
    Some(patch)
}
