"""template.yaml, through the SAM CLI and into moto."""

import re
import shutil

import cloudformation
from cloudformation import Stack
from deployed import assert_matches_template, states_that_the_rule_takes
from manual import snippet
from proxy import proxy


def test_sam_builds_the_released_binary_from_source(shell, cli, tmp_path):
    shell.run("sam", "build", "--build-dir", tmp_path)
    assert (tmp_path / "Function/bootstrap").read_bytes() == cli.read_bytes()


def test_the_manuals_command_deploys_a_release_with_no_compiler(shell, aws, moto_url, release):
    subnet = aws("ec2").describe_subnets()["Subnets"][0]["SubnetId"]
    group = aws("ec2").describe_security_groups()["SecurityGroups"][0]["GroupId"]
    command = snippet("docs/deploy.md", "--resolve-s3").replace(
        "name ec2-node-reaper", "name by-sam"
    )
    command = re.sub(r"sg-\w+", group, re.sub(r"subnet-\S+", subnet, command))
    # moto drops the tags by which SAM recognises the bucket that it made for itself.
    aws("s3").create_bucket(Bucket="artifacts")
    command = command.replace("--resolve-s3", "--s3-bucket artifacts")
    # Nothing but the SAM CLI is on PATH.
    (only_sam := release.with_name("only-sam")).mkdir()
    (only_sam / "sam").symlink_to(shutil.which("sam", path=shell.env["PATH"]))
    with proxy(moto_url, cloudformation.transforming(aws("s3"))) as url:
        env = {"PATH": str(only_sam), "AWS_ENDPOINT_URL_CLOUDFORMATION": url}
        shell.run("/bin/sh", "-ec", command, cwd=release, **env)

    parameters = dict(re.findall(r"(\w+)=(\S+)", command))
    assert_matches_template(aws, "by-sam", **parameters)
    assert states_that_the_rule_takes(aws, "by-sam") == ["terminated"]
    deployed = aws("lambda").get_function(FunctionName="by-sam")["Configuration"]
    assert deployed["CodeSize"] == next(release.glob("*.zip")).stat().st_size


def test_a_new_stack_gets_ten_minutes_to_sweep_and_then_silence_pages():
    alarms = Stack("s", KubeconfigSecret="a").of_type("AWS::CloudWatch::Alarm")
    (alarm,) = [alarm for alarm in alarms if alarm["TreatMissingData"] == "breaching"]
    assert alarm["AlarmName"] == "s-no-sweep"
    minutes = alarm["Period"] * alarm["EvaluationPeriods"] / 60
    assert alarm["WarmUpConfiguration"] == {"WarmUpPeriodDurationInMinutes": minutes}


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
    keyless = {"ApiAudience": "a", "ApiServer": "https://a", "ApiCa": "a"}
    own_group = keyless | {"SubnetIds": "s", "SecurityGroupVpc": "v", "ApiSecurityGroupId": "g"}
    assert Stack("s", **own_group).accepts_parameters()
    for change in [
        {"ApiCa": ""},
        {"SecurityGroupIds": "g"},
        {"SecurityGroupIds": "g", "SecurityGroupVpc": ""},
        {"AlarmEmail": "a@b", "AlarmTopicArn": "t"},
    ]:
        assert not Stack("s", **own_group | change).accepts_parameters(), change


def test_the_role_may_ask_for_a_token_only_with_an_audience_and_a_trial_keeps_the_kubeconfig():
    def audiences(**parameters):
        stack = Stack("s", **parameters)
        (policy,) = stack.of_type("AWS::IAM::Role")[0]["Policies"]
        allowed = [
            statement["Condition"]["ForAllValues:StringEquals"]["sts:IdentityTokenAudience"]
            for statement in policy["PolicyDocument"]["Statement"]
            if "sts:GetWebIdentityToken" in statement["Action"]
        ]
        variables = stack.of_type("AWS::Lambda::Function")[0]["Environment"]["Variables"]
        return allowed, variables["REAPER_API_AUDIENCE"]

    assert audiences(KubeconfigSecret="k") == ([], "")
    assert audiences(KubeconfigSecret="k", ApiAudience="a") == ([["a"]], "")
    assert audiences(ApiAudience="a") == ([["a"]], "a")


def test_each_parameter_reaches_its_setting_and_the_binary_takes_every_choice(shell, cli):
    template = cloudformation.load()
    variables = template["Resources"]["Function"]["Properties"]["Environment"]["Variables"]
    for variable, value in variables.items():
        # The other branch of this one is the stack's own topic.
        branch = 2 if variable == "ALARM_TOPIC_ARN" else 1
        name = (value["Fn::If"][branch] if "Fn::If" in value else value)["Ref"]
        spelled = variable.removeprefix("REAPER_").title().replace("_", "")
        assert name == ("DualStack" if variable == "AWS_USE_DUALSTACK_ENDPOINT" else spelled)
        parameter = template["Parameters"][name]
        for choice in parameter.get("AllowedValues", [parameter["Default"]]):
            env = {variable: choice, "KUBECONFIG": "missing"}
            output = shell.run(cli, "plan", code=1, **env)
            assert "missing could not be read" in output
