//! The commands' output and manners.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use crate::support::*;
use crate::world::*;

/// Ages are hours, so that the seconds which a test takes do not show.
fn troubled_world() -> World {
    let world = World::new().with_fake_ec2();
    let (hour, id) =
        (3600, |number: usize| format!("i-0{:016x}", 0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(number as u64)));
    for (number, state) in [(1, "running"), (2, "terminated"), (3, "terminated"), (4, "running"), (5, "stopped")] {
        world.ec2.set(&id(number), state);
    }
    world.ec2.describe(&id(5), "<stateReason><code>Client.UserInitiatedShutdown</code></stateReason>");
    world.add(&[
        NodeSpec::ready("ip-10-0-1-10", &id(1)).label("node-role.kubernetes.io/control-plane", ""),
        NodeSpec::dead("ip-10-0-1-17", &id(2)).not_ready_for(2 * hour),
        NodeSpec::dead("ip-10-0-2-23", &id(3)).not_ready_for(hour).volume("ebs.csi.aws.com"),
        NodeSpec::dead("ip-10-0-2-40", &id(4)).not_ready_for(hour),
        NodeSpec::dead("ip-10-0-3-8", &id(5)).not_ready_for(5 * hour),
        NodeSpec::dead("ip-10-0-3-91", &id(6)).not_ready_for(20 * hour),
    ]);
    world
}

fn snapshot(name: &str, ran: Ran) {
    let filters = vec![
        (r"UID: +\w+", "UID:        [uid]"),
        (r"uid \w{32}", "uid [uid]"),
        (r"Cluster 127.0.0.1:\d+", "Cluster 127.0.0.1:[port]"),
        (r"cluster at 127.0.0.1:\d+", "cluster at 127.0.0.1:[port]"),
        (r"renewed \w+ ago", "renewed [age] ago"),
        (r"(?m)^\d+s +", "[age] "),
        (r"in (1m\d+s|2m)", "in [2m]"),
    ];
    let text = format!("exit {}\n--- stdout\n{}--- stderr\n{}", ran.code, ran.stdout, ran.stderr);
    insta::with_settings!({filters => filters}, { insta::assert_snapshot!(name, text) });
}

fn without_cluster(arguments: &str) -> Ran {
    let home = Scratch::new();
    Ran::of(&mut cli(&home, &aws_variables(&format!("http://127.0.0.1:{}", free_port())), arguments), "")
}

#[test]
fn plan_writes_nothing_and_the_readme_shows_its_real_output() {
    let world = troubled_world();
    let before = world.admin.list("/api/v1/nodes");

    let plan = world.cli("plan");

    assert_contains(include_str!("../../README.md"), &format!("$ ec2-node-reaper plan\n{}", plan.stdout));
    snapshot("plan", plan);
    world.add(&[
        NodeSpec::ready("agent-1", "").k3s("10.0.0.1"),
        NodeSpec::dead("agent-2", "").k3s("10.0.0.2").not_ready_for(3600),
    ]);
    snapshot("plan_with_a_backlog", world.cli("plan --all --forgotten-limit 0"));
    assert_eq!(world.admin.list("/api/v1/nodes")[2..], before);
}

#[test]
fn plan_as_json_is_the_report_of_a_dry_run_in_lambda() {
    let world = troubled_world().with("REAPER_DRY_RUN", "true");
    let reports = [world.cli("plan -o json --region us-east-1").exits(0).json(), world.function().sweep().ok().clone()]
        .map(|mut report| {
            (report["started"], report["seconds"]) = (json!("[time]"), json!(0));
            (report["cluster"], report["version"]) = (json!("[server]"), json!("[version]"));
            for node in report["nodes"].as_array_mut().unwrap() {
                for field in ["uid", "not_ready_seconds", "due"] {
                    node.get_mut(field).into_iter().for_each(|value| *value = json!(format!("[{field}]")));
                }
            }
            format!("{report:#}").replace(" --function reaper", "")
        });
    assert_eq!(reports[0], reports[1]);
    insta::assert_snapshot!("report", reports[0]);
}

#[test]
fn explain_gives_facts_rule_and_outlook_and_after_a_delete_our_events() {
    let world = troubled_world();
    snapshot("explain_stopped", world.cli("explain ip-10-0-3-8"));
    world.function().sweep().ok();
    snapshot("explain_releasing", world.cli("explain node/ip-10-0-2-23"));
    snapshot("explain_deleted", world.cli("explain ip-10-0-1-17"));
    snapshot("explain_unknown", world.cli("explain ip-10-9-9-9"));
}

#[test]
fn sweep_asks_first() {
    let world = troubled_world();
    snapshot("sweep_unanswered", world.cli("sweep"));
    Ran::of(&mut world.command("sweep"), "no\n").exits(3);
    world.cli("sweep --yes --dry-run").exits(0);
    assert_eq!(world.admin.node_names().len(), 6);

    let report = world.cli("sweep --yes --output json").exits(0).json();
    assert_eq!((&report["deleted"], &report["released"]), (&json!(2), &json!(1)));
}

#[test]
fn sweep_applies_no_more_than_it_showed_and_nothing_that_has_stopped_being_true() {
    let world = World::new().with_fake_ec2();
    world.add_terminated(3);
    let mut sweep =
        world.command("sweep").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdout = BufReader::new(sweep.stdout.take().unwrap()).lines().map(Result::unwrap);
    stdout.find(|line| line.starts_with("3 Nodes")).unwrap();

    world.add(&[NodeSpec::dead("dead-1", &instance_id(1)), NodeSpec::dead("not-shown", &instance_id(1))]);
    world.admin.renew_lease("dead-2", ago(0));
    sweep.stdin.take().unwrap().write_all(b"y\n").unwrap();

    let stdout = stdout.map(|line| line + "\n").collect();
    let output = sweep.wait_with_output().unwrap();
    snapshot(
        "sweep_applied",
        Ran { code: output.status.code().unwrap(), stdout, stderr: String::from_utf8(output.stderr).unwrap() },
    );
    assert_eq!(world.admin.node_names(), ["dead-1", "dead-2", "not-shown"], "dead-1 is now another Node of that name");
}

#[test]
fn invoke_takes_each_sample_and_standard_input() {
    let world = World::new().with_fake_ec2();
    world.ec2.set("i-0a1b2c3d4e5f60718", "terminated");
    world.add(&[NodeSpec::dead("dead", "i-0a1b2c3d4e5f60718")]);
    for sample in std::fs::read_dir(project_path("events")).unwrap() {
        world.cli(&format!("invoke --dry-run events/{}", sample.unwrap().file_name().display())).exits(0).json();
    }
    assert_eq!(world.admin.node_names(), ["dead"]);

    let ran = Ran::of(
        &mut world.command("invoke - -v"),
        &format!("\u{feff}{}", include_str!("../../events/terminated.json")),
    )
    .exits(0);

    assert_eq!(ran.json()["deleted"], 1);
    assert_contains(&ran.stderr, "Deleted: instance i-0a1b2c3d4e5f60718 is terminated");
}

#[test]
fn cleanup_takes_off_what_is_ours_and_nothing_else() {
    let world = World::new().with("AWS_ACCESS_KEY_ID", "").with("AWS_SECRET_ACCESS_KEY", "");
    let theirs = json!([{"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"}]);
    let annotated = ["mismatch", "instance", "system-uuid", "skip"]
        .iter()
        .fold(NodeSpec::ready("annotated", ""), |node, key| node.annotation(&format!("ec2-node-reaper/{key}"), "true"));
    world.add(&[
        annotated.set("spec.taints", theirs.clone()),
        NodeSpec::dead("released", "").released(),
        NodeSpec::ready("plain", ""),
    ]);

    assert_contains(&world.cli("cleanup --yes --selector another-stack").exits(0).stdout, "No Node has");
    world.cli("cleanup").exits(3);
    snapshot("cleanup", world.cli("cleanup --yes"));

    let node = world.admin.node("annotated").unwrap();
    assert_eq!(
        (&node["metadata"]["annotations"], &node["spec"]["taints"]),
        (&json!({"ec2-node-reaper/skip": "true"}), &theirs)
    );
    assert_eq!(world.admin.out_of_service_taint("released"), None);
    assert_eq!(world.cli("cleanup").exits(0).stdout, "No Node has our taint or annotations.\n");
}

#[test]
fn kubeconfigs_are_found_merged_and_chosen_as_kubectl_does() {
    let world = World::new();
    let ca = format!(
        "certificate-authority-data: {}",
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &world.ca_pem)
    );
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": world.token}});
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", format!("echo '{credential}'")]});
    let working = world
        .kubeconfig_as(&world.admin.url, &format!("exec: {exec}"))
        .replace(&ca, "certificate-authority: ../ca.crt");
    std::fs::create_dir(world.scratch.path(".kube")).unwrap();
    world.scratch.write("ca.crt", &world.ca_pem);
    let home = world.scratch.write(".kube/config", working);
    let other = world.scratch.write("other", world.kubeconfig(&world.admin.url, "revoked").replace("default", "other"));
    let plan = |kubeconfig: &str, flags: &str| {
        Ran::of(world.command(&format!("plan {flags}")).env("KUBECONFIG", kubeconfig), "")
    };
    let both = format!("{other}:{}:{home}", world.scratch.path("missing").display());

    plan("", "").exits(0);
    assert_contains(&plan(&both, "").exits(1).stderr, "401");
    plan(&both, "--context default").exits(0);
    plan(&other, &format!("--kubeconfig {home}")).exits(0);
    assert_contains(&plan(&home, "--context defualt").exits(1).stderr, "no context named \"defualt\"");
    assert_contains(&plan(&home, "--kubeconfig nowhere").exits(1).stderr, "nowhere could not be read");
}

#[test]
fn a_profile_gives_the_keys_and_the_region_through_the_real_aws_cli() {
    let world = World::new().with_fake_ec2().with("AWS_REGION", "");
    world.add(&[NodeSpec::dead("zoneless", "").provider_id(&instance_id(1))]);
    let config =
        "[profile ops]\nregion = eu-west-3\naws_access_key_id = AKIAFROMPROFILE\naws_secret_access_key = dummy\n";
    let config = world.scratch.write("aws-config", config);
    let plan = |flags: &str| {
        let mut command = world.command(&format!("plan {flags}"));
        Ran::of(command.env("AWS_CONFIG_FILE", &config).env("PATH", tool("aws-cli", "")), "")
    };
    for (flags, region) in [("--profile ops", "eu-west-3"), ("--profile ops --region sa-east-1", "sa-east-1")] {
        plan(flags).exits(0);
        let request = world.ec2.take_calls().remove(0).request;
        assert!(
            request.header("authorization").contains("=AKIAFROMPROFILE/")
                && request.header("authorization").contains(region)
        );
        assert_eq!(request.header("x-amz-security-token"), "", "the environment's token belongs to other keys");
    }
    assert_contains(
        &plan("--profile opps").exits(1).stderr,
        "no credentials for profile opps (\"could not be found\")",
    );
    assert_contains(&world.cli("plan --profile ops").exits(1).stderr, "is not installed");
}

#[test]
fn colour_needs_a_terminal_and_no_no_color() {
    let world = troubled_world();
    let on_a_terminal = |no_color: &str| {
        let plan = world.command("plan");
        let mut pty = std::process::Command::new(tool("moto", "python"));
        pty.env_clear()
            .envs(plan.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color);
        Ran::of(pty.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", &BINARY, "plan"]), "").stdout
    };
    assert_contains(&on_a_terminal(""), "\x1b[31mdelete\x1b[0m");
    let Ran { stdout, stderr, .. } = world.cli("plan");
    assert_eq!(on_a_terminal("1").replace('\r', ""), stderr + &stdout);
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let world = troubled_world();
    for arguments in ["plan", "plan -o json -vv", "completions bash", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = world.command(arguments).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(0), "{arguments}");
    }
}

#[test]
fn help_version_completions_and_usage_errors() {
    snapshot("help", without_cluster("--help"));
    assert_eq!(
        without_cluster("--version").exits(0).stdout,
        format!("ec2-node-reaper {}\n", env!("CARGO_PKG_VERSION"))
    );
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&without_cluster(&format!("completions {shell}")).exits(0).stdout, "forgotten-limit");
    }
    for (arguments, message) in [
        ("", "Usage"),
        ("plan --grace soon", "--grace is not valid. Set it to a duration"),
        ("plan --region us-east1", "--region is not valid"),
        ("invoke Cargo.toml", "is not JSON (line 1"),
        ("invoke nowhere.json", "nowhere.json could not be read"),
        ("adopt", "Pass --vpc"),
        ("kubeconfig --duration 1s", "--duration is not valid"),
    ] {
        assert_contains(&without_cluster(arguments).exits(2).stderr, message);
    }
}

#[test]
fn kubeconfig_in_a_dry_run_only_reads() {
    let world = World::new();
    let admin = world.scratch.write("admin", world.kubeconfig(&world.admin.url, "no-token-that-could-write"));
    let arguments = format!("kubeconfig --dry-run --name prod --server https://10.0.0.1:6443 --kubeconfig {admin}");
    let ran = world.cli(&arguments).exits(0);
    assert_eq!(ran.stdout, "");
    assert_contains(&ran.stderr, "Dry run: a token for 365d would be issued");
}

#[test]
fn half_a_lambda_environment_is_an_error_and_no_panic() {
    let home = Scratch::new();
    let mut command = cli(&home, &Variables::new(), "");
    let ran = Ran::of(command.env("AWS_LAMBDA_RUNTIME_API", format!("127.0.0.1:{}", free_port())), "").exits(2);
    assert_contains(&ran.stderr, "AWS_LAMBDA_FUNCTION_MEMORY_SIZE is missing");
}
