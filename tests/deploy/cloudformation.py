"""template.yaml as CloudFormation would see it: transformed, and resolved for one stack."""

import json
import re
from urllib.parse import parse_qsl, urlencode, urlsplit

import boto3
from harness import ROOT
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator
from samtranslator.yaml_helper import yaml_parse

ACCOUNT, REGION = "123456789012", "us-east-1"
NO_VALUE = object()
LATER = "(known after creation)"


def load(path=ROOT / "template.yaml"):
    return yaml_parse(path.read_text())


def transform(template):
    """moto ignores the Transform, and would report success with no function."""
    session = boto3.Session("dummy", "dummy", region_name=REGION)
    return Translator({}, Parser(), boto_session=session).translate(template, {})


def drop_unwanted_resources(template, form):
    """In an update, moto ignores a resource's condition."""
    keys = [field for field in form if field.endswith(".ParameterKey")]
    given = {form[key]: form[key.removesuffix("Key") + "Value"] for key in keys}
    stack = Stack(form["StackName"], **given)
    template["Resources"] = {
        name: resource
        for name, resource in template["Resources"].items()
        if "Condition" not in resource or stack.holds(resource["Condition"])
    }


def transforming(s3):
    """A hook for the proxy that transforms each change set's template, as CloudFormation does."""

    def hook(request, forward):
        form = dict(parse_qsl(request.body.decode(), keep_blank_values=True))
        if form["Action"] == "CreateChangeSet":
            if "TemplateURL" in form:
                bucket, key = urlsplit(form.pop("TemplateURL")).path[1:].split("/", 1)
                form["TemplateBody"] = s3.get_object(Bucket=bucket, Key=key)["Body"].read().decode()
            template = transform(yaml_parse(form["TemplateBody"]))
            if form["ChangeSetType"] == "UPDATE":
                drop_unwanted_resources(template, form)
            form["TemplateBody"] = json.dumps(template)
            request.body = urlencode(form).encode()
        return forward(request)

    return hook


class Stack:
    def __init__(self, name, **parameters):
        template = load()
        template["Resources"]["Function"]["Properties"]["CodeUri"] = "s3://bucket/key"
        self.template = transform(template)
        defaults = {key: value["Default"] for key, value in template["Parameters"].items()}
        self.values = (defaults | parameters) | {
            "AWS::StackName": name,
            "AWS::Partition": "aws",
            "AWS::Region": REGION,
            "AWS::AccountId": ACCOUNT,
            "AWS::NoValue": NO_VALUE,
            "Function": name,
            "Function.Arn": f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{name}",
            "LogGroup": f"/aws/lambda/{name}",
            "Queue": LATER,
            "Queue.Arn": f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}",
            "AlarmTopic": f"arn:aws:sns:{REGION}:{ACCOUNT}:{name}-alarms",
            "SecurityGroup": LATER,
            "Role.Arn": LATER,
            "SweepRule.Arn": f"arn:aws:events:{REGION}:{ACCOUNT}:rule/{name}-sweep",
        }

    def holds(self, condition):
        return self.resolve(self.template["Conditions"][condition])

    def accepts_parameters(self):
        rules = self.template["Rules"].values()
        return all(self.resolve(a["Assert"]) for rule in rules for a in rule["Assertions"])

    def resources(self):
        """The type and the properties of each resource that the stack has."""
        return [
            (resource["Type"], self.resolve(resource["Properties"]))
            for resource in self.template["Resources"].values()
            if "Condition" not in resource or self.holds(resource["Condition"])
        ]

    def of_type(self, wanted):
        return [properties for kind, properties in self.resources() if kind == wanted]

    def resolve(self, node):
        if isinstance(node, list):
            return [item for item in map(self.resolve, node) if item is not NO_VALUE]
        if not isinstance(node, dict) or not node:
            return node
        name, argument = next(iter(node.items()))
        if name == "Ref":
            return self.values[argument]
        if name == "Fn::If":
            return self.resolve(argument[1 if self.holds(argument[0]) else 2])
        if name.startswith("Fn::"):
            return self.call(name, self.resolve(argument))
        resolved = {key: self.resolve(value) for key, value in node.items()}
        return {key: value for key, value in resolved.items() if value is not NO_VALUE}

    def call(self, name, argument):
        if name == "Fn::Sub":
            text, extra = (argument, {}) if isinstance(argument, str) else argument
            return re.sub(r"\$\{(.+?)\}", lambda match: (self.values | extra)[match[1]], text)
        return {
            "Fn::And": lambda *all_of: all(all_of),
            "Fn::Or": lambda *any_of: any(any_of),
            "Fn::Not": lambda value: not value,
            "Fn::Equals": lambda left, right: left == right,
            "Fn::Select": lambda index, items: items[index],
            "Fn::Split": lambda separator, text: text.split(separator),
            "Fn::GetAtt": lambda *path: self.values[".".join(path)],
        }[name](*argument)
