"""The local loop on a real broker, scraped by a real Prometheus."""

import json
import re
import socket
import string
import subprocess
import sys
import urllib.parse

import pytest
import yaml

from stream_bandit_connectors.demo.client import Checkout
from tests.monitoring.scraping import Scrape
from tests.support.processes import (
    ROOT,
    fetch_page,
    find_free_port,
    require_program,
    run_command,
    wait_until,
)

DEPLOY_DIRECTORY = ROOT / "deploy"
DASHBOARD = json.loads((DEPLOY_DIRECTORY / "grafana/dashboards/stream-bandit.json").read_text())
DASHBOARD_VARIABLES = {
    "job": "stream-bandit",
    "bandit": "checkout-asia",
    "__rate_interval": "2m",
    "__range": "5m",
}


def list_dashboard_queries():
    targets = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    queries = [target["expr"] for target in targets + DASHBOARD["annotations"]["list"]]
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.+), (\w+)\)", variable["query"]
            ).groups()
            # PromQL has no `label_values`, so select the series that have the label.
            queries.append(f"{selector} unless on ({label}) vector(0)")
    return [string.Template(query).substitute(DASHBOARD_VARIABLES) for query in queries]


def start_prometheus(start_program, data_directory, target_port):
    config = yaml.safe_load((DEPLOY_DIRECTORY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
    config["rule_files"] = [
        str(DEPLOY_DIRECTORY / "prometheus" / file) for file in config["rule_files"]
    ]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{target_port}"]}]
    (data_directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    port = find_free_port()
    start_program(
        require_program("prometheus", "prometheus"),
        f"--config.file={data_directory}/prometheus.yml",
        f"--storage.tsdb.path={data_directory}/tsdb",
        f"--web.listen-address=127.0.0.1:{port}",
    )
    return port


def has_data(port, query):
    body = fetch_page(port, f"/api/v1/query?{urllib.parse.urlencode({'query': query})}")
    results = json.loads(body)["data"]["result"] if body else []
    return bool(results) and all(result["value"][1] != "NaN" for result in results)


@pytest.mark.timeout(600)
def test_every_dashboard_query_returns_data(start_program, tmp_path):
    require_program("java", "Java 25")
    port = find_free_port()
    prometheus_port = start_prometheus(start_program, tmp_path, port)
    loop_process = start_program(
        sys.executable, DEPLOY_DIRECTORY / "local-loop", "--port", port, "--rate", 1000
    )

    def has_alerted():
        assert loop_process.poll() is None
        alert = 'ALERTS{alertname="StreamBanditChangeDetected", bandit="checkout-asia"}'
        return has_data(prometheus_port, alert)

    wait_until(has_alerted, timeout=400, description="the first outage")
    assert [
        query for query in list_dashboard_queries() if not has_data(prometheus_port, query)
    ] == []
    scrape = Scrape(fetch_page(port, "/metrics"))
    scrape.assert_promtool_accepts()
    assert (
        scrape.sum_samples("rejected_events_total")
        == scrape.sum_samples("unanswered_choices_total")
        == 0
    )

    loop_process.terminate()
    assert loop_process.wait(100) == 0
    assert not fetch_page(port, "/healthz")
    assert "Traceback" not in loop_process.log.read_text()
    assert re.search(r"requests: [\d,]{5,} paid", loop_process.log.read_text())


def test_the_loop_rejects_a_broker_port_that_is_in_use():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ports = ["--port", "0", "--broker-port", str(listener.getsockname()[1])]
        command = [sys.executable, DEPLOY_DIRECTORY / "local-loop", *ports]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "cannot use port" in result.stderr


def test_traffic_without_a_broker_reports_the_broker_address():
    kafka_flags = "--bootstrap-servers", f"127.0.0.1:{find_free_port()}", "--topic", "payments"
    result = run_command("traffic", *kafka_flags, "--connect-timeout", 1)
    assert result.returncode == 1
    assert "cannot use Kafka at 127.0.0.1" in result.stderr


def test_the_client_pays_once_for_its_own_choices_and_cancels_the_rest():
    class FakeProducer(list):
        def send(self, _topic, value, key):
            self.append({"bandit": key.decode(), **json.loads(value)})

    sent_events = FakeProducer()
    checkout = Checkout(sent_events, "payments")
    checkout.send_request()
    checkout.send_request()
    answered, unanswered = sent_events
    for request in (answered, answered, answered | {"id": "someone else's"}):
        checkout.process_choice(request | {"arm": "atlas"})
    checkout.cancel_expired_requests(3600)
    assert [event["id"] for event in sent_events[2:]] == [answered["id"]]
    checkout.cancel_expired_requests(0)
    assert sent_events[3:] == [
        {"bandit": unanswered["bandit"], "type": "cancel", "id": unanswered["id"]}
    ]
