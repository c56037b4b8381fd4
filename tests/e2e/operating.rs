//! From the page to the fix: the function's settings, questions, `explain`, and advice.

use serde_json::{Value, json};

use crate::support::*;
use crate::world::*;

#[test]
fn function_takes_the_deployed_settings_and_its_secret_only_when_asked() {
    let world = World::new().through_proxy();
    let secret = MOTO.create_secret("SecretString", &world.kubeconfig(&world.proxy.server.url(), &world.token));
    let variables = json!({"REAPER_GRACE": "1h", "REAPER_KUBECONFIG_SECRET": secret, "OTHER": "hunter2"});
    let name = MOTO.create_function(variables);
    world.add(&[NodeSpec::dead("dead", &MOTO.launch_terminated())]);
    let plan = |flags: &str| {
        let mut command = world.command(&format!("plan -o json {flags}"));
        let ran = Ran::of(command.env("REAPER_SELECTOR", "from=the-shell"), "").exits(0);
        assert!(!ran.stderr.contains("hunter2"));
        (ran.json()["nodes"][0]["reason"].clone(), !world.proxy.take_calls().is_empty())
    };

    assert_eq!(plan(&format!("--function {name}")), (json!("in-grace"), false));
    assert_eq!(plan(&format!("--function {name} --grace 1m")), (json!("terminated"), false));
    assert_eq!(plan(&format!("--function {name} --function-kubeconfig")), (json!("in-grace"), true));
    let arn = format!("arn:aws:lambda:us-east-1:123456789012:function:{name}");
    assert_eq!(plan(&format!("--function {arn} --region eu-west-1")), (json!("in-grace"), false));

    let mut sweep = world.command(&format!("sweep --yes --grace 1m --function {name}"));
    assert_contains(&Ran::of(sweep.env("REAPER_DRY_RUN", "true"), "").exits(0).stderr, "dry run");
    assert_eq!(world.admin.node_names(), ["dead"]);
}

#[test]
fn a_function_whose_settings_cannot_be_had_is_never_taken_for_the_defaults() {
    let world = World::new();
    let stranger = MOTO.create_function(json!({"TABLE": "orders"}));
    let broken = MOTO.create_function(json!({"REAPER_KUBECONFIG_SECRET": "s", "REAPER_GRACE": "soon"}));
    for (name, code, cause) in [
        ("missing", 1, "Check the name and the region"),
        (&stranger, 2, "is not an ec2-node-reaper"),
        (&broken, 2, "REAPER_GRACE is not valid"),
        ("../other", 2, "--function is not valid"),
    ] {
        assert_contains(&world.cli(&format!("plan --function {name}")).exits(code).stderr, cause);
    }
    let locked = json!({"FunctionArn": "a", "Environment": {"Error": {"ErrorCode": "AccessDeniedException"}}});
    let lambda = Server::start(move |_| Reply::new(200, &locked));
    let ran = world.with("AWS_ENDPOINT_URL_LAMBDA", &lambda.url()).cli("plan --function reaper");
    assert_contains(&ran.exits(1).stderr, "kms:Decrypt");
}

#[test]
fn every_question_names_the_cluster_the_region_and_the_account() {
    let world = World::new();
    let stock = |name| NodeSpec::dead(name, "").k3s("10.0.9.1");
    let adopted =
        NodeSpec::ready("adopted", "").provider_id("").annotation("ec2-node-reaper/system-uuid", "uuid-adopted");
    world.add(&[
        NodeSpec::dead("dead", &MOTO.launch_terminated()),
        stock("stock"),
        adopted.annotation("ec2-node-reaper/instance", &MOTO.launch()),
    ]);
    let cluster = format!("Cluster {} (context default), AWS region us-east-1", &world.admin.url["https://".len()..]);
    let by_hand = format!("adopt stock {}", instance_id(1));
    for command in ["sweep", "release dead", "cleanup", "adopt --set-provider-id", &by_hand] {
        assert_contains(&world.cli(command).exits(3).stderr, &format!("{cluster}, account 123456789012.\n"));
    }
    let without_sts = world.with("AWS_ENDPOINT_URL_STS", &format!("http://127.0.0.1:{}", free_port()));
    assert_contains(&without_sts.cli("sweep").exits(3).stderr, &format!("{cluster}.\n"));
}

#[test]
fn explain_takes_an_instance_id_and_keeps_an_earlier_nodes_events_apart() {
    let (world, old, new) = (World::new(), MOTO.launch_terminated(), MOTO.launch());
    world.add(&[NodeSpec::dead("worker", &old)]);
    world.function().sweep().ok();
    world.add(&[NodeSpec::ready("worker", &new)]);

    let by_name = world.cli("explain worker").exits(0).stdout;
    let (today, earlier) = by_name.split_once("An earlier Node of this name").expect(&by_name);
    assert!(!today.contains("NodeDeleted") && earlier.contains("NodeDeleted"), "{by_name}");
    assert_contains(&world.cli(&format!("explain {new}")).exits(0).stdout, &format!("{new} in us-east-1, from its"));
    let gone = world.cli(&format!("explain {old}")).exits(0).stdout;
    assert!(gone.contains("worker") && gone.contains("NodeDeleted") && !gone.contains(&new), "{gone}");
    assert_contains(&world.cli(&format!("explain {}", instance_id(9))).exits(2).stderr, "No Node names");
}

#[test]
fn a_preview_shows_what_follows_from_an_adoption() {
    let (vpc, subnet) = MOTO.create_network();
    let world = World::new().with("REAPER_ADOPT", "true").with("REAPER_VPC", &vpc);
    let instance = MOTO.launch_at(&subnet, "10.0.8.1");
    // Absence counts only once a Ready Node of the region is found in EC2.
    world.add(&[
        NodeSpec::ready("stock", "").k3s("10.0.8.1"),
        NodeSpec::dead("forgotten", &instance_id(1)).at("10.0.8.2"),
    ]);
    let outcome = |report: &Value| {
        let row = |node: &Value| format!("{} {} {}", node["name"], node["reason"], node["planned"]).replace('"', "");
        report["nodes"].as_array().unwrap().iter().map(row).collect::<Vec<_>>()
    };
    let expected = ["forgotten forgotten delete", "stock ready adopt"];

    assert_eq!(outcome(&world.cli("plan -o json").exits(0).json()), expected);
    assert_contains(&world.cli("plan").stdout, "1 Node would be adopted, and from then on");
    assert_contains(&world.cli("explain stock").stdout, &format!("{instance} in us-east-1, from its address"));
    let mut world = world.with("REAPER_DRY_RUN", "true");
    assert_eq!(outcome(world.function().sweep().ok()), expected);

    world.set("REAPER_DRY_RUN", "");
    assert_eq!(world.function().sweep().verdicts(), ["forgotten delete forgotten delete", "stock keep ready adopt"]);
}

#[test]
fn a_node_that_cannot_be_identified_gets_the_advice_that_fits_it() {
    let world = World::new().with("REAPER_ADOPT", "true").with("REAPER_VPC", "vpc-0a1b2c3d");
    world.add(&[NodeSpec::ready("ipv6", "").k3s("2001:db8::1"), NodeSpec::ready("typo", "").provider_id("aws")]);
    let plan = world.cli("plan").exits(0).stdout;
    for (name, advice) in [("ipv6", "no IPv4 InternalIP"), ("typo", "aws:///ZONE/INSTANCE")] {
        let text = world.cli(&format!("explain {name}")).exits(0).stdout;
        assert!(text.contains(advice) && !text.contains("--vpc") && !text.contains("Never"), "{text}");
        assert_contains(&plan, advice);
    }
    assert_contains(&world.cli(&format!("adopt typo {}", instance_id(1))).exits(2).stderr, "aws:///ZONE/INSTANCE");
}

#[test]
fn a_refusal_by_aws_gets_the_advice_that_fits_it() {
    let mut world = World::new().with_fake_ec2();
    world.add_terminated(1);
    world.ec2.hook(|_| Some(ec2_error(400, "RequestExpired")));
    assert_contains(world.function().sweep().failed_with("Ec2Denied"), "clock");

    world.use_secret("mistyped");
    for (code, message, advice) in [
        ("AccessDeniedException", "no", "does not exist"),
        ("InvalidSignatureException", "Signature expired: 20260101T000000Z is now earlier than", "clock"),
        ("ExpiredTokenException", "no", "have expired"),
    ] {
        let store = Server::start(move |_| Reply::new(400, json!({"__type": code, "message": message})));
        world.set("AWS_ENDPOINT_URL_SECRETS_MANAGER", &store.url());
        assert_contains(world.function().sweep().failed_with("SecretUnreadable"), advice);
    }
}
