//! template.yaml, the samples and the docs, against what the binary really does.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::*;
use crate::world::*;

const TEMPLATE: &str = include_str!("../../template.yaml");

fn words(text: &str, wanted: impl Fn(&str) -> bool) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c));
    words.map(|word| word.trim_end_matches(':')).filter(|word| wanted(word)).collect()
}

#[test]
fn every_sample_event_works_through_the_runtime_api() {
    let world = World::new().with_fake_ec2();
    world.ec2.set("i-0a1b2c3d4e5f60718", "terminated");
    let mut outcomes = BTreeSet::new();
    for sample in std::fs::read_dir(project_path("events")).unwrap().map(|entry| entry.unwrap().path()) {
        world.add(&[NodeSpec::dead("dead", "i-0a1b2c3d4e5f60718")]);
        world.function().invoke(std::fs::read_to_string(&sample).unwrap()).ok();
        outcomes.insert(format!(
            "{} {}",
            sample.file_stem().unwrap().display(),
            if world.admin.node("dead").is_some() { "keeps" } else { "deletes" }
        ));
    }
    let expected = [
        "doctor keeps",
        "queue deletes",
        "running keeps",
        "scheduled deletes",
        "scheduler deletes",
        "stopped keeps",
        "sweep deletes",
        "terminated deletes",
    ];
    assert_eq!(Vec::from_iter(outcomes), expected);
}

#[test]
fn the_template_and_the_docs_have_exactly_the_settings_that_the_binary_knows() {
    let run = World::new().with("REAPER_", "x").function().sweep();
    let settings = |text| words(text, |word| word.starts_with("REAPER_") && word != "REAPER_");
    let known = settings(run.failed_with("InvalidSettings"));
    assert!(known.contains("REAPER_GRACE"));
    assert_eq!(settings(TEMPLATE), known);
    assert_eq!(settings(include_str!("../../docs/settings.md")), known);
}

#[test]
fn the_role_allows_exactly_the_calls_that_the_binary_makes() {
    let mut world = World::new().with("REAPER_ADOPT", "true").with("REAPER_VPC", "vpc-0a1b2c3d").with("KUBECONFIG", "");
    world.set("AWS_ENDPOINT_URL", &world.ec2.server.url());
    world.add(&[NodeSpec::ready("stock", "").k3s("10.0.0.1"), NodeSpec::dead("forgotten", &instance_id(1))]);
    let kubeconfig = world.reaper_kubeconfig();
    let stored = json!({"SecretString": kubeconfig, "Parameter": {"Value": kubeconfig}});
    let result = format!("<WebIdentityToken>{}</WebIdentityToken><Expiration>{}</Expiration>", world.token, ago(-900));
    let issued = format!("<Response><GetWebIdentityTokenResult>{result}</GetWebIdentityTokenResult></Response>");
    world.set("REAPER_NOTIFY_TOPIC", "arn:aws:sns:us-east-1:111122223333:changes");
    world.ec2.hook(move |call| match call.parameters.get("Action").map(String::as_str) {
        None => Some(Reply::new(200, &stored)),
        Some("Publish") => Some(ec2_error(400, "InvalidParameter")),
        Some("GetWebIdentityToken") => Some(Reply::new(200, &issued)),
        Some(_) => None,
    });
    for (name, value) in [("REAPER_API_SERVER", world.admin.url.clone()), ("REAPER_API_CA", world.ca_pem.clone())] {
        world.set(name, &value);
    }
    for (secret, parameter, audience) in [("name", "", ""), ("", "name", ""), ("", "", "prod")] {
        world.set("REAPER_API_AUDIENCE", audience);
        world.set("REAPER_KUBECONFIG_SECRET", secret);
        world.set("REAPER_KUBECONFIG_PARAMETER", parameter);
        let mut function = world.function();
        function.sweep().ok();
        function.invoke(json!({"action": "doctor"})).ok();
    }

    let action = |call: &Ec2Call| {
        let service = call.request.header("authorization").split('/').nth(3).unwrap();
        let target = call.request.header("x-amz-target").rsplit('.').next().unwrap();
        format!("{service}:{}", call.parameters.get("Action").map_or(target, String::as_str))
    };
    let called: BTreeSet<String> = world.ec2.take_calls().iter().map(action).collect();

    // Lambda itself, or the store, uses these on the function's behalf.
    let indirect = [
        "logs:",
        "kms:",
        "sqs:",
        "lambda:",
        "sts:AssumeRole",
        "aws:",
        "CreateNetworkInterface",
        "DeleteNetworkInterface",
        "PrivateIpAddresses",
        "tag:KEY",
    ];
    let conditions = ["ForAllValues:StringEquals", "sts:IdentityTokenAudience", "sts:DurationSeconds"];
    let is_action = |word: &str| {
        word.split_once(':').is_some_and(|(_, name)| name.starts_with(char::is_uppercase) && !name.contains(':'))
    };
    let allowed = words(TEMPLATE, |word| {
        is_action(word) && !conditions.contains(&word) && !indirect.iter().any(|part| word.contains(part))
    });
    assert_eq!(allowed, called.iter().map(String::as_str).collect());
}

#[test]
fn the_alarms_and_the_dashboard_use_the_metrics_that_the_binary_emits() {
    let world = World::new();
    world.add(&[NodeSpec::dead("released", &MOTO.launch_terminated()).not_ready_for(5)]);
    let lines = world.function().sweep().lines();
    let directives: Vec<_> = lines.iter().filter_map(|line| line["_aws"]["CloudWatchMetrics"].get(0)).collect();
    let names = directives
        .iter()
        .flat_map(|directive| directive["Metrics"].as_array().unwrap())
        .map(|metric| metric["Name"].as_str().unwrap());
    let (emitted, namespace): (BTreeSet<_>, _) = (names.collect(), directives[0]["Namespace"].as_str().unwrap());
    let after = |prefix: &str| {
        TEMPLATE.split(prefix).skip(1).map(|rest| rest.split(['"', '\n']).next().unwrap()).collect::<BTreeSet<_>>()
    };

    assert_eq!(after(&format!("[\"{namespace}\", \"")), emitted);
    assert_eq!(after("Namespace: "), [namespace].into());
    let alarmed = after("MetricName: ");
    assert!(alarmed.len() == 11 && alarmed.is_subset(&emitted), "{alarmed:?}");
    for metric in emitted {
        assert_contains(include_str!("../../docs/reports.md"), &format!("`{metric}`"));
    }
    for section in after("See docs/runbook.md#") {
        let runbook = include_str!("../../docs/runbook.md");
        let text = runbook.split("\n## ").find(|text| text.starts_with(&format!("{section}\n"))).expect(section);
        assert_contains(text, "filter ");
    }
}
