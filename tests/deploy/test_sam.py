"""template.yaml, through the SAM CLI and into moto."""

import json
import re

import cloudformation
import pytest
from cloudformation import Stack
from deployed import assert_matches_template, states_that_the_rule_takes


def test_sam_validates_the_template(shell):
    assert "is a valid SAM Template" in shell.run("sam", "validate", "--lint")


@pytest.fixture(scope="module")
def transformed(shell, aws, package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sam")
    shell.run("sam", "build", "--build-dir", folder / "build")
    assert (folder / "build/Function/bootstrap").read_bytes().startswith(b"\x7fELF")
    aws("s3").create_bucket(Bucket="artifacts")
    packaged, result = folder / "packaged.yaml", folder / "transformed.json"
    options = ["--s3-bucket", "artifacts", "--output-template-file", packaged]
    shell.run("sam", "package", "--template-file", folder / "build/template.yaml", *options)
    result.write_text(json.dumps(cloudformation.transform(cloudformation.load(packaged))))
    return result


def test_a_deployed_stack_has_its_function_role_and_rules(shell, aws, transformed):
    parameters = {"KubeconfigSecret": "reaper/kubeconfig", "Selector": "pool=web"}
    overrides = [f"{key}={value}" for key, value in parameters.items()]
    options = ["--stack-name", "by-sam", "--s3-bucket", "artifacts", "--capabilities"]
    options += ["CAPABILITY_IAM", "--parameter-overrides", *overrides]
    shell.run("sam", "deploy", "--template-file", transformed, *options)

    assert_matches_template(aws, "by-sam", **parameters)
    assert states_that_the_rule_takes(aws, "by-sam") == ["terminated"]


def test_every_parameter_is_described_and_validated_and_its_default_is_valid():
    for name, parameter in cloudformation.load()["Parameters"].items():
        default = parameter["Default"]
        assert parameter["Description"], name
        if "AllowedPattern" in parameter:
            assert re.fullmatch(parameter["AllowedPattern"], default), name
        elif "AllowedValues" in parameter:
            assert default in parameter["AllowedValues"], name
        else:
            assert parameter["MinValue"] <= default <= parameter["MaxValue"], name


def test_the_rules_refuse_half_a_set_up():
    assert Stack("s", KubeconfigSecret="a").accepts_parameters()
    assert not Stack("s").accepts_parameters()
    assert not Stack("s", KubeconfigSecret="a", KubeconfigParameter="b").accepts_parameters()
    assert not Stack("s", KubeconfigSecret="a", SubnetIds="subnet-0a1b2c3d").accepts_parameters()


def test_each_parameter_reaches_its_setting_and_the_binary_takes_every_choice(shell):
    template = cloudformation.load()
    variables = template["Resources"]["Function"]["Properties"]["Environment"]["Variables"]
    for variable, value in variables.items():
        name = value["Ref"]
        assert name == variable.removeprefix("REAPER_").title().replace("_", "")
        parameter = template["Parameters"][name]
        for choice in parameter.get("AllowedValues", [parameter["Default"]]):
            env = {variable: choice, "KUBECONFIG": "missing"}
            output = shell.run("cargo", "run", "--quiet", "plan", code=1, **env)
            assert "missing could not be read" in output
