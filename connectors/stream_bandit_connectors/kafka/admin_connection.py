"""An admin client that is replaced after each failure, which discards its cached metadata."""

import logging
import os
import time
from collections.abc import Callable
from typing import Any

from kafka import KafkaAdminClient, errors
from msgspec.structs import replace

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.kafka.drivers.kafka_python import (
    build_client_options,
    capture_logs,
    is_permanent_error,
)
from stream_bandit_connectors.kafka.drivers.kafka_python_patches import create_client
from stream_bandit_connectors.kafka.watchdog import call_with_timeout, discard_client
from stream_bandit_connectors.settings import Settings

_REQUEST_TIMEOUT_SECONDS = 5.0
_RETRY_TIMEOUT_SECONDS = 10.0
_RETRY_BACKOFF_SECONDS = 0.1
_CLIENT_ERRORS = errors.KafkaError, OSError


class AdminConnection:
    def __init__(self, settings: Settings) -> None:
        _validate_security_settings(settings)
        # An unresponsive bootstrap server consumes a whole attempt, so allow several attempts.
        attempt_timeout_seconds = min(max(settings.connect_timeout / 3, 1), 10)
        self._settings = replace(settings, connect_timeout=attempt_timeout_seconds)
        self._discovered_servers: tuple[str, ...] = ()
        self._client: Any = None
        log_arguments: list[object] = []

        def collect_arguments(record: logging.LogRecord) -> None:
            log_arguments.extend(record.args or ())

        try:
            with capture_logs("kafka.net.manager", collect_arguments):
                self.discover_brokers(settings.connect_timeout)
        except _CLIENT_ERRORS as error:
            # `error` is only a timeout. Report a logged permanent error, or else the first one.
            failures = [item for item in log_arguments if isinstance(item, Exception)]
            cause = max(failures, key=is_permanent_error, default=error)
            raise ServiceError(
                f"cannot connect to Kafka at {', '.join(settings.bootstrap_servers)} "
                f"({settings.security_protocol}): {cause}{_get_connection_hint(cause, settings)}"
            ) from None

    def close(self) -> None:
        client = self._client
        self._client = None
        if client is not None:
            discard_client(client.close)

    def discover_brokers(self, retry_timeout_seconds: float = _RETRY_TIMEOUT_SECONDS) -> Settings:
        """Return settings that bootstrap from the live brokers: a configured one may have left."""
        cluster = self.send_request(
            KafkaAdminClient.describe_cluster, retry_timeout_seconds=retry_timeout_seconds
        )
        self._discovered_servers = tuple(
            ("[{host}]:{port}" if ":" in broker["host"] else "{host}:{port}").format_map(broker)
            for broker in cluster["brokers"]
        )
        servers = self._discovered_servers or self._settings.bootstrap_servers
        return replace(self._settings, bootstrap_servers=servers)

    def send_request[T](
        self,
        request: Callable[[Any], T],
        *,
        timeout_seconds: float = _REQUEST_TIMEOUT_SECONDS,
        retry_timeout_seconds: float = _RETRY_TIMEOUT_SECONDS,
    ) -> T:
        """Return `request(client)`. A transient error is retried for `retry_timeout_seconds`."""
        deadline = time.monotonic() + retry_timeout_seconds
        while True:
            try:
                return self._attempt_request(request, timeout_seconds)
            except _CLIENT_ERRORS as error:
                self.close()
                if is_permanent_error(error) or time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_BACKOFF_SECONDS)

    def _attempt_request[T](self, request: Callable[[Any], T], timeout_seconds: float) -> T:
        if (client := self._client) is None:
            servers = {*self._settings.bootstrap_servers, *self._discovered_servers}
            options = build_client_options(
                replace(self._settings, bootstrap_servers=tuple(sorted(servers)))
            )
            client = self._client = create_client(KafkaAdminClient, **options)
        return call_with_timeout(lambda: request(client), timeout_seconds, "an admin request")


def _get_connection_hint(cause: Exception, settings: Settings) -> str:
    """List likely causes: kafka-python drops an error response that arrives with a disconnect."""
    if "socket disconnected" not in str(cause):
        return ""
    if settings.sasl_username:
        return ". Invalid username or password, or the wrong sasl-mechanism or security-protocol?"
    return ". Is security-protocol right for this port?"


def _validate_security_settings(settings: Settings) -> None:
    tls_paths = list(
        filter(None, (settings.ssl_cafile, settings.ssl_certfile, settings.ssl_keyfile))
    )
    has_credentials = bool(settings.sasl_username and settings.sasl_password)
    if settings.security_protocol.startswith("sasl") != has_credentials:
        raise ServiceError(
            "SASL needs all of: security-protocol sasl_ssl or sasl_plaintext, sasl-username, and "
            "a password in STREAM_BANDIT_SASL_PASSWORD or the config file"
        )
    if tls_paths and not settings.security_protocol.endswith("ssl"):
        raise ServiceError("the TLS files would not be used: set security-protocol ssl or sasl_ssl")
    for path in tls_paths:
        if not os.access(path, os.R_OK):
            raise ServiceError(f"cannot read {path}")
