//! What the reaper's identity cannot do, even in other hands. Every other test runs under the same policy.

use serde_json::{Value, json};

use crate::support::*;
use crate::workloads::*;
use crate::world::*;

fn our_taint() -> Value {
    json!({"key": "node.kubernetes.io/out-of-service", "value": "ec2-node-reaper", "effect": "NoExecute"})
}

#[test]
fn the_policy_denies_each_misuse_and_binds_no_one_else() {
    misuse_nodes(&World::new());
}

#[test]
fn every_policy_holds_on_the_oldest_kubernetes_that_we_claim() {
    let world = World::on_the_oldest_kubernetes();
    misuse_nodes(&world);
    ["local-volumes", "evict", "evict-not-ready-only"].into_iter().for_each(|manifest| world.apply_optional(manifest));
    bind(&world, "unlabelled", false, HOSTNAME, &["dead"]);
    add_pod(&world.admin, "no-claim", "dead", |pod| pod["spec"]["volumes"] = json!([]));
    add_pod(&world.admin, "on-live", "bare", |_| ());
    denied(&world, &format!("{CLAIMS}/unlabelled"), "only a claim that is labelled");
    denied(&world, &format!("{PODS}/no-claim"), "only a scheduled pod that has a claim");
    denied(&world, &format!("{PODS}/on-live"), "a pod on a Ready Node");
}

fn misuse_nodes(world: &World) {
    let theirs = json!({"key": "dedicated", "effect": "NoSchedule"});
    let furnished = |node: NodeSpec| {
        let node = node
            .label("pool", "web")
            .annotation("note", "x")
            .annotation("ec2-node-reaper/skip", "true")
            .provider_id("");
        node.set("spec.taints", json!([theirs])).set("metadata.finalizers", json!(["example.com/hold"]))
    };
    world.add(&[
        furnished(NodeSpec::ready("ready", "")),
        furnished(NodeSpec::dead("dead", "")),
        NodeSpec::ready("bare", "i-0000000a"),
    ]);
    let thief = world.admin.with_token(&world.token);
    let denied = |method, name: &str, body: &Value, message| {
        let path = format!("/api/v1/nodes/{name}");
        let (status, reply) = thief.send(method, &path, body);
        assert_eq!(status, 403, "{method} {name} {body}: {reply}");
        assert_contains(reply["message"].as_str().unwrap(), message);
        assert_eq!(world.admin.send(method, &format!("{path}?dryRun=All"), body).0, 200, "an admin may: {body}");
    };
    let taints = |taints| json!({"spec": {"taints": taints}});
    let metadata = |metadata| json!({"metadata": metadata});
    let altered = |field: &str, value: &str| {
        let mut taint = our_taint();
        taint[field] = value.into();
        taints(json!([theirs, taint]))
    };

    denied("DELETE", "ready", &Value::Null, "may not delete a Ready Node");
    denied("PATCH", "ready", &taints(json!([theirs, our_taint()])), "may not taint a Ready Node");
    denied("PATCH", "bare", &taints(json!([our_taint()])), "may not taint a Ready Node");
    denied(
        "PATCH",
        "bare",
        &metadata(json!({"annotations": {"ec2-node-reaper/skip": "true"}})),
        "no annotation but its own",
    );
    denied("PATCH", "bare", &metadata(json!({"labels": {"ec2-node-reaper/skip": "true"}})), "no label");
    for (patch, message) in [
        (taints(json!([])), "no taint but its own"),
        (taints(json!([theirs, {"key": "evict", "effect": "NoExecute"}])), "no taint but its own"),
        (altered("value", "nodeshutdown"), "no taint but its own"),
        (altered("effect", "NoSchedule"), "no taint but its own"),
        (metadata(json!({"annotations": {"ec2-node-reaper/skip": null}})), "no annotation but its own"),
        (metadata(json!({"annotations": {"note": "y"}})), "no annotation but its own"),
        (metadata(json!({"annotations": null})), "no annotation but its own"),
        (metadata(json!({"labels": {"pool": null}})), "no label, finalizer or owner"),
        (metadata(json!({"finalizers": null})), "no label, finalizer or owner"),
        (
            metadata(
                json!({"ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"}]}),
            ),
            "no label, finalizer or owner",
        ),
        (json!({"spec": {"unschedulable": true}}), "nothing in the spec"),
        (json!({"spec": {"providerID": "aws:///i-0000000a"}}), "nothing in the spec"),
        (json!({"spec": {"podCIDR": "10.1.0.0/24", "podCIDRs": ["10.1.0.0/24"]}}), "nothing in the spec"),
    ] {
        denied("PATCH", "dead", &patch, message);
    }

    thief.patch_node("ready", json!({"status": {"conditions": null}}));
    denied("DELETE", "ready", &Value::Null, "may not delete a Ready Node");
    let policy =
        world.admin.get("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/ec2-node-reaper").unwrap();
    assert_eq!(policy["spec"]["failurePolicy"], "Fail");
}

#[test]
fn rbac_grants_exactly_the_rights_that_doctor_checks() {
    let world = World::new();
    let rights = |token: &str, namespace| {
        let review = json!({"spec": {"namespace": namespace}});
        let review =
            world.admin.with_token(token).must("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", review);
        let words = |list: &Value| {
            list.as_array().unwrap().iter().map(|word| word.as_str().unwrap().to_string()).collect::<Vec<_>>()
        };
        let rules = review["status"]["resourceRules"].as_array().unwrap().clone();
        let pairs = rules.into_iter().flat_map(move |rule| {
            words(&rule["verbs"])
                .into_iter()
                .map(move |verb| format!("rbac: {verb} {}", words(&rule["resources"]).join(",")))
        });
        // Every user may review itself.
        pairs.filter(|right| !right.contains("selfsubject"))
    };
    let mut granted: Vec<_> = ["default", "kube-node-lease", "kube-system"]
        .into_iter()
        .flat_map(|namespace| rights(&world.token, namespace))
        .collect();
    granted.sort();
    granted.dedup();

    let checkup = world.function().invoke(json!({"action": "doctor"}));

    let names = checkup.ok()["checks"].as_array().unwrap().iter().map(|check| check["name"].as_str().unwrap());
    let mut checked: Vec<_> = names.filter(|name| name.starts_with("rbac")).collect();
    checked.sort();
    assert_eq!(granted, checked);
}
