//! `doctor --function`: the function from inside, and all that stands around it.

use std::path::Path;

use serde_json::json;

use crate::support::*;
use crate::world::*;

const PAGES: [&str; 4] = ["no-sweep", "overdue", "stranded", "newly-stranded"];

fn one_node() -> World {
    let world = World::new();
    world.add(&[NodeSpec::ready("live", &RULED_MOTO.launch())]);
    world
}

fn bare(world: &World, role_suffix: &str) -> Stack {
    Stack::bare(&RULED_MOTO, Path::new(&*BINARY), &world.reaper_kubeconfig(), &[], role_suffix)
}

fn monitored(world: &World) -> (Stack, String) {
    let stack = bare(world, "");
    let topic = stack.add_topic();
    stack.put_rules("ENABLED", "ENABLED");
    PAGES.iter().chain(&["mismatch"]).for_each(|alarm| stack.put_alarm(alarm, Some(&topic)));
    (stack, topic)
}

fn put_sweep(stack: &Stack, seconds_ago: i64, value: &str) {
    let datum = |field| format!("MetricData.member.1.{field}");
    RULED_MOTO.query(
        "monitoring",
        &[
            ("Action", "PutMetricData"),
            ("Namespace", "Ec2NodeReaper"),
            (&datum("MetricName"), "SuccessfulSweeps"),
            (&datum("Dimensions.member.1.Name"), "FunctionName"),
            (&datum("Dimensions.member.1.Value"), &stack.name),
            (&datum("Timestamp"), &ago(seconds_ago).to_string()),
            (&datum("Value"), value),
        ],
    );
}

/// Each check as a line, "NAME STATUS DETAIL".
#[track_caller]
fn doctor(world: &World, stack: &Stack, exit: i32) -> String {
    let mut command = world.command(&format!("doctor -o json --function {}", stack.name));
    let checkup = Ran::of(command.env("AWS_ENDPOINT_URL", stack.aws.server.url()), "").exits(exit).json();
    let line =
        |check: &serde_json::Value| ["name", "status", "detail"].map(|it| check[it].as_str().unwrap()).join(" ") + "\n";
    checkup["checks"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_whole_deployment_passes_and_each_part_that_goes_fails_it() {
    let world = one_node();
    let (stack, _) = monitored(&world);
    assert_contains(&doctor(&world, &stack, 0), "last sweep warn None has shown yet");
    put_sweep(&stack, 1200, "1");
    assert_contains(&doctor(&world, &stack, 1), "last sweep fail It was 2");
    put_sweep(&stack, 200, "0");
    assert_contains(&doctor(&world, &stack, 1), "last sweep fail It failed");
    put_sweep(&stack, 60, "1");

    let all = doctor(&world, &stack, 0);

    let version = concat!("function: version pass ec2-node-reaper ", env!("CARGO_PKG_VERSION"));
    for check in [version, "function: credential pass", "rules pass", "last sweep pass", "pages pass", "tickets pass"] {
        assert_contains(&all, check);
    }
    stack.put_rules("ENABLED", "DISABLED");
    assert_contains(&doctor(&world, &stack, 0), "rules warn Sweeps alone");
    stack.put_rules("DISABLED", "DISABLED");
    assert_contains(&doctor(&world, &stack, 1), "rules fail It is paused");
    stack.put_rules("ENABLED", "ENABLED");
    stack.put_alarm("mismatch", None);
    assert_contains(&doctor(&world, &stack, 0), "tickets warn");
    stack.put_alarm("overdue", None);
    assert_contains(&doctor(&world, &stack, 1), &format!("pages fail The alarm {}-overdue has no action", stack.name));
}

#[test]
fn a_junk_zip_with_no_rules_and_no_alarms_fails_on_each() {
    let world = one_node();
    let (junk, scripted) = (bare(&world, ""), bare(&world, "-us-east-1"));
    let crash = Reply::new(200, json!({"errorType": "Runtime.InvalidEntrypoint"}));
    junk.intercept(move |request, _| request.is("POST", "/invocations").then(|| crash.clone()));
    scripted.put_rules("ENABLED", "ENABLED");

    let all = doctor(&world, &junk, 1);

    assert_contains(&all, "function fail Its self-check did not run, since it failed with Runtime.InvalidEntrypoint");
    assert_contains(&all, "rules fail No enabled EventBridge rule");
    assert_contains(&all, "pages fail There is no alarm");
    assert_contains(&doctor(&world, &scripted, 0), "pages warn It was made by the cargo-lambda script");
}

#[test]
fn a_topic_that_cannot_carry_a_page_fails() {
    let world = one_node();
    let (stack, topic) = monitored(&world);
    let set = |name, value: &str| {
        let attribute = [("AttributeName", name), ("AttributeValue", value)];
        RULED_MOTO.query("sns", &[&[("Action", "SetTopicAttributes"), ("TopicArn", &topic)], &attribute[..]].concat());
    };
    let policy = |service, action| {
        let statement =
            json!({"Effect": "Allow", "Principal": {"Service": service}, "Action": action, "Resource": "*"});
        json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
    };
    let key = |policy| {
        let made = RULED_MOTO.json("kms", "TrentService.CreateKey", json!({"Policy": policy}));
        serde_json::from_str::<serde_json::Value>(&made).unwrap()["KeyMetadata"]["KeyId"].as_str().unwrap().to_owned()
    };
    let fails_as =
        |words| assert_contains(&doctor(&world, &stack, 1), &format!("pages fail The topic {topic} {words}"));

    set("KmsMasterKeyId", "alias/aws/sns");
    fails_as("is encrypted with AWS's own key");
    set("KmsMasterKeyId", &key(policy("cloudwatch.amazonaws.com", "kms:Decrypt")));
    fails_as("has a key with a policy that shuts CloudWatch out");
    set("KmsMasterKeyId", &key(policy("cloudwatch.amazonaws.com", "kms:*")));
    assert_contains(&doctor(&world, &stack, 0), "pages pass");
    // moto confirms every subscription at once.
    let pending = "<R><ListSubscriptionsByTopicResult><Subscriptions><member><SubscriptionArn>PendingConfirmation\
        </SubscriptionArn></member></Subscriptions></ListSubscriptionsByTopicResult></R>";
    stack.intercept(move |request, _| {
        (request.form("Action") == "ListSubscriptionsByTopic").then(|| Reply::new(200, pending))
    });
    fails_as("has no confirmed subscription");
    set("Policy", &policy("events.amazonaws.com", "sns:Publish"));
    fails_as("has a policy that shuts CloudWatch out");
    RULED_MOTO.query("sns", &[("Action", "DeleteTopic"), ("TopicArn", &topic)]);
    fails_as("does not exist");
}

#[test]
fn a_right_that_the_operator_lacks_is_skipped_and_named() {
    let world = one_node();
    let (stack, _) = monitored(&world);
    for (call, check, right) in [
        ("/invocations", "function", "lambda:InvokeFunction"),
        ("ListRuleNamesByTarget", "rules", "events:ListRuleNamesByTarget"),
        ("GetMetricStatistics", "last sweep", "cloudwatch:GetMetricStatistics"),
        ("DescribeAlarms", "pages", "cloudwatch:DescribeAlarms"),
        ("GetTopicAttributes", "pages", "sns:GetTopicAttributes"),
        ("ListSubscriptionsByTopic", "pages", "sns:ListSubscriptionsByTopic"),
    ] {
        stack.intercept(move |request, _| {
            let texts = [request.path.clone(), request.form("Action"), request.header("x-amz-target").into()];
            texts.iter().any(|text| text.ends_with(call)).then(|| query_error(403, "AccessDenied", "No"))
        });
        let all = doctor(&world, &stack, 0);
        assert_contains(all.lines().find(|line| line.starts_with(&format!("{check} skipped"))).expect(&all), right);
    }
}

#[test]
fn an_operator_with_few_rights_does_not_fail_a_healthy_function() {
    let world = one_node();
    let topic = "arn:aws:sns:us-east-1:123456789012:changes";
    let stack = Stack::deploy(&RULED_MOTO, Path::new(&*BINARY), &world.reaper_kubeconfig(), &[]);
    let pager = stack.add_topic();
    PAGES.iter().for_each(|alarm| stack.put_alarm(alarm, Some(&pager)));
    stack.intercept(|request, _| match request.form("Action").as_str() {
        "Publish" => Some(query_error(403, "AuthorizationError", "No")),
        "DescribeInstances" => Some(ec2_error(403, "UnauthorizedOperation")),
        _ => None,
    });
    world.kubectl(&["create", "serviceaccount", "onlooker"]);
    let token = world.kubectl(&["create", "token", "onlooker"]);
    let kubeconfig = world.scratch.write("onlooker", world.kubeconfig(&world.admin.url, token.trim()));
    let checks = |flags: &str, exit| {
        let mut command = world.command(&format!("doctor --notify-topic {topic} {flags}"));
        command.env("AWS_ENDPOINT_URL", stack.aws.server.url()).env("KUBECONFIG", &kubeconfig);
        Vec::from_iter(Ran::of(&mut command, "").exits(exit).stdout.split_whitespace()).join(" ")
    };

    let (deployed, alone) = (checks(&format!("--function {}", stack.name), 0), checks("", 1));

    for check in ["rbac: delete nodes", "ec2", "notify"] {
        assert_contains(&deployed, &format!("{check} skipped"));
        assert_contains(&alone, &format!("{check} fail"));
    }
}

#[test]
fn what_only_looks_like_a_rule_a_grant_or_a_subscription_does_not_pass() {
    let world = one_node();
    let (stack, topic) = monitored(&world);
    let put_pattern = |pattern: serde_json::Value| {
        let rule =
            json!({"Name": format!("{}-event", stack.name), "State": "ENABLED", "EventPattern": pattern.to_string()});
        RULED_MOTO.json("events", "AWSEvents.PutRule", rule);
    };
    put_pattern(json!({"source": ["aws.ec2"], "detail-type": ["EC2 Spot Instance Interruption Warning"]}));
    assert_contains(&doctor(&world, &stack, 0), "rules warn Sweeps alone");
    put_pattern(json!({"source": [{"prefix": "aws."}]}));
    assert_contains(&doctor(&world, &stack, 0), "rules skipped");

    let listed = RULED_MOTO.query("sns", &[("Action", "ListSubscriptionsByTopic"), ("TopicArn", &topic)]);
    let filter = [("AttributeName", "FilterPolicy"), ("AttributeValue", r#"{"team": ["storage"]}"#)];
    let subscription = Moto::field(&listed, "SubscriptionArn");
    RULED_MOTO.query(
        "sns",
        &[&[("Action", "SetSubscriptionAttributes"), ("SubscriptionArn", &subscription)], &filter[..]].concat(),
    );
    assert_contains(&doctor(&world, &stack, 1), "filters ask for attributes");

    let grant =
        json!({"Effect": "Allow", "Principal": "*", "Action": "sns:Publish", "Resource": format!("{topic}-other")});
    let policy = json!({"Version": "2012-10-17", "Statement": [grant]}).to_string();
    let attribute = [("AttributeName", "Policy"), ("AttributeValue", &policy)];
    RULED_MOTO.query("sns", &[&[("Action", "SetTopicAttributes"), ("TopicArn", &topic)], &attribute[..]].concat());
    assert_contains(&doctor(&world, &stack, 1), "has a policy that shuts CloudWatch out");
}
