"""`stream-bandit demo`."""

import math

import click

from stream_bandit_connectors.commands.run import DEFAULT_PORT
from stream_bandit_connectors.signals import install_stop_handlers

duration_option = click.option(
    "--duration",
    type=click.FloatRange(0, min_open=True),
    default=math.inf,
    metavar="SECONDS",
    help="Stop after this much traffic.  [default: run until Ctrl-C]",
)


@click.command("demo")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help=f"The port of the page and /metrics.  [default: {DEFAULT_PORT}, or else a free one]",
)
@duration_option
@click.option(
    "--seed",
    type=click.IntRange(0, 2**31),
    default=1,
    metavar="N",
    help="Seeds the simulated payments and the policies.",
)
def handle_demo_command(port: int | None, duration: float, seed: int) -> None:
    """Watch three policies route simulated payments through outages. It needs no broker."""
    stop = install_stop_handlers()

    from stream_bandit_connectors.demo.service import run_demo

    run_demo(
        DEFAULT_PORT if port is None else port,
        is_port_fixed=port is not None,
        duration=duration,
        seed=seed,
        stop=stop,
    )
