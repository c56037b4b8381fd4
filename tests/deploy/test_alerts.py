"""The Prometheus rules, under Prometheus' own test runner."""

import shutil

from harness import tool_folder


def test_each_alert_names_its_node_and_fires_on_time(shell):
    promtool = shutil.which("promtool") or tool_folder("prometheus") / "promtool"
    shell.run(promtool, "check", "rules", "infra/prometheus/alerts.yaml")
    assert "SUCCESS" in shell.run(promtool, "test", "rules", "tests/deploy/alerts_test.yaml")
