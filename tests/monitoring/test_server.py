"""The health checks, and /page.json."""

import http.client
import json
import time

import pytest

from stream_bandit.engine import Engine, EngineSettings
from stream_bandit_connectors.http.server import PortInUseError, serve_http
from stream_bandit_connectors.monitoring import monitor as monitor_module
from stream_bandit_connectors.monitoring.monitor import Monitor
from tests.monitoring.scraping import build_rewards
from tests.support.processes import fetch_page, find_free_port


@pytest.fixture
def monitor():
    return Monitor(2)


@pytest.fixture
def port(monitor):
    with serve_http(monitor, "127.0.0.1", port := find_free_port()):
        yield port


def get_status(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status


def fetch_page_data(port, query=""):
    return json.loads(fetch_page(port, f"/page.json?{query}"))


def test_health_checks_report_readiness_and_stalls(monitor, port, monkeypatch):
    assert (get_status(port, "/healthz"), get_status(port, "/readyz")) == (200, 503)
    monitor.is_ready = True
    monitor.publish_stats([])
    assert (get_status(port, "/healthz"), get_status(port, "/readyz")) == (200, 200)
    monkeypatch.setattr(monitor_module, "STALL_SECONDS", 0)
    assert (get_status(port, "/healthz"), get_status(port, "/readyz")) == (503, 503)


def test_only_listed_assets_are_served(port):
    assert get_status(port, "/page.js") == 200
    assert get_status(port, "/../server.py") == 404
    assert fetch_page_data(port, "span=x&bandit=%ff&search=%00")["bandit"] is None


def test_the_error_for_a_port_in_use_names_the_flag(monitor, port):
    with pytest.raises(PortInUseError, match="--port"), serve_http(monitor, "127.0.0.1", port):
        pass


@pytest.mark.parametrize(("minimize", "leader"), [(False, "high"), (True, "low")])
def test_the_leader_depends_on_minimize(monitor, port, minimize, leader):
    engine = Engine(EngineSettings(minimize=minimize))
    engine.process_batch(
        build_rewards("shop", "high", 3, 0.6) + build_rewards("shop", "low", 3, 0.4)
    )
    monitor.refresh_snapshot([engine])
    assert fetch_page_data(port)["bandit"]["leader"] == leader


def test_history_is_bounded_and_marks_changes(monitor, port, monkeypatch):
    engine = Engine(EngineSettings(choices=False))
    for second in range(1000):
        monkeypatch.setattr(time, "time", lambda second=second: 1e9 + second)
        engine.process_batch(
            build_rewards("shop", "a", 30, float(second < 900)) + build_rewards("shop", "b", 10)
        )
        monitor.refresh_snapshot([engine])
    bandit = fetch_page_data(port)["bandit"]
    assert bandit["times"] == [1e9 + second for second in range(699, 1000)]
    assert bandit["changeTimes"] == [1e9 + 900]
    assert [arm["shares"][-1] for arm in bandit["arms"]] == [0.75, 0.25]
    assert fetch_page_data(port, "span=7200")["bandit"]["times"][0] == 1e9
