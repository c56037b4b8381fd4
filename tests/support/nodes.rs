//! Describing the Nodes that a scenario starts with.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

/// Whole seconds, as the API server stores them.
pub fn ago(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap() - SignedDuration::from_secs(seconds)
}

/// An id that moto has never issued.
pub fn instance_id(number: usize) -> String {
    format!("i-{number:017x}")
}

pub(super) fn lease(name: &str, renewed: Timestamp) -> Value {
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "namespace": "kube-node-lease"},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": format!("{renewed:.6}")},
    })
}

#[derive(Clone)]
pub struct NodeSpec {
    pub name: String,
    pub json: Value,
    pub lease_renewed: Timestamp,
}

impl NodeSpec {
    /// A day-old Node in us-east-1a, Ready and heartbeating.
    pub fn ready(name: &str, instance: &str) -> Self {
        let json = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "uid": format!("{:032x}", fastrand::u128(..)), "creationTimestamp": ago(86_400)},
            "spec": {"providerID": format!("aws:///us-east-1a/{instance}")},
            "status": {"nodeInfo": {"systemUUID": format!("uuid-{name}")}},
        });
        Self { name: name.into(), json, lease_renewed: ago(0) }.condition("True", 86_400)
    }

    /// Not Ready for five minutes, which is past the default grace.
    pub fn dead(name: &str, instance: &str) -> Self {
        Self::ready(name, instance).not_ready_for(300)
    }

    /// The same, naming an instance that EC2 never had, at an address in moto's default subnet.
    pub fn forgotten(name: &str, number: usize) -> Self {
        Self::dead(name, &instance_id(number)).at(&format!("172.31.{}.{}", 1 + number / 250, 4 + number % 250))
    }

    pub fn not_ready_for(self, seconds: i64) -> Self {
        self.condition("Unknown", seconds).lease_age(seconds + 50)
    }

    pub fn condition(self, status: &str, seconds: i64) -> Self {
        self.set("status.conditions", json!([{"type": "Ready", "status": status, "lastTransitionTime": ago(seconds), "lastHeartbeatTime": ago(seconds)}]))
    }

    pub fn lease_age(self, seconds: i64) -> Self {
        Self { lease_renewed: ago(seconds), ..self }
    }

    pub fn age(self, seconds: i64) -> Self {
        self.set("metadata.creationTimestamp", json!(ago(seconds)))
    }

    pub fn provider_id(self, provider_id: &str) -> Self {
        self.set("spec.providerID", json!(provider_id))
    }

    /// As k3s registers it.
    pub fn k3s(self, address: &str) -> Self {
        let provider_id = format!("k3s://{}", self.name);
        self.provider_id(&provider_id).at(address)
    }

    pub fn at(self, address: &str) -> Self {
        self.set("status.addresses", json!([{"type": "InternalIP", "address": address}]))
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.json["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.json["metadata"]["annotations"][key] = value.into();
        self
    }

    pub fn volume(self, driver: &str) -> Self {
        self.set(
            "status.volumesAttached",
            json!([{"name": format!("kubernetes.io/csi/{driver}^vol-1"), "devicePath": ""}]),
        )
    }

    /// With the reaper's taint.
    pub fn released(self) -> Self {
        self.set("spec.taints", json!([{"key": "node.kubernetes.io/out-of-service", "value": "ec2-node-reaper", "effect": "NoExecute", "timeAdded": ago(5)}]))
    }

    /// `path` is dotted, as in `spec.taints`.
    pub fn set(mut self, path: &str, value: Value) -> Self {
        *path.split('.').fold(&mut self.json, |json, field| &mut json[field]) = value;
        self
    }
}
