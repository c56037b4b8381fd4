"""The Terraform module plans, property for property, what the template resolves to."""

import json
import re
import shutil

import cloudformation
import pytest
from cloudformation import LATER, Stack
from harness import ROOT
from tofu import Tofu

TOPIC = "arn:aws:sns:us-east-1:123456789012:"
SCENARIOS = [
    {"kubeconfig_secret": "reaper/kubeconfig"},
    {"kubeconfig_parameter": "/reaper", "event_delivery": "off", "alarm_topic_arn": TOPIC + "a"},
    {"kubeconfig_parameter": "reaper", "event_delivery": "queue"},
    {
        "api_server": ["https://10.0.1.10:6443", "https://10.0.2.10:6443"],
        "find_servers": "tag:Role=server",
        "vpc": ["vpc-0a1b2c3d"],
        "permissions_boundary": "arn:aws:iam::123456789012:policy/boundary",
        "api_ca": "Q0E=",
        "api_tls_name": "kubernetes",
        "api_audience": "prod",
        "subnet_ids": ["subnet-0a1b2c3d"],
        "security_group_vpc": "vpc-0a1b2c3d",
        "api_security_group_id": "sg-0a1b2c3d",
        "api_port": 443,
        "dual_stack": True,
        "alarm_email": "oncall@example.com",
    },
    {
        "kubeconfig_secret": "arn:aws:secretsmanager:eu-west-1:111122223333:secret:k-AbCdEf",
        "subnet_ids": ["subnet-0a1b2c3d", "subnet-1a1b2c3d"],
        "security_group_ids": ["sg-0a1b2c3d"],
        "adopt": True,
        "vpc": ["vpc-0a1b2c3d", "vpc-1a1b2c3d"],
        "dry_run": True,
        "grace": "PT5M",
        "stranded_after": "10m",
        "max_wait": "30s",
        "selector": "tier in (a,b)",
        "forgotten_limit": 0,
        "release": "off",
        "stopped": "release",
        "evict": True,
        "local_volumes": True,
        "notify_topic": TOPIC + "changes",
        "cluster_tag": "Cluster=prod",
        "event_delivery": "queue",
        "queue_concurrency": 2,
        "paused": True,
        "alarm_topic_arn": TOPIC + "pages",
        "ticket_topic_arn": TOPIC + "tickets",
        "kms_key_arn": "arn:aws:kms:us-east-1:123456789012:key/0a1b",
        "architecture": "arm64",
        "memory_size": 256,
        "timeout": 600,
        "reserved_concurrency": 20,
        "log_level": "WARN",
        "log_retention_days": 7,
    },
]
TYPES = {
    "AWS::CloudWatch::Alarm": "aws_cloudwatch_metric_alarm",
    "AWS::CloudWatch::Dashboard": "aws_cloudwatch_dashboard",
    "AWS::EC2::SecurityGroup": "aws_security_group",
    "AWS::EC2::SecurityGroupIngress": "aws_vpc_security_group_ingress_rule",
    "AWS::Events::Rule": "aws_cloudwatch_event_rule",
    "AWS::IAM::Role": "aws_iam_role",
    "AWS::Lambda::EventInvokeConfig": "aws_lambda_function_event_invoke_config",
    "AWS::Lambda::EventSourceMapping": "aws_lambda_event_source_mapping",
    "AWS::Lambda::Function": "aws_lambda_function",
    "AWS::Lambda::Permission": "aws_lambda_permission",
    "AWS::Logs::LogGroup": "aws_cloudwatch_log_group",
    "AWS::SNS::Subscription": "aws_sns_topic_subscription",
    "AWS::SNS::Topic": "aws_sns_topic",
    "AWS::SQS::Queue": "aws_sqs_queue",
    "AWS::SQS::QueuePolicy": "aws_sqs_queue_policy",
}
RENAMED = {
    "AssumeRolePolicyDocument": "assume_role_policy",
    "GroupDescription": "description",
    "GroupId": "security_group_id",
    "Id": "target_id",
    "LogGroupName": "name",
    "MessageRetentionPeriod": "message_retention_seconds",
    "PolicyDocument": "policy",
    "PolicyName": "name",
    "QueueName": "name",
    "SecurityGroupEgress": "egress",
    "TopicName": "name",
    "VisibilityTimeout": "visibility_timeout_seconds",
    "OKActions": "ok_actions",
}
# The SAM transform's own additions, and what Terraform knows only after an apply.
NOT_COMPARED = {"Code", "Tags", "Qualifier", "DestinationConfig", "Role", "Queues"}
# Terraform does this with an expression, which test_terraform_apply.py checks.
NOT_COMPARED |= {"WarmUpConfiguration"}
ONLY_IN_TERRAFORM = {"name", "package", "package_s3", "existing_role"}
ONLY_IN_TERRAFORM |= {"tags", "dashboard"}
TAGS = {"team": "platform"}


def attribute(name):
    return RENAMED.get(name) or re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


def as_terraform_resources(stack):
    """Terraform makes resources of a rule's targets and a role's policies."""
    for kind, properties in stack.resources():
        for target in properties.pop("Targets", []):
            yield "aws_cloudwatch_event_target", target | {"Rule": properties["Name"]}
        for policy in properties.pop("Policies", []):
            yield "aws_iam_role_policy", policy
        if rules := properties.get("SecurityGroupEgress"):
            blocks = {"CidrBlocks": "CidrIp", "Ipv6CidrBlocks": "CidrIpv6"}
            merged = {new: [r[old] for r in rules if old in r] for new, old in blocks.items()}
            (merged["Protocol"],) = {rule["IpProtocol"] for rule in rules}
            properties["SecurityGroupEgress"] = merged
        if "Dimensions" in properties:
            properties["Dimensions"] = {d["Name"]: d["Value"] for d in properties["Dimensions"]}
        yield TYPES[kind], properties


def plain(value):
    """Leaves out what only the notation decides: quoting, and JSON as text."""
    if isinstance(value, str) and value.startswith("{"):
        return plain(json.loads(value))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return json.dumps(value).strip('"') if value is not None else None


def differences(properties, planned):
    found = []
    for name, expected in properties.items():
        actual = planned.get(attribute(name))
        if name in NOT_COMPARED or (actual is None and expected in ([], LATER, [LATER])):
            continue
        if isinstance(expected, dict) and isinstance(actual, list) and actual:
            found += differences(expected, actual[0])
        elif plain(actual) != plain(expected):
            found.append(f"{name}: {expected!r} in the template, {actual!r} in Terraform")
    return found


def as_parameter(value):
    return ",".join(value) if isinstance(value, list) else plain(value)


def queried_metric(alarm):
    """The metric under an alarm's expression, as the attributes of a plain alarm."""
    metrics = [m for query in alarm.get("metric_query", []) for m in query.get("metric", [])]
    return metrics[0] | {"statistic": metrics[0]["stat"]} if metrics else {}


@pytest.fixture(scope="module")
def tofu(shell, tmp_path_factory):
    folder = shutil.copytree(ROOT / "infra/terraform", tmp_path_factory.mktemp("tofu") / "module")
    (folder / "package.zip").write_bytes(b"only its hash is planned")
    return Tofu(shell, folder)


def options(variables):
    variables = {"package": "package.zip"} | variables
    return [f"-var={k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in variables.items()]


def test_the_module_is_formatted(tofu):
    assert tofu.run("fmt", "-check", "-diff") == ""


def test_the_module_has_the_parameters_of_the_template_and_the_scenarios_set_each():
    declared = re.findall(
        r'^variable "(\w+)"', (ROOT / "infra/terraform/variables.tf").read_text(), re.M
    )
    parameters = {attribute(name) for name in cloudformation.load()["Parameters"]}
    assert set(declared) - ONLY_IN_TERRAFORM == parameters == set().union(*SCENARIOS)


@pytest.mark.parametrize("variables", SCENARIOS)
def test_the_module_plans_what_the_template_resolves_to(tofu, variables):
    parameters = {k.title().replace("_", ""): as_parameter(v) for k, v in variables.items()}
    stack = Stack("ec2-node-reaper", **parameters)
    planned = tofu.plan(*options(variables | {"tags": TAGS}))["planned_values"]["root_module"]
    unmatched = [r for r in planned["resources"] if r["address"].startswith("aws_")]
    for resource in unmatched:
        resource["values"] |= queried_metric(resource["values"])
        assert resource["values"].get("tags", TAGS) == TAGS, resource["address"]

    for kind, properties in as_terraform_resources(stack):
        candidates = [resource for resource in unmatched if resource["type"] == kind]
        assert candidates, f"Terraform lacks a {kind}"
        closest = min(candidates, key=lambda r: len(differences(properties, r["values"])))
        assert differences(properties, closest["values"]) == []
        unmatched.remove(closest)
    assert [resource["address"] for resource in unmatched] == []


def test_the_module_refuses_options_that_do_not_go_together(tofu):
    variables = {"package_s3": {"bucket": "b", "key": "k"}}
    variables["existing_role"] = {"arn": "arn:aws:iam::123456789012:role/own"}
    variables["permissions_boundary"] = "arn:aws:iam::123456789012:policy/boundary"
    output = tofu.run("plan", *options(variables), code=1)
    for message in ["one of kubeconfig_secret", "one of package", "the module's own role"]:
        assert message in output


def test_the_module_refuses_malformed_values(tofu):
    variables = {"grace": "soon", "existing_role": {"arn": "own"}, "permissions_boundary": "b"}
    output = tofu.run("plan", *options(variables), code=1)
    for message in ["Give a duration", "Give a role's ARN", "Give a policy's ARN"]:
        assert message in output
