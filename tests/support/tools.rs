//! Finding the pinned programs, and installing them on first use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

pub fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// `set` names a file in pins/. A tool that cannot be had is a failure, never a skip.
pub fn tool(set: &'static str, name: &str) -> PathBuf {
    if set == "kubernetes"
        && let Some(assets) = std::env::var_os("KUBEBUILDER_ASSETS").filter(|assets| !assets.is_empty())
    {
        let path = Path::new(&assets).join(name);
        if path.exists() {
            return path;
        }
        // envtest bundles have neither the controller manager nor the scheduler.
        assert!(
            !matches!(name, "etcd" | "kube-apiserver"),
            "KUBEBUILDER_ASSETS is set, but {} is missing",
            path.display()
        );
    }
    static FOLDERS: Mutex<BTreeMap<&str, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut folders = FOLDERS.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    folders.entry(set).or_insert_with(|| install(set)).join(name)
}

fn install(set: &str) -> PathBuf {
    let output = Command::new("python3")
        .arg(project_path("tests/support/tools.py"))
        .arg(set)
        .stderr(Stdio::inherit())
        .output()
        .expect("python3 must be on PATH to install the test tools");
    assert!(output.status.success(), "could not install the {set} tools; see the message above");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Runs `cargo build` from inside `cargo run` or `cargo bench`, and returns the binary's path.
pub fn build_binary(arguments: &[&str]) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(project_path("")).args([
        "build",
        "--locked",
        "--bin",
        "ec2-node-reaper",
        "--message-format=json-render-diagnostics",
    ]);
    // Build scripts watch these, and would rebuild every time.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let messages = super::output_of(cargo.args(arguments).stderr(Stdio::inherit()));
    let mut artifacts = messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let binary = artifacts.find(|artifact| artifact["target"]["kind"][0] == "bin").expect("cargo built no binary");
    binary["executable"].as_str().unwrap().into()
}
