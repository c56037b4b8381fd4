//! The peer: the AWS node lifecycle controller of Kubernetes 1.25, the last one that conda-forge has.

use std::process::Command;
use std::time::Instant;

use crate::bench::{Bench, usage};
use crate::support::*;

pub struct PeerRun {
    /// From its first EC2 call, so that its start-up and its list do not count.
    pub seconds: f64,
    pub ec2_calls: usize,
    pub mebibytes: f64,
}

pub fn run(bench: &Bench, survivors: usize, flags: &[&str]) -> PeerRun {
    let (scratch, ec2_url) = (&bench.plane.scratch, bench.ec2.server.url());
    let cloud_config = format!(
        "[Global]\nZone=us-east-1a\nVPC=vpc-0a1b2c3d\nSubnetID=subnet-0a1b2c3d\nKubernetesClusterID=bench\n\
         [ServiceOverride \"1\"]\nService=ec2\nRegion=us-east-1\nSigningRegion=us-east-1\nURL={ec2_url}\n"
    );
    let mut command = Command::new(tool("peer", "kube-controller-manager"));
    command.env_clear().envs(aws_variables(&ec2_url)).args(flags);
    command.args([
        "--cloud-provider=aws",
        "--controllers=cloud-node-lifecycle",
        "--leader-elect=false",
        "--secure-port=0",
    ]);
    command.args([
        "--cloud-config",
        &scratch.write("cloud.conf", cloud_config),
        "--kubeconfig",
        &bench.plane.admin_kubeconfig,
    ]);
    let mut peer = Daemon::start(&mut command, scratch.path("peer.log"));
    let first_calls = wait_for("the peer to start", 120, || {
        peer.assert_running();
        Some(bench.ec2.take_calls().len()).filter(|calls| *calls > 0)
    });
    let started = Instant::now();
    wait_for("the peer to finish", 600, || (bench.plane.node_count() == survivors).then_some(()));
    PeerRun {
        seconds: started.elapsed().as_secs_f64(),
        ec2_calls: first_calls + bench.ec2.take_calls().len(),
        mebibytes: usage(peer.pid()).0,
    }
}
