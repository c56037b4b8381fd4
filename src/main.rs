//! Releases and deletes the Kubernetes Nodes of terminated EC2 instances.
//!
//! One binary: under the Lambda Runtime API with no arguments it is the function, and
//! otherwise the CLI. docs/architecture.md follows an event through the modules.

mod aws;
mod cli;
mod clients;
mod decide;
mod deployment;
mod dispatch;
mod etcd;
mod failure;
#[cfg(test)]
mod fixtures;
mod function;
mod kubernetes;
mod logging;
mod model;
mod net;
mod reaper;
mod report;
mod self_check;
mod settings;
mod shell;
#[cfg(test)]
mod simulation;
mod text;

use std::process::ExitCode;

const USER_AGENT: &str = concat!("ec2-node-reaper/", env!("CARGO_PKG_VERSION"));

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // Both HTTP clients panic without a provider. This fails only if there already is one.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but keeps the zip small and cross-builds easily"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let env = settings::Environment::of_process();
    let result = if std::env::args_os().len() == 1 && env.get("AWS_LAMBDA_RUNTIME_API").is_some() {
        function::serve(&env).await.map(|()| cli::Exit::Success)
    } else {
        dispatch::run(env).await
    };
    cli::finish(result)
}
