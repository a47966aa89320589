"""The `stream-bandit` command."""

import io
import logging
import sys

import click

from stream_bandit_connectors.commands.demo import handle_demo_command
from stream_bandit_connectors.commands.inspect import handle_inspect_command
from stream_bandit_connectors.commands.replay import handle_replay_command
from stream_bandit_connectors.commands.run import handle_run_command
from stream_bandit_connectors.commands.simulate import handle_simulate_command
from stream_bandit_connectors.commands.traffic import handle_traffic_command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="stream-bandit")
def main() -> None:
    """Bandits that notice when the best arm changes."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Arm and bandit names may have characters that the terminal's encoding does not support.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("stream_bandit_connectors").setLevel(logging.INFO)


main.add_command(handle_demo_command)
main.add_command(handle_run_command)
main.add_command(handle_simulate_command)
main.add_command(handle_replay_command)
main.add_command(handle_inspect_command)
main.add_command(handle_traffic_command)
