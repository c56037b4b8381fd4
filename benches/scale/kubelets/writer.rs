//! A StatefulSet whose container appends its machine's id to a shared file. That file is the oracle.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

const WRITE: &str = "read -r id </id; while :; do echo $id >>/data/writes; usleep 200000; done";

pub struct Writer(PathBuf);

/// No cluster network is needed.
pub fn pod_template(app: &str, mut spec: Value) -> Value {
    spec["hostNetwork"] = true.into();
    spec["containers"][0]["name"] = "main".into();
    spec["containers"][0]["image"] = "localhost/busybox:1".into();
    json!({"metadata": {"labels": {"app": app}}, "spec": spec})
}

pub fn on_nodes(requirement: Value) -> Value {
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [requirement]}]});
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}})
}

impl Writer {
    /// Every machine can mount its volume, and nothing fences one off.
    pub fn deploy(admin: &Client, folder: &Path, name: &str, pools: &[&str]) -> Self {
        let folder = folder.join(format!("volume-{name}"));
        std::fs::create_dir(&folder).unwrap();
        let volume = json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "hostPath": {"path": folder},
            "claimRef": {"namespace": "default", "name": format!("data-{name}-0")},
        });
        admin.must("POST", "/api/v1/persistentvolumes", json!({"metadata": {"name": name}, "spec": volume}));
        let mounts = json!([{"name": "data", "mountPath": "/data"}, {"name": "id", "mountPath": "/id"}]);
        let pod = json!({
            "containers": [{"command": ["sh", "-c", WRITE], "volumeMounts": mounts}],
            "volumes": [{"name": "id", "hostPath": {"path": "/etc/machine-id"}}],
            "affinity": on_nodes(json!({"key": "pool", "operator": "In", "values": pools})),
        });
        let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}});
        let spec = json!({
            "selector": {"matchLabels": {"app": name}},
            "template": pod_template(name, pod),
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        });
        admin.must(
            "POST",
            "/apis/apps/v1/namespaces/default/statefulsets",
            json!({"metadata": {"name": name}, "spec": spec}),
        );
        Self(folder.join("writes"))
    }

    fn writes(&self) -> Vec<String> {
        std::fs::read_to_string(&self.0).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// The machines in the order in which they wrote.
    pub fn turns(&self) -> Vec<String> {
        let mut turns = self.writes();
        turns.dedup();
        turns
    }

    /// A machine wrote again after another had.
    pub fn had_two_writers(&self) -> bool {
        let turns = self.turns();
        std::collections::BTreeSet::from_iter(&turns).len() < turns.len()
    }

    /// Waits for a new write by a machine that is wanted.
    #[track_caller]
    pub fn await_write(&self, is_wanted: impl Fn(&String) -> bool) {
        let earlier = self.writes().len();
        wait_for("a write", 180, || self.writes()[earlier..].iter().any(&is_wanted).then_some(()));
    }
}
