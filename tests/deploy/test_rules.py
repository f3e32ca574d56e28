import re

import pytest
import yaml

from tests.prometheus import DEPLOY, output_of, program

FOLDER = DEPLOY / "prometheus"
RULES = yaml.safe_load((FOLDER / "rules.yml").read_text())["groups"][0]["rules"]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}


def test_the_rules_pass_their_cases():
    output_of(program("promtool"), "check", "config", "prometheus.yml", cwd=FOLDER)
    assert "SUCCESS" in output_of(
        program("promtool"), "test", "rules", "rules.test.yml", cwd=FOLDER
    )


def test_each_alert_has_a_case_that_fires_and_one_that_does_not():
    tests = yaml.safe_load((FOLDER / "rules.test.yml").read_text())["tests"]
    cases = {(c["alertname"], bool(c["exp_alerts"])) for t in tests for c in t["alert_rule_test"]}
    assert cases == {(name, fires) for name in ALERTS for fires in (True, False)}


@pytest.mark.parametrize(
    ("alert", "receiver"), [("WhydriftDrift", "on-call"), ("WhydriftDriftWarning", "tickets")]
)
def test_a_break_is_routed_to_the_pager_and_a_warning_is_not(alert, receiver):
    program("prometheus-alertmanager")  # Its package brings amtool.
    labels = [f"alertname={alert}", f"severity={ALERTS[alert]['labels']['severity']}"]
    command = ["amtool", "config", "routes", "test", "--config.file=alertmanager.yml", *labels]
    assert output_of(*command, cwd=FOLDER).split() == [receiver]


def test_each_alert_points_at_its_own_runbook_entry():
    runbook = (DEPLOY.parent / "docs/runbook.md").read_text()
    assert set(re.findall(r"^## (Whydrift\w+)$", runbook, re.MULTILINE)) == set(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
