"""A stock cluster, an account and a user's shell, for the tests of `setup`."""

import contextlib
import os
import re
import subprocess
import sys
from types import SimpleNamespace

from cluster import SERVER, Cluster
from proxy import proxy
from stand_in import StandIn

NAME = "ec2-node-reaper"
WORKER = "127.0.1.10"


def make_network(ec2, addresses):
    """A VPC with a subnet in each of two zones and no way out, and an instance at each address."""
    vpc = ec2.create_vpc(CidrBlock="127.0.0.0/16")["Vpc"]["VpcId"]
    group = ec2.create_security_group(VpcId=vpc, GroupName="nodes", Description="n")["GroupId"]
    subnets, instances = [], []
    for number, zone in enumerate(["us-east-1a", "us-east-1b"]):
        place = {"CidrBlock": f"127.0.{number}.0/24", "AvailabilityZone": zone}
        subnets.append(ec2.create_subnet(VpcId=vpc, **place)["Subnet"]["SubnetId"])
    for address in addresses:
        place = {"SubnetId": subnets[int(address.split(".")[2])], "PrivateIpAddress": address}
        basics = {"ImageId": "ami-12345678", "MinCount": 1, "MaxCount": 1}
        launched = ec2.run_instances(SecurityGroupIds=[group], **basics, **place)
        instances.append(launched["Instances"][0]["InstanceId"])
    return SimpleNamespace(vpc=vpc, group=group, subnets=subnets, instances=instances)


def add_nat_gateway(ec2, network):
    nat = ec2.create_nat_gateway(SubnetId=network.subnets[0])["NatGateway"]["NatGatewayId"]
    in_the_vpc = [{"Name": "vpc-id", "Values": [network.vpc]}]
    (table,) = ec2.describe_route_tables(Filters=in_the_vpc)["RouteTables"]
    ec2.create_route(
        RouteTableId=table["RouteTableId"], DestinationCidrBlock="0.0.0.0/0", NatGatewayId=nat
    )


def announcing_kubectl(cluster, url):
    """A kubectl that first tells the stand-in, which may fail it. Returns its folder."""
    (folder := cluster.folder / "bin").mkdir()
    (folder / "kubectl").write_text(f"""#!{sys.executable} -S
import http.client, os, sys
connection = http.client.HTTPConnection("{url.removeprefix("http://")}")
connection.request("POST", "/kubectl/" + sys.argv[1])
if connection.getresponse().status != 200:
    sys.exit(1)
os.execv("{cluster.tools}/kubectl", sys.argv)
""")
    (folder / "kubectl").chmod(0o755)
    return folder


@contextlib.contextmanager
def open_site(shell, aws, moto_url, release, cli, tmp_path_factory):
    stand_in = StandIn(aws, tmp_path_factory.mktemp("function"))
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster, proxy(moto_url, stand_in) as url:
        stand_in.url = url
        cluster.start_server()
        cluster.publish_authority()
        cluster.add_node("server", SERVER, labels={"node-role.kubernetes.io/control-plane": "true"})
        cluster.add_node("worker", WORKER)
        cluster.add_node("long-dead", "127.0.1.99", ready="Unknown")
        folders = [cli.parent, announcing_kubectl(cluster, url), shell.env["PATH"]]
        env = {"AWS_ENDPOINT_URL": url, "KUBECONFIG": str(cluster.kubeconfig)}
        env |= {"HOME": str(cluster.folder), "PATH": os.pathsep.join(map(str, folders))}

        def start(command):
            streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            place = {"cwd": release, "env": shell.env | env, "start_new_session": True}
            return subprocess.Popen(["sh", "-c", command], text=True, **place, **streams)

        def finish(process, code=0, answer=""):
            stdout, stderr = process.communicate(answer)
            assert code in (None, process.returncode), stderr + stdout
            assert "eyJ" not in stderr + stdout, "a token was printed"
            assert "Execute the following command" not in stderr
            return SimpleNamespace(stdout=stdout, stderr=stderr, code=process.returncode)

        def run(command, **expected):
            return finish(start(command), **expected)

        def setup(flags, **expected):
            return run(f"ec2-node-reaper setup {flags}", **expected)

        yield SimpleNamespace(
            cluster=cluster, stand_in=stand_in, start=start, finish=finish, run=run, setup=setup
        )


def stored_token(aws, name=NAME):
    kubeconfig = aws("secretsmanager").get_secret_value(SecretId=f"{name}/kubeconfig")
    return re.search(r'token: "(.+)"', kubeconfig["SecretString"])[1]


def settings(aws, name=NAME):
    function = aws("lambda").get_function(FunctionName=name)["Configuration"]
    return function["Environment"]["Variables"]
