"""The demo, and what the manual has a reader do on a cluster, tried on the demo's."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import ROOT, background, free_port, is_listening, wait_for_port, wait_until
from manual import snippet

REAPER = "system:serviceaccount:kube-system:ec2-node-reaper"


@pytest.fixture(scope="module")
def demo(shell):
    """Ends the demo as Ctrl-C does, and checks that nothing is left."""
    command = ["cargo", "run", "--locked", "--example", "demo", "--", "--stay"]
    with background(command, shell.env, stdout=subprocess.PIPE) as process:
        story = ""
        while not (found := re.search(r"\. (/\S+/demo\.env)", story)):
            line = process.stdout.readline()
            assert line, f"the demo ended early:\n{story}"
            story += line
        env_file = Path(found[1])
        inside = ["sh", "-c", f'. {env_file} && exec "$@"', "sh"]
        server = shell.run(*inside, "kubectl", "config", "view", "-o=jsonpath={..server}")

        yield SimpleNamespace(story=story, inside=inside)

        os.killpg(process.pid, signal.SIGINT)
        wait_until(lambda: not env_file.parent.exists(), "the demo's folder to go")
        assert not is_listening(int(server.rsplit(":")[-1]))


def test_the_demo_tells_its_story_and_the_released_cli_reads_its_cluster(shell, demo, cli):
    assert all(word in demo.story for word in ["Released", "Moved", "left-over is gone", "kept"])
    assert "instance-alive" in shell.run(*demo.inside, cli, "plan")


def test_watch_takes_each_sample(shell, demo):
    port = free_port()
    address = ["--invoke-address", "127.0.0.1", "--invoke-port", port]
    watch = [*demo.inside, "cargo", "lambda", "watch", "--ignore-changes", *address]
    with background(watch, shell.env, stdout=subprocess.DEVNULL):
        wait_for_port(port)
        for sample in sorted((ROOT / "events").iterdir()):
            invoke = ["cargo", "lambda", "invoke", *address, "--data-file", sample]
            answer = json.loads(shell.run(*invoke))
            assert answer.get("ok") or answer.get("errors") == [], json.dumps(answer)


def test_the_manifests_of_a_release_grant_no_optional_right_until_asked(shell, demo, release):
    def rights_after(manifests):
        shell.run(*demo.inside, "kubectl", "apply", "-f", manifests, cwd=release)
        return shell.run(*demo.inside, "kubectl", "auth", "can-i", "--list", "--as", REAPER)

    rights = rights_after("infra/")
    assert "\nnodes " in rights and "\npods " not in rights and "claims" not in rights
    assert re.search(r"\npersistentvolumes .+ \[list\]\n", rights)
    assert "\npods " in rights_after("infra/optional/evict.yaml")


def test_the_kill_switch_stops_the_reaper_alone_and_outlasts_a_sync(shell, demo, tmp_path):
    def run(script):
        return shell.run(*demo.inside, "sh", "-ec", script)

    def refusals(user):
        writes = ["delete node dead", "annotate node dead ec2-node-reaper/mismatch=absent"]
        tries = [f"kubectl {user} {write} --dry-run=server 2>&1 || true" for write in writes]
        return run("\n".join(tries)).count("ec2-node-reaper-stop' denied")

    def doctor():
        server = run("kubectl config view -o=jsonpath={..server}").replace("127.0.0.1", "localhost")
        run(f"ec2-node-reaper kubeconfig --server {server} --tls-server-name kubernetes > {own}")
        return run(f"ec2-node-reaper doctor --kubeconfig {own}")

    own = tmp_path / "reaper.kubeconfig"
    # With no conditions it is not Ready, so the policy of infra/ allows both writes.
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "dead"}}
    run(f"echo '{json.dumps(node)}' | kubectl create -f -")
    run(snippet("docs/deploy.md", "kind: ValidatingAdmissionPolicyBinding"))
    wait_until(lambda: refusals(f"--as {REAPER}") == 2, "the policy to take effect", seconds=30)
    run("kubectl apply -f infra/")
    assert refusals(f"--as {REAPER}") == refusals("--as eks --as-group ec2-node-reaper") == 2
    assert refusals("") == 0
    assert "The kill switch is on" in doctor()

    run(snippet("docs/deploy.md", "kubectl delete validatingadmissionpolicy"))
    wait_until(lambda: refusals(f"--as {REAPER}") == 0, "the policy to go", seconds=30)
    assert "kill switch" not in doctor()
    assert "deleted" in run(f"kubectl --as {REAPER} delete node dead --wait=false")
