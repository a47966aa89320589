"""The `stream-bandit run` command."""

import contextlib
import gc
from typing import Any

import click

from stream_bandit_connectors.config import add_setting_options, load_settings
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.files import conflicts
from stream_bandit_connectors.settings import Settings
from stream_bandit_connectors.signals import install_stop_handlers

DEFAULT_PORT = 9464


@click.command("run")
@add_setting_options()
def handle_run_command(**flags: Any) -> None:
    """Learn from rewards in a file or on Kafka, and emit choices and changes.

    Give --input, or --bootstrap-servers and --topic. Each flag is also a key in the --config file,
    and an environment variable such as STREAM_BANDIT_REWARD_RANGE.
    """
    settings = load_settings(flags)
    _check_input_mode(settings)
    conflicts.check_file_conflicts(
        inputs=[
            conflicts.describe_input(settings.input),
            conflicts.describe_file("--config", flags["config"]),
        ],
        outputs=[
            conflicts.describe_state(settings.state),
            conflicts.describe_output(settings.output),
        ],
    )
    stop_event = install_stop_handlers()

    from stream_bandit.engine import validate_settings
    from stream_bandit.storage.errors import StateError
    from stream_bandit_connectors.monitoring.monitor import Monitor

    try:
        validate_settings(settings)
    except ValueError as error:
        raise ServiceError(str(error)) from None
    _configure_gc()
    monitor = Monitor(settings.max_series)
    port = DEFAULT_PORT if settings.port is None and settings.input is None else settings.port
    with contextlib.ExitStack() as stack:
        if port is not None:
            from stream_bandit_connectors.http.server import serve_http

            stack.enter_context(serve_http(monitor, settings.host, port))
        try:
            if settings.input is None:
                from stream_bandit_connectors.kafka.service import run_kafka

                run_kafka(settings, monitor, stop_event)
                return
            from stream_bandit_connectors.files.service import run_file

            summary = run_file(settings.input, settings, monitor, stop_event)
        except StateError as error:
            raise ServiceError(str(error)) from None
    click.echo(summary, err=True)
    if summary.has_only_rejections and (rejection := summary.first_rejection):
        raise ServiceError(f"every event was rejected. At {rejection.source}: {rejection.detail}")


def _check_input_mode(settings: Settings) -> None:
    if settings.input is not None and (settings.bootstrap_servers or settings.topic):
        raise ServiceError("give either --input or the Kafka settings, not both")
    if settings.input is None and not (settings.bootstrap_servers and settings.topic):
        raise ServiceError("give --input FILE, or --bootstrap-servers HOST:PORT and --topic NAME")
    if settings.input is None and (settings.state or settings.output):
        raise ServiceError("--state and --output are for files; on Kafka, topics hold both")


def _configure_gc() -> None:
    """Collect rarely: events create no reference cycles, and a collection traverses the bandits."""
    gc.freeze()
    gc.set_threshold(100_000, 20, 20)
