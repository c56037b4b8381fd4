//! The cluster that the cases share: a control plane at its default timers, two spare machines, and EC2.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::machine::Machine;
use crate::bench::Bench;
use crate::support::*;

pub const SPARES: [&str; 2] = ["spare-a", "spare-b"];

pub struct Site {
    pub bench: Bench,
    pub folder: Scratch,
    numbers: AtomicUsize,
    _api_server: Daemon,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ProviderId {
    Right,
    None,
    /// That of an instance that is terminated, as in an image that was made from another machine.
    Wrong,
}

impl Site {
    pub fn start(binary: &Path) -> Self {
        let folder = Scratch::new();
        let mut prepare = Command::new(project_path("benches/scale/kubelets/prepare.sh"));
        output_of(prepare.arg(folder.root()).arg(tool("busybox", "busybox")));
        let mut bench = Bench::start(binary);
        bench.plane.start_controllers("");
        bench.plane.apply_optional("evict");
        let (plane, port) = (&bench.plane, free_port());
        let (_api_server, _) = plane.api_server(port, "--bind-address=0.0.0.0");
        let server = format!("https://10.0.0.1:{port}\n    tls-server-name: kubernetes");
        folder.write("kubelet.kubeconfig", plane.kubeconfig(&server, &plane.admin.token));
        wait_for("the controller manager", 120, || {
            plane.admin.get("/api/v1/namespaces/default/serviceaccounts/default")
        });
        Self { bench, folder, numbers: 10.into(), _api_server }
    }

    pub fn admin(&self) -> &Client {
        &self.bench.plane.admin
    }

    /// Returns once its Node is Ready, with the instance's id.
    pub fn launch(&self, node: &str, pool: &str, provider_id: ProviderId) -> (Machine, String) {
        let (number, ec2) = (self.numbers.fetch_add(1, Ordering::Relaxed), &self.bench.ec2);
        let (instance, dead) = (instance_id(number), instance_id(number + 1000));
        ec2.set(&instance, "running");
        ec2.set(&dead, "terminated");
        ec2.place(&instance, &format!("10.0.0.{number}"));
        let mut flags = vec![format!("--hostname-override={node}"), format!("--node-labels=pool={pool}")];
        let named = if provider_id == ProviderId::Wrong { &dead } else { &instance };
        flags.extend((provider_id != ProviderId::None).then(|| format!("--provider-id=aws:///us-east-1a/{named}")));
        let machine = Machine::boot(self.folder.root(), number, flags);
        self.await_ready(node, &machine);
        (machine, instance)
    }

    pub fn await_ready(&self, node: &str, machine: &Machine) {
        let is_ready = || {
            let status = self.admin().node(node)?["status"].take();
            let is_ready =
                status["conditions"].as_array()?.iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
            (is_ready && status["nodeInfo"]["machineID"] == machine.id).then_some(())
        };
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| wait_for("a Ready Node", 120, is_ready)));
        assert!(waited.is_ok(), "the end of the console of {node}:\n{}", machine.console());
    }

    pub fn cordon_spares(&self, is_cordoned: bool) {
        SPARES.iter().for_each(|node| self.admin().patch_node(node, json!({"spec": {"unschedulable": is_cordoned}})));
    }
}
