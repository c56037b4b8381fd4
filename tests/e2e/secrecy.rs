//! No key, token or kubeconfig line gets out, and text from a Node stays text.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::*;
use crate::world::*;

fn noisy_world() -> World {
    World::new().with("AWS_LAMBDA_LOG_LEVEL", "TRACE").with("RUST_LOG", "trace")
}

/// Runs a sweep and the doctor, in Lambda and from the CLI. Returns the sweep.
#[track_caller]
fn assert_nothing_leaks(world: &World) -> Invocation {
    let mut function = world.function();
    let (sweep, doctor) = (function.sweep(), function.invoke(json!({"action": "doctor"})));
    let from_cli =
        ["plan -vv", "doctor -vv"].map(|command| Ran::of(&mut cli(&world.scratch, &world.variables, command), ""));
    let everything = format!("{sweep:?} {doctor:?} {from_cli:?}");
    let (token, ca) = (&world.token, BASE64_STANDARD.encode(&world.ca_pem));
    for secret in [
        &token[..30],
        &token[token.len() - 30..],
        &ca[40..70],
        "hunter2",
        "dummy-secret-access-key",
        "dummy-session-token",
    ] {
        assert!(!everything.contains(secret), "{secret} leaked: {everything}");
    }
    sweep
}

#[test]
fn a_working_run_at_the_highest_log_level_shows_no_secret() {
    let mut world = noisy_world();
    world.use_secret(&MOTO.create_secret("SecretString", &world.kubeconfig(&world.admin.url, &world.token)));
    world.add(&[NodeSpec::dead("dead", &MOTO.launch_terminated())]);
    assert_contains(&assert_nothing_leaks(&world).log, "\"DEBUG\"");
}

#[test]
fn a_broken_kubeconfig_is_never_quoted() {
    let mut world = noisy_world();
    let good = world.kubeconfig(&world.admin.url, &world.token);
    let with_user = |user: &str| world.kubeconfig_as(&world.admin.url, user);
    let key = BASE64_STANDARD.encode("-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----\n");
    for broken in [
        good.replace("    token", "  \ttoken"),
        good.replace("token: ", "token: [\""),
        good.replace("  user:\n    token:", "  user:"),
        good.replace("current-context: default", "current-context: hunter2"),
        good.replace("https://", "https://admin:hunter2@"),
        good.replace("authority-data: ", "authority-data: hunter2!"),
        good.replace('\n', " "),
        world.token.clone(),
        with_user("token: \"hunter2\\nhunter2\""),
        with_user(&format!("client-certificate-data: {key}\n    client-key-data: {key}")),
        with_user(
            "exec: {apiVersion: client.authentication.k8s.io/v1, command: /bin/sh, args: [-c, 'echo hunter2; exit 1']}",
        ),
    ] {
        world.use_kubeconfig(&broken);
        assert_nothing_leaks(&world).failed_with("KubeconfigInvalid");
    }
}

#[test]
fn a_stored_kubeconfig_never_starts_a_program() {
    let mut world = World::new();
    let trace = world.scratch.path("ran");
    let exec = format!(
        "exec: {{apiVersion: client.authentication.k8s.io/v1, command: /bin/sh, args: [-c, ': > {}']}}",
        trace.display()
    );
    world.use_secret(&MOTO.create_secret("SecretString", &world.kubeconfig_as(&world.admin.url, &exec)));
    assert_contains(
        &Ran::of(&mut cli(&world.scratch, &world.variables, "plan"), "").exits(1).stderr,
        "exec plugin, which cannot run in Lambda",
    );
    assert!(!trace.exists());
}

#[test]
fn a_plugins_unusable_token_is_an_error_and_is_not_quoted() {
    let world = World::new();
    let token = "hunter2\nhunter2";
    let credential = world.scratch.write("credential", json!({"status": {"token": token}}).to_string());
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/cat", "args": [credential]});
    let provider = json!({"name": "oidc", "config": {"id-token": token}});
    for user in [format!("exec: {exec}"), format!("auth-provider: {provider}")] {
        let kubeconfig = world.scratch.write("user", world.kubeconfig_as(&world.admin.url, &user));
        let stderr = Ran::of(world.command("plan").env("KUBECONFIG", kubeconfig), "").exits(1).stderr;
        assert_contains(&stderr, "gave a token that cannot be used");
        assert!(!stderr.contains("hunter2") && !stderr.contains("panicked"), "{stderr}");
    }
}

#[test]
fn a_server_that_echoes_our_credentials_is_not_repeated() {
    let world = noisy_world().through_proxy().with_fake_ec2();
    world.add_terminated(1);
    world.ec2.hook(|call| {
        let message = format!("The canonical string should have been {:?}", call.request.headers);
        Some(Reply::new(403, format!("<Response><Errors><Error><Code>SignatureDoesNotMatch</Code><Message>{message}</Message></Error></Errors></Response>")))
    });
    assert_nothing_leaks(&world).failed_with("Ec2Denied");

    world.proxy.hook(|request, _| {
        Reply::new(403, json!({"kind": "Status", "message": format!("refused {}", request.header("authorization"))}))
    });
    assert_nothing_leaks(&world).failed_with("KubernetesForbidden");
    world.proxy.hook(|request, _| {
        Reply::new(200, json!({"items": request.header("authorization"), "status": request.header("authorization")}))
    });
    assert_nothing_leaks(&world).failed_with("KubernetesBadReply");
}

#[test]
fn text_from_a_node_stays_text_in_queries_logs_and_terminals() {
    let world = World::new().with_fake_ec2();
    let (id, escape) = (instance_id(1), "\x1b[2J\n{\"level\":\"forged\"}\u{9b}");
    world.ec2.set(&id, &format!("running{}", "\u{9b}2J"));
    world.add(&[
        NodeSpec::dead("wildcard", "i-*"),
        NodeSpec::dead("injection", &format!("{id}&Action=TerminateInstances")),
        NodeSpec::dead("steering", "")
            .provider_id(&format!("aws:///us-east-1.example.com#/{id}"))
            .label("topology.kubernetes.io/region", "example.com"),
        NodeSpec::dead("escapes", &id)
            .set("metadata.finalizers", json!([escape]))
            .set("metadata.deletionTimestamp", json!(ago(1))),
    ]);

    let run = world.function().sweep();

    let expected = [
        "escapes keep finalizing",
        "injection keep unmanaged",
        "steering keep instance-alive",
        "wildcard keep unmanaged",
    ];
    assert_eq!(run.verdicts(), expected);
    for call in world.ec2.take_calls() {
        assert_eq!((call.parameters["Action"].as_str(), &call.filtered), ("DescribeInstances", &vec![id.clone()]));
        assert_contains(call.request.header("authorization"), "/us-east-1/ec2/");
    }
    for shown in
        [run.log, world.cli("plan").stdout, world.cli("plan -o json").stdout, world.cli("explain escapes").stdout]
    {
        assert!(!shown.contains(['\x1b', '\u{9b}']) && !shown.contains("\n{\"level\":\"forged"), "{shown}");
    }
    assert_contains(&world.cli("explain ../secrets").exits(2).stderr, "is not a Node name");
}
