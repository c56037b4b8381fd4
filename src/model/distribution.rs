//! Which Kubernetes a Node runs. Each keeps its servers' membership in its own way.

use std::collections::BTreeMap;

pub(super) const MICROK8S_SERVER: &str = "node.kubernetes.io/microk8s-controlplane";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distribution {
    /// Or any other that gives no sign of itself.
    Kubeadm,
    K3s,
    Rke2,
    K0s,
    Talos,
    MicroK8s,
    Kops,
}

impl Distribution {
    pub fn of(kubelet_version: &str, os_image: &str, labels: &BTreeMap<String, String>) -> Self {
        let signs = [
            (kubelet_version.contains("+k3s"), Self::K3s),
            (kubelet_version.contains("+rke2"), Self::Rke2),
            (kubelet_version.contains("+k0s"), Self::K0s),
            (os_image.starts_with("Talos"), Self::Talos),
            (labels.contains_key(MICROK8S_SERVER) || labels.contains_key("microk8s.io/cluster"), Self::MicroK8s),
            (labels.keys().any(|key| key.starts_with("kops.k8s.io/")), Self::Kops),
        ];
        signs.into_iter().find_map(|(shows, distribution)| shows.then_some(distribution)).unwrap_or(Self::Kubeadm)
    }
}
