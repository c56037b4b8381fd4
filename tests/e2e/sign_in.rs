//! Credentials and certificate authorities, as kubectl and the AWS CLI take them.

use serde_json::json;

use crate::support::*;
use crate::world::*;

#[test]
fn an_exec_plugin_runs_once_for_a_command_and_again_only_when_its_token_is_refused() {
    let world = World::new();
    world.add(&[NodeSpec::dead("dead", &MOTO.launch_terminated())]);
    let credential = |token: &str| json!({"status": {"token": token, "expirationTimestamp": ago(-30)}}).to_string();
    let (good, stale) =
        (world.scratch.write("good", credential(&world.admin.token)), world.scratch.write("stale", credential("old")));
    let runs = world.scratch.path("runs");
    let sign_ins = |arguments: &str, first: &str| {
        std::fs::write(&runs, "").unwrap();
        let script = format!(
            r#"if [ -s "$0" ]; then /bin/cat {good}; else /bin/cat {first}; fi; echo "$KUBERNETES_EXEC_INFO" >> "$0""#
        );
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script, runs]});
        let kubeconfig = world.scratch.write("plugin", world.kubeconfig_as(&world.admin.url, &format!("exec: {exec}")));
        Ran::of(world.command(arguments).env("KUBECONFIG", kubeconfig), "y\n").exits(0);
        std::fs::read_to_string(&runs).unwrap().matches("ExecCredential").count()
    };
    for arguments in ["plan", "explain dead", "cleanup", "release dead", "sweep"] {
        assert_eq!(sign_ins(arguments, &good), 1, "{arguments}");
    }
    assert_eq!(sign_ins("plan", &stale), 2);
}

/// The API server stands in for a proxy with an authority of its own: any answer from it shows that TLS passed.
#[test]
fn aws_ca_bundle_is_trusted_and_its_lack_is_named() {
    let mut world = World::new();
    world.add(&[NodeSpec::dead("dead", &instance_id(1))]);
    world.set("AWS_ENDPOINT_URL_EC2", &world.admin.url.clone());
    let untrusted = world.cli("plan").exits(1).stderr;
    assert!(untrusted.contains("set AWS_CA_BUNDLE") && !untrusted.contains("NAT"), "{untrusted}");

    let bundle = world.scratch.write("bundle.pem", format!("\u{feff}{}", world.ca_pem.replace('\n', "\r\n")));
    let profile = format!(
        "[profile ops]\ncli_auto_prompt = on\naws_access_key_id = a\naws_secret_access_key = b\nca_bundle = {bundle}\n"
    );
    let mut by_profile = world.command("plan --profile ops");
    by_profile.env("AWS_CONFIG_FILE", world.scratch.write("aws-config", profile)).env("PATH", tool("aws-cli", ""));
    assert_contains(&Ran::of(&mut by_profile, "").exits(1).stderr, "EC2 in us-east-1 answered 40");
    assert_contains(&world.with("AWS_CA_BUNDLE", &bundle).cli("plan").exits(1).stderr, "EC2 in us-east-1 answered 40");
    assert_contains(&World::new().with("AWS_CA_BUNDLE", "missing").cli("plan").exits(2).stderr, "could not be read");
}
