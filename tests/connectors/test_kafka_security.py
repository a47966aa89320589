"""TLS, SASL and ACLs against a real broker."""

import os
import socketserver
import subprocess
import threading

import pytest
from confluent_kafka.admin import AclBinding

from tests.support.broker import Broker
from tests.support.processes import require_program, run_command
from tests.support.service import DRIVERS, build_kafka_flags, stop_process

PASSWORD = "correct-horse"


def create_certificate(directory, name):
    key = directory / f"{name}.key"
    certificate = directory / f"{name}.pem"
    command = [
        require_program("openssl", "OpenSSL"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
    ]
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1", "-days", "2"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*command, *subject, *files], check=True, capture_output=True)
    return key, certificate


@pytest.fixture(scope="module")
def secure_broker(tmp_path_factory):
    directory = tmp_path_factory.mktemp("secure-broker")
    key, certificate = create_certificate(directory, "broker")
    (directory / "store.pem").write_text(key.read_text() + certificate.read_text())
    login_module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    users = f'user_app="{PASSWORD}" user_restricted="{PASSWORD}"'
    properties = [
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={directory / 'store.pem'}",
        "sasl.enabled.mechanisms=PLAIN",
        f"listener.name.client.plain.sasl.jaas.config={login_module} required {users};",
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:app;User:ANONYMOUS",
    ]
    client_settings = {
        "security.protocol": "sasl_ssl",
        "ssl.ca.location": str(certificate),
        "sasl.mechanism": "PLAIN",
        "sasl.username": "app",
        "sasl.password": PASSWORD,
    }
    broker = Broker(
        directory,
        ["--protocol", "SASL_SSL", *(f"--set={entry}" for entry in properties)],
        client_settings,
    )
    yield broker
    broker.stop()


def build_run_arguments(broker, topic, ca_path, username="app"):
    security = "--security-protocol", "sasl_ssl", "--sasl-username", username
    return (
        "run",
        *build_kafka_flags(broker, topic),
        "--port",
        0,
        *security,
        "--ssl-cafile",
        ca_path,
    )


def build_environment(password):
    return {**os.environ, "STREAM_BANDIT_SASL_PASSWORD": password}


@DRIVERS
def test_the_service_runs_over_tls_with_sasl(secure_broker, start_process, driver):
    topic = secure_broker.create_topic()
    secure_broker.produce_events(topic, [{"arm": "a", "reward": 1}] * 10)
    command = build_run_arguments(secure_broker, topic, secure_broker.data_directory / "broker.pem")
    process = start_process(*command, "--driver", driver, env=build_environment(PASSWORD))
    assert len(secure_broker.read_events(f"{topic}.choices", 10)) == 10
    stop_process(process)
    assert PASSWORD not in process.log.read_text()
    segment_paths = list(
        (secure_broker.data_directory / "log").glob(f"stream-bandit.{topic}.state-0/*.log")
    )
    assert segment_paths
    assert not any(PASSWORD.encode() in path.read_bytes() for path in segment_paths)


def grant_permissions(broker, topic, omitted_permission=None):
    """Give the user `restricted` the permissions that docs/kafka.md lists."""
    group = f"stream-bandit.{topic}"
    permissions = {
        "input": ("TOPIC", topic, "LITERAL", "READ"),
        "output": ("TOPIC", f"{topic}.", "PREFIXED", "WRITE"),
        "create output": ("TOPIC", f"{topic}.", "PREFIXED", "CREATE"),
        "create internal": ("TOPIC", f"{group}.", "PREFIXED", "CREATE"),
        "read internal": ("TOPIC", f"{group}.", "PREFIXED", "READ"),
        "write internal": ("TOPIC", f"{group}.", "PREFIXED", "WRITE"),
        "configs": ("TOPIC", f"{group}.state", "LITERAL", "DESCRIBE_CONFIGS"),
        "group": ("GROUP", group, "LITERAL", "READ"),
        "transactions": ("TRANSACTIONAL_ID", f"{group}.", "PREFIXED", "WRITE"),
    }
    bindings = [
        AclBinding(*resource, "User:restricted", "*", operation, "ALLOW")
        for name, (*resource, operation) in permissions.items()
        if name != omitted_permission
    ]
    broker.call_admin(
        lambda admin: [future.result(30) for future in admin.create_acls(bindings).values()]
    )


@DRIVERS
def test_the_documented_permissions_suffice(secure_broker, start_process, driver):
    topic = secure_broker.create_topic(2)
    grant_permissions(secure_broker, topic)
    secure_broker.produce_events(topic, [{"arm": "a", "reward": 1}] * 10)
    command = build_run_arguments(
        secure_broker, topic, secure_broker.data_directory / "broker.pem", "restricted"
    )
    process = start_process(*command, "--driver", driver, env=build_environment(PASSWORD))
    assert len(secure_broker.read_events(f"{topic}.choices", 10)) == 10
    stop_process(process)


@pytest.mark.parametrize(
    ("omitted_permission", "driver", "expected"),
    [
        ("configs", "kafka-python", "DescribeConfigs permission on topic stream-bandit.{}.state"),
        ("create output", "kafka-python", "Create permission on topic {}.choices"),
        ("input", "kafka-python", "Describe permission on topic {}"),
        *(
            (omitted_permission, driver, expected)
            for driver in ("kafka-python", "confluent")
            for omitted_permission, expected in [
                ("group", "Read on the group stream-bandit.{}"),
                ("transactions", "Write on transactional ids with the prefix stream-bandit.{}."),
                ("write internal", "Write on the topics"),
            ]
        ),
    ],
)
def test_a_missing_permission_is_named(secure_broker, omitted_permission, driver, expected):
    topic = secure_broker.create_topic()
    grant_permissions(secure_broker, topic, omitted_permission)
    command = build_run_arguments(
        secure_broker, topic, secure_broker.data_directory / "broker.pem", "restricted"
    )
    result = run_command(*command, "--driver", driver, env=build_environment(PASSWORD))
    assert result.returncode == 1
    assert expected.format(topic) in result.stderr
    assert "Traceback" not in result.stderr


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(secure_broker):
    command = build_run_arguments(secure_broker, "t", secure_broker.data_directory / "broker.pem")
    result = run_command(*command, "--connect-timeout", 3, env=build_environment("battery-staple"))
    assert result.returncode == 1
    assert "Invalid username or password" in result.stderr, result.stderr
    assert "battery-staple" not in result.stderr


class DisconnectingHandler(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(65_536)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ((), "Is security-protocol right"),
        (("--security-protocol", "sasl_plaintext", "--sasl-username", "app"), "or password"),
    ],
)
def test_the_error_for_an_immediate_disconnect_lists_the_likely_causes(options, hint):
    with socketserver.TCPServer(("127.0.0.1", 0), DisconnectingHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kafka_flags = "--bootstrap-servers", f"127.0.0.1:{server.server_address[1]}", "--topic", "t"
        env = build_environment(PASSWORD) if options else dict(os.environ)
        result = run_command(
            "run", *kafka_flags, "--port", 0, "--connect-timeout", 2, *options, env=env
        )
        server.shutdown()
    assert result.returncode == 1
    assert hint in result.stderr


def test_an_untrusted_broker_is_an_error(secure_broker, tmp_path):
    _, untrusted_certificate = create_certificate(tmp_path, "untrusted")
    command = build_run_arguments(secure_broker, "t", untrusted_certificate)
    result = run_command(*command, "--connect-timeout", 3, env=build_environment(PASSWORD))
    assert result.returncode == 1
    assert "certificate verify failed" in result.stderr
