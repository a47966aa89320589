"""Runs the `stream-bandit` command as `python -m stream_bandit_connectors`."""

from stream_bandit_connectors.cli import main

if __name__ == "__main__":
    main(prog_name="stream-bandit")
