//! Where the kubeconfig comes from, the forms it takes, and our signature.

use std::process::Command;

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::support::*;
use crate::world::*;

/// A sweep can delete only with a working credential.
#[track_caller]
fn assert_reaps(world: &World, function: &mut Function) -> Invocation {
    world.add(&[NodeSpec::dead("dead", &MOTO.launch_terminated())]);
    let run = function.sweep();
    assert_eq!(run.ok()["deleted"], 1);
    run
}

#[test]
fn a_secret_works_as_a_string_as_binary_and_as_base64() {
    let mut world = World::new();
    let windows = format!("\u{feff}# reaper\n{}", world.reaper_kubeconfig())
        .replace("current-context: default\n", "")
        .replace('\n', "\r\n");
    let encoded = BASE64_STANDARD.encode(&windows);
    for (field, value) in [("SecretString", &windows), ("SecretBinary", &encoded), ("SecretString", &encoded)] {
        world.use_secret(&MOTO.create_secret(field, value));
        assert_reaps(&world, &mut world.function());
    }
}

#[test]
fn a_secure_parameter_works_and_a_missing_one_is_named() {
    let mut world = World::new().with("KUBECONFIG", "").with("REAPER_KUBECONFIG_PARAMETER", "/reaper/missing");
    assert_contains(
        world.function().sweep().failed_with("SecretUnreadable"),
        "asked for /reaper/missing, answered 400 ParameterNotFound",
    );

    MOTO.json(
        "ssm",
        "AmazonSSM.PutParameter",
        json!({"Name": "/reaper/kubeconfig", "Type": "SecureString", "Value": world.reaper_kubeconfig()}),
    );
    world.set("REAPER_KUBECONFIG_PARAMETER", "/reaper/kubeconfig");
    assert_reaps(&world, &mut world.function());
}

#[test]
fn client_certificates_work_as_k3s_and_kubeadm_write_them() {
    let mut world = World::new();
    for distribution in ["k3s", "kubeadm"] {
        let mut python = Command::new(tool("moto", "python"));
        python.arg(project_path("tests/support/client_certificate.py")).args([distribution, "ca.crt", "ca.key"]);
        let user = output_of(python.current_dir((*world).scratch.root()));
        world.use_kubeconfig(&world.kubeconfig_as(&world.admin.url, user.trim_end()));

        let run = assert_reaps(&world, &mut world.function());

        assert_eq!(run.metric("CredentialDaysLeft"), 10.0);
    }
}

#[test]
fn tls_server_name_covers_an_address_that_the_certificate_lacks() {
    let mut world = World::new();
    let by_name = world.kubeconfig(&world.admin.url.replace("127.0.0.1", "localhost"), &world.token);
    world.use_kubeconfig(&by_name);
    assert_contains(world.function().sweep().failed_with("KubernetesTls"), "tls-server-name");

    world.use_kubeconfig(&by_name.replace("    server:", "    tls-server-name: kubernetes\n    server:"));
    assert_reaps(&world, &mut world.function());
}

#[test]
fn a_proxy_is_used_for_any_server_but_one_on_loopback() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let proxy = Server::start(move |request| {
        log.lock().unwrap().push(request.path.clone());
        Reply::new(502, "")
    });
    let mut world = World::new().through_proxy().with("HTTP_PROXY", &proxy.url()).with("HTTPS_PROXY", &proxy.url());
    assert_reaps(&world, &mut world.function());
    assert_eq!(*asked.lock().unwrap(), [""; 0]);

    world.use_kubeconfig(&world.kubeconfig("https://api.invalid:6443", &world.token));
    world.function_with_timeout(10).sweep().failed_with("KubernetesUnreachable");
    assert_eq!(asked.lock().unwrap()[0], "api.invalid:6443");
}

#[test]
fn a_kubeconfig_with_an_authority_that_also_skips_verification_is_refused() {
    let mut world = World::new();
    world.use_kubeconfig(
        &world.reaper_kubeconfig().replace("    server:", "    insecure-skip-tls-verify: true\n    server:"),
    );
    assert_contains(world.function().sweep().failed_with("KubeconfigInvalid"), "Remove insecure-skip-tls-verify");
}

#[test]
fn a_warm_process_reads_a_mended_kubeconfig_after_a_403() {
    let mut world = World::apart();
    world.kubectl(&["create", "serviceaccount", "nobody"]);
    let powerless = world.kubeconfig(&world.admin.url, world.kubectl(&["create", "token", "nobody"]).trim());
    let secret = MOTO.create_secret("SecretString", &powerless);
    world.use_secret(&secret);
    let mut function = world.function();
    function.sweep().failed_with("KubernetesForbidden");
    MOTO.update_secret(&secret, &world.reaper_kubeconfig());
    assert_reaps(&world, &mut function);
}

#[test]
fn the_secret_is_read_once_and_again_after_a_401_or_a_tls_failure() {
    let mut world = World::new();
    let other_ca = rcgen::generate_simple_self_signed(["other".into()]).unwrap().cert.pem();
    let wrong_ca =
        world.reaper_kubeconfig().replace(&BASE64_STANDARD.encode(&world.ca_pem), &BASE64_STANDARD.encode(other_ca));
    for (broken, error_type) in
        [(world.kubeconfig(&world.admin.url, "revoked"), "KubernetesUnauthorized"), (wrong_ca, "KubernetesTls")]
    {
        let secret = MOTO.create_secret("SecretString", &broken);
        world.use_secret(&secret);
        let mut function = world.function();
        function.sweep().failed_with(error_type);

        MOTO.update_secret(&secret, &world.reaper_kubeconfig());
        assert_reaps(&world, &mut function);

        MOTO.update_secret(&secret, "a working client does not read this");
        assert_reaps(&world, &mut function);
    }
}

#[test]
fn moto_with_authentication_on_accepts_our_signature_and_refuses_a_wrong_key() {
    let (moto, mut world) = (Moto::start(), World::new());
    let allow = |actions: Value| {
        json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]})
            .to_string()
    };
    let trust = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}]}).to_string();
    let role = Moto::field(
        &moto.query("iam", &[("Action", "CreateRole"), ("RoleName", "reaper"), ("AssumeRolePolicyDocument", &trust)]),
        "Arn",
    );
    let policy = allow(json!(["ec2:DescribeInstances", "secretsmanager:GetSecretValue"]));
    moto.query(
        "iam",
        &[("Action", "PutRolePolicy"), ("RoleName", "reaper"), ("PolicyName", "p"), ("PolicyDocument", &policy)],
    );
    let session = moto.query("sts", &[("Action", "AssumeRole"), ("RoleArn", &role), ("RoleSessionName", "test")]);
    world.add(&[NodeSpec::dead("dead", &moto.launch_terminated())]);
    let secret = moto.create_secret("SecretString", &world.reaper_kubeconfig());
    moto.require_authentication();
    world.set("AWS_ENDPOINT_URL", &moto.url);
    world.set("AWS_ACCESS_KEY_ID", &Moto::field(&session, "AccessKeyId"));
    world.set("AWS_SESSION_TOKEN", &Moto::field(&session, "SessionToken"));

    world.function().sweep().failed_with("Ec2Denied");
    assert_eq!(world.admin.node_names(), ["dead"]);

    world.set("AWS_SECRET_ACCESS_KEY", &Moto::field(&session, "SecretAccessKey"));
    world.use_secret(&secret);
    assert_eq!(world.function().sweep().ok()["deleted"], 1);
}

/// The URL inside an EKS token, with its query in a fixed order.
fn presigned_url(token: &str) -> (String, Vec<String>) {
    let url =
        String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.").unwrap()).unwrap()).unwrap();
    let (base, query) = url.split_once('?').unwrap();
    let mut query: Vec<_> = query.split('&').map(String::from).collect();
    query.sort();
    (base.trim_end_matches('/').into(), query)
}

#[test]
fn the_eks_token_that_we_mint_is_the_one_the_aws_cli_mints() {
    let mut world = World::new().with("AWS_SESSION_TOKEN", "session/token+with=signs");
    let arguments = ["--region", "eu-west-1", "eks", "get-token", "--cluster-name", "prod"];
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "aws", "args": arguments});
    world.use_kubeconfig(&world.kubeconfig_as(&world.proxy.server.url(), &format!("exec: {exec}")));
    world.proxy.fail("GET", "/nodes?", Reply::new(200, json!({"items": [], "metadata": {}})));
    let mut function = world.function();
    let mut aws = Command::new(tool("aws-cli", "aws"));
    aws.env_clear().envs(&world.variables).env("HOME", world.scratch.root()).args(arguments);

    // A signature holds its second, so we mint all the while that the AWS CLI runs.
    let theirs = std::thread::spawn(move || output_of(&mut aws));
    wait_for("the AWS CLI", 120, || {
        function.invoke(include_str!("../../events/sweep.json"));
        theirs.is_finished().then_some(())
    });

    let theirs: Value = serde_json::from_str(&theirs.join().unwrap()).unwrap();
    let theirs = presigned_url(theirs["status"]["token"].as_str().unwrap());
    let ours: Vec<_> = world
        .proxy
        .take_calls()
        .iter()
        .map(|call| presigned_url(&call.header("authorization")["Bearer ".len()..]))
        .collect();
    assert!(ours.contains(&theirs), "{theirs:?} is not among {ours:#?}");
}
