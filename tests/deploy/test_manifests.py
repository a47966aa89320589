"""Validates the Compose and Kubernetes files with docker-compose and a real API server."""

import json
import secrets
import subprocess
from pathlib import Path

import pytest
import yaml

from stream_bandit_connectors.config import ENVIRONMENT_PREFIX, SETTING_SPECS, convert_setting
from tests.support.processes import ROOT, find_free_port, require_program, wait_until

DEPLOY_DIRECTORY = ROOT / "deploy"


def run_program(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def get_stdout(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_valid_settings(environment):
    assert environment
    for variable, text in environment.items():
        name = variable.removeprefix(ENVIRONMENT_PREFIX).lower()
        assert name in SETTING_SPECS
        convert_setting(name, text, variable)


def test_compose_is_valid_and_matches_the_prometheus_and_grafana_configuration():
    compose = (
        require_program("docker-compose", "docker-compose 2 or later"),
        "-f",
        DEPLOY_DIRECTORY / "compose.yaml",
    )
    services = json.loads(get_stdout(run_program(*compose, "config", "--format", "json")))[
        "services"
    ]

    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all(Path(volume["source"]).is_dir() for volume in service.get("volumes", []))
    for name in ("stream-bandit", "traffic"):
        build = services[name]["build"]
        assert Path(build["context"], build["dockerfile"]).is_file()
        assert_valid_settings(services[name]["environment"])
    addresses = {
        f"{name}:{port['target']}"
        for name, service in services.items()
        for port in service.get("ports", [])
    }
    [job] = yaml.safe_load((DEPLOY_DIRECTORY / "prometheus/prometheus.yml").read_text())[
        "scrape_configs"
    ]
    datasources_text = (
        DEPLOY_DIRECTORY / "grafana/provisioning/datasources/prometheus.yaml"
    ).read_text()
    assert job["static_configs"][0]["targets"][0] in addresses
    assert (
        yaml.safe_load(datasources_text)["datasources"][0]["url"].removeprefix("http://")
        in addresses
    )


@pytest.fixture
def run_kubectl(start_program, tmp_path):
    """Runs kubectl against a private API server on loopback, with no nodes."""
    etcd_program = require_program("etcd", "etcd")
    server_program = require_program("kube-apiserver", "kubernetes-server")
    kubectl_program = require_program("kubectl", "kubernetes-client")
    token = secrets.token_hex()
    etcd_url = f"http://127.0.0.1:{find_free_port()}"
    etcd_peer_url = f"http://127.0.0.1:{find_free_port()}"
    port = find_free_port()
    key_path = tmp_path / "accounts.key"
    tokens_path = tmp_path / "tokens.csv"
    config_path = tmp_path / "kubeconfig"
    get_stdout(run_program(require_program("openssl", "openssl"), "genrsa", "-out", key_path, 2048))
    tokens_path.write_text(f"{token},test,test,system:masters\n")
    config_path.touch()
    start_program(
        etcd_program,
        f"--data-dir={tmp_path}/etcd",
        "--unsafe-no-fsync",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls={etcd_peer_url}",
        f"--initial-advertise-peer-urls={etcd_peer_url}",
        f"--initial-cluster=default={etcd_peer_url}",
    )
    process = start_program(
        server_program,
        f"--etcd-servers={etcd_url}",
        f"--cert-dir={tmp_path}",
        f"--token-auth-file={tokens_path}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        f"--service-account-key-file={key_path}",
        f"--service-account-signing-key-file={key_path}",
        "--service-account-issuer=https://127.0.0.1",
        "--authorization-mode=RBAC",
    )

    def run_kubectl(*arguments, **options):
        connection_flags = (
            f"--kubeconfig={config_path}",
            f"--cache-dir={tmp_path}/cache",
            f"--token={token}",
            f"--server=https://127.0.0.1:{port}",
            f"--certificate-authority={tmp_path}/apiserver.crt",
        )
        return run_program(kubectl_program, *connection_flags, *arguments, **options)

    def is_ready():
        assert process.poll() is None
        return run_kubectl("get", "namespace", "default").returncode == 0

    wait_until(is_ready, timeout=120, description="the API server")
    yield run_kubectl
    process.kill()


def test_a_real_api_server_accepts_the_manifests_as_restricted_pods(run_kubectl):
    get_stdout(
        run_kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
    )
    manifests = get_stdout(run_kubectl("kustomize", DEPLOY_DIRECTORY / "kubernetes"))

    def apply_manifests(text):
        strict_flags = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
        return run_kubectl("apply", *strict_flags, "-f", "-", input=text)

    # The namespace label propagates to the server's admission cache asynchronously.
    root_manifests = manifests.replace("runAsNonRoot: true", "runAsNonRoot: false")
    wait_until(
        lambda: "PodSecurity" in apply_manifests(root_manifests).stderr,
        description="a root pod to be rejected",
    )
    assert (
        "unknown field" in apply_manifests(manifests.replace("readinessProbe", "readyProbe")).stderr
    )
    assert get_stdout(apply_manifests(manifests)).count("created") == 4
    [config_map] = [
        manifest for manifest in yaml.safe_load_all(manifests) if manifest["kind"] == "ConfigMap"
    ]
    assert_valid_settings(config_map["data"])
