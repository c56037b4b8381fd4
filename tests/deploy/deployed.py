"""What any way of deploying must have left in moto."""

import ast
import json

from cloudformation import Stack
from harness import ROOT


def statements(document):
    """moto returns a stack's inline policy as Python text, with None for AWS::NoValue."""
    document = ast.literal_eval(document) if isinstance(document, str) else document
    return [statement for statement in document["Statement"] if statement is not None]


def assert_matches_template(aws, name, **parameters):
    stack = Stack(name, **parameters)
    function = aws("lambda").get_function(FunctionName=name)["Configuration"]
    (expected,) = stack.of_type("AWS::Lambda::Function")
    for field in ["Runtime", "MemorySize", "Timeout", "Handler"]:
        assert str(function[field]) == str(expected[field])
    settings = function["Environment"]["Variables"]
    assert settings.items() <= expected["Environment"]["Variables"].items()
    assert settings.get("REAPER_SELECTOR", "") == parameters.get("Selector", "")

    role = function["Role"].split("/")[-1]
    policy = aws("iam").get_role_policy(RoleName=role, PolicyName="ec2-node-reaper")
    (expected,) = stack.of_type("AWS::IAM::Role")
    assert statements(policy["PolicyDocument"]) == statements(
        expected["Policies"][0]["PolicyDocument"]
    )

    for expected in stack.of_type("AWS::Events::Rule"):
        rule = aws("events").describe_rule(Name=expected["Name"])
        assert rule["State"] == expected["State"]
        assert rule.get("ScheduleExpression") == expected.get("ScheduleExpression")
        assert json.loads(rule.get("EventPattern", "null")) == expected.get("EventPattern")
    return stack


def states_that_the_rule_takes(aws, name):
    """Sends the sample in each state through moto's event bus, to a queue of our own."""
    events, sqs = aws("events"), aws("sqs")
    url = sqs.create_queue(QueueName=f"{name}-probe")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]
    pattern = events.describe_rule(Name=f"{name}-terminated")["EventPattern"]
    # On a bus of its own: moto would try to run the function in Docker.
    events.create_event_bus(Name=name)
    events.put_rule(Name="probe", EventBusName=name, EventPattern=pattern)
    events.put_targets(
        Rule="probe", EventBusName=name, Targets=[{"Id": "q", "Arn": arn["QueueArn"]}]
    )
    sample = json.loads((ROOT / "events/terminated.json").read_text())
    for state in ["pending", "running", "shutting-down", "stopping", "stopped", "terminated"]:
        detail = json.dumps(sample["detail"] | {"state": state})
        entry = {"Source": sample["source"], "DetailType": sample["detail-type"], "Detail": detail}
        events.put_events(Entries=[entry | {"EventBusName": name}])
    messages = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10)["Messages"]
    return [json.loads(message["Body"])["detail"]["state"] for message in messages]
