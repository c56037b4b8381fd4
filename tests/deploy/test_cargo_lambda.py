"""The cargo-lambda script, against a Lambda that takes its time."""

import pytest
from deployed import assert_matches_template, states_that_the_rule_takes
from proxy import proxy
from slow_lambda import NEW_GRANT, NEW_RIGHTS, NEW_ROLE, THROTTLED, SlowLambda, error

DEPLOY = "infra/cargo-lambda/deploy.sh"


@pytest.fixture(scope="module", autouse=True)
def built(shell, dist):
    shell.run("cargo", "lambda", "build", "--release", "--locked", "--x86-64")


@pytest.fixture
def deploy(shell, moto_url):
    def run(name, hook, **options):
        with proxy(moto_url, hook) as url:
            return shell.run(DEPLOY, name, AWS_ENDPOINT_URL=url, **options)

    return run


def test_the_script_deploys_and_updates_what_the_template_does(aws, deploy):
    selector, key = "tier in (a,b),!gpu", "arn:aws:kms:us-east-1:123456789012:key/0a1b"
    slow = SlowLambda()
    slow.refusals = [NEW_ROLE, NEW_GRANT]
    deploy("by-script", slow, REAPER_KUBECONFIG_SECRET="reaper", REAPER_SELECTOR=selector)
    stack = assert_matches_template(aws, "by-script", KubeconfigSecret="reaper", Selector=selector)
    assert states_that_the_rule_takes(aws, "by-script") == ["terminated"]
    assert slow.logging == stack.of_type("AWS::Lambda::Function")[0]["LoggingConfig"]
    assert (slow.refusals, slow.reads_left) == ([], 0)

    for rule in stack.of_type("AWS::Events::Rule"):
        aws("events").disable_rule(Name=rule["Name"])
    subnet = aws("ec2").describe_subnets()["Subnets"][0]["SubnetId"]
    group = aws("ec2").describe_security_groups()["SecurityGroups"][0]["GroupId"]
    env = {"SUBNET_IDS": subnet, "SECURITY_GROUP_IDS": group, "KMS_KEY_ARN": key}
    topic = "arn:aws:sns:us-east-1:123456789012:changes"
    env |= {"REAPER_STOPPED": "release", "REAPER_NOTIFY_TOPIC": topic, "LOG_LEVEL": "WARN"}
    slow.refusals = [NEW_RIGHTS, THROTTLED]
    slow.changes.clear()
    deploy("by-script", slow, REAPER_KUBECONFIG_PARAMETER="/reaper", **env)
    parameters = {"SubnetIds": subnet, "SecurityGroupIds": group, "KmsKeyArn": key}
    parameters |= {"Stopped": "release", "NotifyTopic": topic, "LogLevel": "WARN", "Paused": "true"}
    stack = assert_matches_template(aws, "by-script", KubeconfigParameter="/reaper", **parameters)
    assert slow.logging == stack.of_type("AWS::Lambda::Function")[0]["LoggingConfig"]
    for rule in stack.of_type("AWS::Events::Rule"):
        assert aws("events").list_targets_by_rule(Rule=rule["Name"])["Targets"] == rule["Targets"]
    retries = aws("lambda").get_function_event_invoke_config(FunctionName="by-script")
    assert retries["MaximumRetryAttempts"] == 0
    # The move is over before any setting changes.
    assert slow.changes[:2] == [{"VpcConfig"}, {"Environment"}]

    slow.changes.clear()
    env = {"REAPER_API_AUDIENCE": "prod", "REAPER_API_SERVER": "https://a"}
    deploy("by-script", slow, **env)
    parameters = {"SubnetIds": subnet, "SecurityGroupIds": group, "Paused": "true"}
    assert_matches_template(
        aws, "by-script", ApiAudience="prod", ApiServer="https://a", **parameters
    )
    assert not any("VpcConfig" in change for change in slow.changes)


def test_the_script_stops_at_an_error_that_waiting_cannot_cure(deploy):
    slow = SlowLambda()
    slow.refusals = ["Unsupported"]
    assert "Unsupported" in deploy("refused", slow, code=1, REAPER_KUBECONFIG_SECRET="reaper")


def test_the_script_leaves_a_rule_alone_if_it_cannot_read_its_state(aws, deploy):
    def hook(request, forward):
        if request.headers.get("x-amz-target") == "AWSEvents.DescribeRule":
            return error(400, "AccessDeniedException", "No")
        return forward(request)

    aws("events").put_rule(
        Name="blind-sweep", ScheduleExpression="rate(1 minute)", State="DISABLED"
    )
    assert "is paused" in deploy("blind", hook, code=2, REAPER_KUBECONFIG_SECRET="reaper")
    assert aws("events").describe_rule(Name="blind-sweep")["State"] == "DISABLED"


def test_the_script_refuses_bad_settings(shell):
    assert "exactly one of" in shell.run(DEPLOY, code=2)
    assert "LOG_LEVEL" in shell.run(DEPLOY, code=2, REAPER_KUBECONFIG_SECRET="a", LOG_LEVEL="all")
