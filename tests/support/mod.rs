//! Real servers on loopback, for the tests, the demo and the benchmarks.

#![allow(dead_code, unused_imports, reason = "each of the three uses a part")]

mod client;
mod control_plane;
mod etcd;
mod fake_ec2;
mod function;
mod http;
mod issuer;
mod kubelets;
mod moto;
mod nodes;
pub mod pki;
mod process;
mod proxy;
mod stack;
mod tools;
mod workload;

use std::time::{Duration, Instant};

pub use client::Client;
pub use control_plane::ControlPlane;
pub use etcd::EtcdCluster;
pub use fake_ec2::{Ec2Call, FakeEc2, ec2_error, ec2_page, interfaces, running_at, subnets};
pub use function::{Function, Invocation, Variables, aws_variables, queue_batch, terminated_event};
pub use http::{Reply, Request, Server};
pub use issuer::{Issuer, query_error, web_identity_token};
pub use kubelets::Kubelets;
pub use moto::Moto;
pub use nodes::{NodeSpec, ago, instance_id};
pub use process::{Daemon, Scratch, free_port, output_of};
pub use proxy::Proxy;
pub use stack::{Lambda, Stack};
pub use tools::{build_binary, project_path, tool};
pub use workload::{PODS, Workload, add_pod, local_volume};

/// Polls until `probe` gives a value. The limit only keeps a broken run from hanging.
#[track_caller]
pub fn wait_for<T>(what: &str, limit_seconds: u64, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed().as_secs() < limit_seconds, "gave up after {limit_seconds} s waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Runs `work` on every item, 16 at a time.
pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    let queue = std::sync::Mutex::new(items.iter());
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..items.len().min(16) {
            scope.spawn(|| std::iter::from_fn(next).for_each(&work));
        }
    });
}
