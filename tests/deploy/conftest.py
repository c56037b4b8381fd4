"""Tools, moto and the release files. Every AWS tool gets dummy keys and a loopback endpoint."""

import os
import shutil
import signal
import subprocess
import sys
import urllib.request

import boto3
import pytest
from harness import ROOT, Shell, background, free_port, tool_folder, wait_for_port
from manual import snippet
from setup_site import open_site

pytest.register_assert_rewrite("deployed")
# A child would inherit an ignored SIGINT, as a shell's background jobs have it.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARE_THE_TARGET_FOLDER = {"test_cargo_lambda", "test_demo", "test_package", "test_sam"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A group's tests run in order, in one worker. The longest group goes first."""
    items.sort(key=lambda item: item.module.__name__ != "test_setup_again")
    for item in items:
        name = item.module.__name__
        item.add_marker(
            pytest.mark.xdist_group("cargo" if name in SHARE_THE_TARGET_FOLDER else name)
        )


@pytest.fixture(scope="session")
def moto_url():
    port = free_port()
    command = [tool_folder("moto") / "python", "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    env = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
        # It would run a function in a container, wherever it finds Docker.
        "DOCKER_HOST": "tcp://127.0.0.1:9",
    }
    with background(command, env, stderr=subprocess.DEVNULL):
        wait_for_port(port)
        yield f"http://localhost:{port}"


@pytest.fixture(scope="module", autouse=True)
def empty_account(moto_url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(f"{moto_url}/moto-api/reset", b"").close()


@pytest.fixture(scope="session")
def shell(moto_url, tmp_path_factory):
    home = tmp_path_factory.mktemp("aws")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "REAPER_"))}
    inherited.pop("KUBECONFIG", None)
    folders = [os.path.dirname(sys.executable), str(tool_folder("aws-cli")), os.environ["PATH"]]
    return Shell(
        inherited
        | {
            "PATH": os.pathsep.join(folders),
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": moto_url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(home / "config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(home / "credentials"),
            "SAM_CLI_TELEMETRY": "0",
            "__SAM_CLI_APP_DIR": str(home / "sam"),
        }
    )


@pytest.fixture(scope="session")
def aws(moto_url):
    session = boto3.Session("dummy", "dummy", region_name="us-east-1")
    return lambda service: session.client(service, endpoint_url=moto_url)


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """The release files that .ci/check-deploy has just built, copied out of the checkout."""
    return shutil.copytree(ROOT / "target/dist", tmp_path_factory.mktemp("release") / "dist")


@pytest.fixture(scope="session")
def downloads(shell, dist, tmp_path_factory):
    """A home folder in which someone has followed the manual's first step."""
    home = tmp_path_factory.mktemp("home")
    shutil.copytree(dist, home, dirs_exist_ok=True)
    shell.run("sh", "-ec", snippet("docs/deploy.md", "tar -xzf"), cwd=home, HOME=str(home))
    return home


@pytest.fixture(scope="session")
def release(downloads):
    return downloads / "ec2-node-reaper-deploy"


@pytest.fixture(scope="session")
def cli(downloads):
    return downloads / ".local/bin/ec2-node-reaper"


@pytest.fixture(scope="module")
def site(shell, aws, moto_url, release, cli, tmp_path_factory):
    with open_site(shell, aws, moto_url, release, cli, tmp_path_factory) as site:
        yield site
