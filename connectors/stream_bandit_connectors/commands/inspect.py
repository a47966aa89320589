"""The `stream-bandit inspect` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
import msgspec

from stream_bandit_connectors.config import add_setting_options, load_settings
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.files import conflicts
from stream_bandit_connectors.settings import CONNECTION_SETTINGS, Settings

if TYPE_CHECKING:
    from stream_bandit.engine import Engine


class ArmRow(msgspec.Struct):
    """One row of the table. The field names are the keys of the --json output."""

    bandit: str
    policy: str
    episode: int
    arm: str
    mean: float | None
    rewards: int
    choices: int
    open_choices: int
    good: bool


@click.command("inspect")
@click.option(
    "--bandit", "bandit_names", multiple=True, metavar="NAME", help="Show only this bandit."
)
@click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON line per arm, for all bandits."
)
@click.option(
    "--limit",
    default=100,
    show_default=True,
    type=click.IntRange(1),
    help="The maximum number of bandits in the table.",
)
@add_setting_options(("state", *CONNECTION_SETTINGS))
def handle_inspect_command(
    bandit_names: tuple[str, ...], as_json: bool, limit: int, **flags: Any
) -> None:
    """Show the bandits in a --state directory or in a Kafka group's state. It is read-only."""
    settings = load_settings(flags)
    conflicts.check_file_conflicts(
        inputs=[
            conflicts.describe_state(settings.state),
            conflicts.describe_file("--config", flags["config"]),
        ],
        outputs=[conflicts.STANDARD_OUTPUT],
    )

    from stream_bandit.storage.errors import StateError

    try:
        row_groups = [
            rows
            for engine in _restore_engines(settings)
            for rows in _build_row_groups(engine, bandit_names)
        ]
    except StateError as error:
        raise ServiceError(str(error)) from None
    if missing_names := set(bandit_names) - {rows[0].bandit for rows in row_groups}:
        raise ServiceError(f"there is no bandit {min(missing_names)!r}")
    row_groups.sort(key=lambda rows: (-sum(row.rewards for row in rows), rows[0].bandit))
    if as_json:
        all_rows = (row for rows in row_groups for row in rows)
        click.echo(msgspec.json.Encoder().encode_lines(all_rows), nl=False)
    else:
        _print_table(row_groups[:limit], total_bandit_count=len(row_groups))


def _restore_engines(settings: Settings) -> Iterator[Engine]:
    from stream_bandit.engine import Shard

    if settings.state is not None:
        from stream_bandit_connectors.files.store import read_store

        with read_store(settings.state) as records:
            if records:
                yield Shard.restore(records, settings=None)
    elif settings.bootstrap_servers and (settings.topic or settings.group):
        from stream_bandit_connectors.kafka.restore import read_group_state

        yield from (Shard.restore(records, settings=None) for records in read_group_state(settings))
    else:
        raise ServiceError("give --state DIR, or --bootstrap-servers with --topic or --group")


def _build_row_groups(engine: Engine, bandit_names: tuple[str, ...]) -> Iterator[list[ArmRow]]:
    """Yield the rows of each bandit in `bandit_names`, or of every bandit if that is empty."""
    open_choice_counts = engine.count_open_choices()
    for name in engine.bandit_names:
        if name in bandit_names or not bandit_names:
            stats = engine.get_bandit_stats(name)
            # Active arms come first.
            arms = {arm: stats.arms[arm] for arm in (*stats.active_arms, *stats.arms)}
            yield [
                ArmRow(
                    bandit=name,
                    policy=stats.policy_name,
                    episode=stats.episode,
                    arm=arm_name,
                    mean=arm.mean,
                    rewards=arm.reward_count,
                    choices=arm.choice_count,
                    open_choices=open_choice_counts[name, arm_name],
                    good=arm.is_good is not False and arm_name in stats.active_arms,
                )
                for arm_name, arm in arms.items()
            ]


def _print_table(row_groups: list[list[ArmRow]], total_bandit_count: int) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from stream_bandit_connectors.terminal import escape_control_characters

    number_columns = [
        Column(title, justify="right") for title in ("Mean", "Rewards", "Choices", "Open")
    ]
    label_columns = [
        Column(title, overflow="fold") for title in ("Bandit", "Policy", "Episode", "Arm")
    ]
    caption = None
    if total_bandit_count > len(row_groups):
        caption = f"The {len(row_groups):,} busiest of {total_bandit_count:,} bandits"
    table = Table(*label_columns, *number_columns, "Good", box=box.SIMPLE_HEAD, caption=caption)
    for rows in row_groups:
        bandit_cells = [
            escape_control_characters(rows[0].bandit),
            escape_control_characters(rows[0].policy),
            escape_control_characters(str(rows[0].episode)),
        ]
        for row in rows:
            mean = "-" if row.mean is None else f"{row.mean:.4g}"
            counts = [f"{count:,}" for count in (row.rewards, row.choices, row.open_choices)]
            table.add_row(
                *bandit_cells,
                escape_control_characters(row.arm),
                mean,
                *counts,
                "yes" if row.good else "no",
            )
            bandit_cells = [escape_control_characters("")] * 3  # Blank after a bandit's first row.
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # Avoids wrapping lines in a pipe or file.
    console.print(table)
