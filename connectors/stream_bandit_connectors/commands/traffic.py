"""`stream-bandit traffic`."""

from typing import Any

import click

from stream_bandit_connectors.commands.demo import duration_option
from stream_bandit_connectors.config import add_setting_options, load_settings
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.settings import CONNECTION_SETTINGS
from stream_bandit_connectors.signals import install_stop_handlers

_SETTING_NAMES = [name for name in CONNECTION_SETTINGS if name not in ("group", "driver")]


@click.command("traffic")
@click.option(
    "--rate",
    type=click.IntRange(1, 100_000),
    default=600,
    show_default=True,
    metavar="N",
    help="Payments per second.",
)
@duration_option
@add_setting_options([*_SETTING_NAMES, "choices_topic"])
def handle_traffic_command(rate: int, duration: float, **flags: Any) -> None:
    """Send simulated payments through a service on Kafka: request, read the choice, report.

    It creates --topic if that is missing, and then waits for the service.
    """
    settings = load_settings(flags)
    if not (settings.bootstrap_servers and settings.topic):
        raise ServiceError("give --bootstrap-servers HOST:PORT and --topic NAME")
    stop_event = install_stop_handlers()

    from stream_bandit_connectors.demo.client import send_traffic

    checkout = send_traffic(settings, rate, duration, stop_event)
    counts = f"{checkout.payment_count:,} paid, {checkout.cancel_count:,} cancelled"
    click.echo(f"{checkout.request_count:,} requests: {counts}", err=True)
    if checkout.request_count and not checkout.payment_count:
        raise ServiceError("no choice was received: is `stream-bandit run` reading this topic?")
