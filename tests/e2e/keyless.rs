//! Signing in with the function's role, and ending a stored token.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::*;
use crate::world::*;

const ROLE: &str = "arn:aws:iam::111122223333:role/reaper";

/// The manual's own configuration, with the issuer's authority added.
fn trusting_server(world: &World, issuer: &Issuer) -> (Daemon, String) {
    let manual = include_str!("../../docs/sign-in.md").split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let url = format!("{}\n      certificateAuthority: {}", issuer.client.url, json!(world.ca_pem));
    let filled = manual.replace("\"ISSUER_URL\"", &url).replace("AUDIENCE", "prod").replace("ROLE_ARN", ROLE);
    let file = world.scratch.write("authentication.yaml", filled);
    let (server, url) =
        world.api_server(free_port(), &format!("--authentication-config={file} --anonymous-auth=false"));
    let (token, _) = web_identity_token(&issuer.client, ROLE, "prod", 900);
    let role = Client::new(&url, &world.ca_pem, &token);
    wait_for("the issuer to be trusted", 60, || {
        (role.send("GET", "/api/v1/nodes", &Value::Null).0 == 200).then_some(())
    });
    (server, url)
}

fn keyless(world: &mut World, server: &str) {
    let (authority, sts) = (world.ca_pem.clone(), world.ec2.server.url());
    for (name, value) in [
        ("KUBECONFIG", ""),
        ("REAPER_API_SERVER", server),
        ("REAPER_API_CA", &authority),
        ("REAPER_API_AUDIENCE", "prod"),
        ("AWS_ENDPOINT_URL_STS", &sts),
    ] {
        world.set(name, value);
    }
}

fn asks_for_a_token(call: &Ec2Call) -> bool {
    call.request.body.contains("Action=GetWebIdentityToken")
}

#[test]
fn only_the_roles_own_fresh_token_is_trusted_and_it_is_confined() {
    let mut world = World::new().with_fake_ec2();
    let issuer = Issuer::start(&world);
    let (_server, url) = trusting_server(&world, &issuer);
    keyless(&mut world, &url);
    let issued = Arc::new(Mutex::new(Vec::new()));
    let issue = |role: &'static str, audience: &'static str, seconds| {
        let (issuer, issued) = (issuer.client.clone(), issued.clone());
        world.ec2.hook(move |call| {
            let (token, reply) =
                asks_for_a_token(call).then(|| web_identity_token(&issuer, role, audience, seconds))?;
            let asked = ["Audience.member.1", "DurationSeconds", "SigningAlgorithm"].map(|name| &call.parameters[name]);
            assert_eq!(asked, ["prod", "900", "RS256"]);
            issued.lock().unwrap().push(token);
            Some(reply)
        });
    };

    world.add_terminated(1);
    for (role, audience, seconds) in
        [("arn:aws:iam::111122223333:role/other", "prod", 900), (ROLE, "test", 900), (ROLE, "prod", -600)]
    {
        issue(role, audience, seconds);
        assert_contains(world.function().sweep().failed_with("KubernetesUnauthorized"), "does not trust the issuer");
    }

    issued.lock().unwrap().clear();
    issue(ROLE, "prod", 900);
    let mut function = world.function();
    let run = function.sweep();
    assert_eq!(run.verdicts(), ["dead-1 delete terminated delete"]);
    assert_eq!((run.metric("CredentialDaysLeft"), run.metric("SuccessfulSweeps")), (Value::Null, json!(1)));
    function.sweep().ok();
    let [token] = issued.lock().unwrap().clone().try_into().unwrap();
    assert!(!run.log.contains(&token));

    world.add(&[NodeSpec::ready("live", &world.place(2, "running", "10.0.0.2"))]);
    let role = Client::new(&url, &world.ca_pem, &token);
    assert_contains(
        &role.send("DELETE", "/api/v1/nodes/live", &Value::Null).1.to_string(),
        "may not delete a Ready Node",
    );
    assert_eq!(role.send("GET", "/api/v1/secrets", &Value::Null).0, 403);
    assert_eq!(function.invoke(json!({"action": "doctor"})).ok()["ok"], true);

    // A run that waits out a grace outlasts several of these.
    issued.lock().unwrap().clear();
    issue(ROLE, "prod", 3);
    world.add(&[NodeSpec::dead("late", &instance_id(1)).not_ready_for(114)]);
    let run = world.with("REAPER_MAX_WAIT", "30").function().sweep();
    assert_eq!(run.ok()["deleted"], 1);
    assert!(issued.lock().unwrap().len() > 1);
}

#[test]
fn each_refusal_of_sts_names_its_fix() {
    let mut world = World::new();
    let server = world.admin.url.clone();
    keyless(&mut world, &server);
    for (reply, fix) in [
        (
            query_error(403, "OutboundWebIdentityFederationDisabledException", "no"),
            "`aws iam enable-outbound-web-identity-federation`",
        ),
        (query_error(403, "AccessDenied", "no"), "sts:GetWebIdentityToken"),
        (Reply::new(200, "<html/>"), "without a token"),
    ] {
        world.ec2.hook(move |call| asks_for_a_token(call).then(|| reply.clone()));
        assert_contains(world.function().sweep().failed_with("RoleTokenUnavailable"), fix);
    }
    assert_contains(world.with("REAPER_API_CA", "").function().sweep().failed_with("InvalidSettings"), "REAPER_API_CA");
}

#[test]
fn a_keyless_functions_address_is_not_applied_to_the_operators_kubeconfig() {
    let world = World::new();
    let function = MOTO.create_function(json!({
        "REAPER_API_SERVER": world.proxy.server.url(),
        "REAPER_API_CA": world.ca_pem,
        "REAPER_API_AUDIENCE": "prod",
        "REAPER_GRACE": "7m",
    }));
    world.add(&[NodeSpec::dead("dead", &MOTO.launch_terminated()).not_ready_for(300)]);

    assert_contains(&world.cli(&format!("plan --function {function}")).exits(0).stdout, "in-grace");

    assert_eq!(world.proxy.take_calls().len(), 0);
    assert_contains(
        &world.cli(&format!("plan --function {function} --function-kubeconfig")).exits(2).stderr,
        "its own role",
    );
}

#[test]
fn a_rotation_ends_the_old_token_of_that_name_alone() {
    let world = World::apart();
    let issue = |name: &str| {
        let ran = world.cli(&format!("kubeconfig --server {} --name {name} --duration 24h", world.admin.url)).exits(0);
        assert!(!ran.stderr.contains("Warning"), "{}", ran.stderr);
        (ran.stdout.rsplit('"').nth(1).unwrap().to_owned(), ran)
    };
    let [(old, _), (neighbour, _), (new, ran)] = ["prod", "other", "prod"].map(issue);

    let advised = shlex::split(ran.stderr.split('`').nth(1).unwrap()).unwrap();
    world.kubectl(&Vec::from_iter(advised[1..].iter().map(String::as_str)));

    let status = |token: &str| world.admin.with_token(token).send("GET", "/api/v1/nodes", &Value::Null).0;
    wait_for("the old token to end", 30, || (status(&old) == 401).then_some(()));
    assert_eq!([status(&neighbour), status(&new)], [200, 200]);
    let mut world = world;
    world.use_kubeconfig(&ran.stdout);
    assert_eq!(world.function().sweep().metric("CredentialExpiring"), 0);
}

#[test]
fn kubeconfig_warns_of_a_name_that_the_certificate_lacks() {
    let world = World::new();
    let warnings =
        |flags: &str| world.cli(&format!("kubeconfig --server https://10.0.1.10:6443 {flags}")).exits(0).stderr;
    assert_contains(&warnings(""), "lacks the name 10.0.1.10");
    assert!(!warnings("--tls-server-name kubernetes").contains("Warning"));
}

#[test]
fn with_sts_down_a_run_asks_it_once_more_and_names_it() {
    let mut world = World::new().with_fake_ec2();
    let url = world.proxy.server.url();
    keyless(&mut world, &url);
    world.add_terminated(4);
    let token = Mutex::new(Some(world.token.clone()));
    world.ec2.hook(move |call| {
        asks_for_a_token(call).then(|| {
            let Some(token) = token.lock().unwrap().take() else { return query_error(503, "ServiceUnavailable", "") };
            let result = format!("<WebIdentityToken>{token}</WebIdentityToken><Expiration>{}</Expiration>", ago(-4));
            Reply::new(200, format!("<R><GetWebIdentityTokenResult>{result}</GetWebIdentityTokenResult></R>"))
        })
    });
    // The one token ends in the middle of the run.
    world.proxy.before_first("GET", "/nodes", || std::thread::sleep(std::time::Duration::from_secs(5)));

    world.function().sweep().failed_with("RoleTokenUnavailable");

    let asked = world.ec2.take_calls().iter().filter(|call| asks_for_a_token(call)).count();
    assert!((2..=4).contains(&asked), "{asked}");
}
