"""Validates and tests the alert rules with promtool."""

import subprocess

import yaml

from tests.support.processes import ROOT, require_program

CASES_PATH = ROOT / "tests/deploy/alert_cases.yml"


def run_promtool(*arguments):
    command = [require_program("promtool", "prometheus"), *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_configuration_is_valid():
    run_promtool("check", "config", ROOT / "deploy/prometheus/prometheus.yml")


def test_the_cases_pass():
    run_promtool("test", "rules", CASES_PATH)


def test_every_alert_has_firing_and_non_firing_cases_an_action_and_documentation():
    groups = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
    alerts = [rule for group in groups for rule in group["rules"] if "alert" in rule]
    cases = {
        (case["alertname"], bool(case.get("exp_alerts")))
        for test in yaml.safe_load(CASES_PATH.read_text())["tests"]
        for case in test["alert_rule_test"]
    }
    assert cases == {(alert["alert"], fires) for alert in alerts for fires in (True, False)}
    documentation = (ROOT / "docs/monitoring.md").read_text()
    assert all(
        alert["annotations"]["action"] and alert["alert"] in documentation for alert in alerts
    )
