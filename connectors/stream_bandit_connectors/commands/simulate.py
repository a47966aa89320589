"""`stream-bandit simulate`."""

import functools
import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_bandit_connectors.commands.policy_specs import build_policies, policy_option
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.files import conflicts
from stream_bandit_connectors.files.permissions import check_access

if TYPE_CHECKING:
    from stream_bandit.evaluation.scenario import Scenario
    from stream_bandit.evaluation.simulation import Outcome

_MAX_PLOT_PANELS = 20


@click.command("simulate")
@click.argument("sources", metavar="[SCENARIO]...", nargs=-1)
@policy_option
@click.option(
    "--runs", type=click.IntRange(1), default=20, show_default=True, help="Runs of each policy."
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="The first run's seed."
)
@click.option("--workers", type=click.IntRange(1), help="Threads.  [default: one for each core]")
@click.option("--plot", metavar="FILE", help="Draw regret and changes to a PNG, SVG or PDF file.")
@click.option("--list", "list_only", is_flag=True, help="List the scenarios and families.")
def handle_simulate_command(
    sources: tuple[str, ...],
    specs: tuple[str, ...],
    runs: int,
    seed: int,
    workers: int | None,
    plot: str | None,
    list_only: bool,
) -> None:
    """Compare the regret of policies in simulation.

    A SCENARIO is a built-in name (by default, outage), a random one as FAMILY:SEED, or a JSON file.
    """
    from rich.console import Console
    from rich.progress import Progress

    from stream_bandit import evaluation

    if list_only:
        _list_scenarios()
        return
    conflicts.check_file_conflicts(
        inputs=[
            conflicts.describe_file("the scenario", path) for path in filter(_is_path, sources)
        ],
        outputs=[conflicts.describe_file("--plot", plot), conflicts.STANDARD_OUTPUT],
    )
    scenarios = {
        name: scenario
        for source in sources or ["outage"]
        for name, scenario in _load_scenarios(source).items()
    }
    if plot is not None:
        _validate_plot_path(plot, len(scenarios))
    policies = {
        name: build_policies(specs, scenario.horizon) for name, scenario in scenarios.items()
    }
    results = {}
    error_console = Console(stderr=True)
    for name, scenario in scenarios.items():
        with Progress(
            console=error_console, transient=True, disable=not error_console.is_terminal
        ) as progress:
            task = progress.add_task(
                "Simulating", total=scenario.horizon * runs * len(policies[name])
            )
            try:
                results[name] = evaluation.simulate(
                    scenario,
                    policies[name],
                    runs=runs,
                    first_seed=seed,
                    workers=workers,
                    on_steps=functools.partial(progress.advance, task),
                )
            except (ArithmeticError, ValueError) as error:  # River's policies may overflow.
                raise ServiceError(f"{name}: {error}") from None
        _print_table(name, scenario, results[name], runs)
    if plot is not None:
        from stream_bandit_connectors.regret_plot import draw_regret

        try:
            draw_regret(scenarios, results).savefig(plot)
        except OSError as error:
            raise ServiceError(f"cannot write {plot}: {error.strerror}") from None


def _is_path(source: str) -> bool:
    from stream_bandit.evaluation import BUILT_IN, FAMILIES

    return source not in BUILT_IN and source.partition(":")[0] not in FAMILIES


def _load_scenarios(source: str) -> dict[str, Scenario]:
    from stream_bandit.evaluation import BUILT_IN, FAMILIES, generate, parse_scenarios
    from stream_bandit.evaluation.scenario import DEFAULT_SCENARIO_NAME, MAX_FILE_BYTES

    if source in BUILT_IN:
        return {source: BUILT_IN[source]}
    family, _, seed = source.partition(":")
    try:
        if family in FAMILIES:
            if seed and not seed.isdecimal():
                raise ValueError(f"the seed must be an integer, as in {family}:7")
            return {source: generate(family, int(seed or 0))}
        with open(source, "rb") as file:
            scenarios = parse_scenarios(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise ServiceError(
            f"cannot read {source}: {error.strerror}. For the built-in scenarios, use --list"
        ) from None
    except ValueError as error:
        raise ServiceError(f"{source}: {error}") from None
    return {
        source if name == DEFAULT_SCENARIO_NAME else f"{source}: {name}": scenario
        for name, scenario in scenarios.items()
    }


def _validate_plot_path(path: str, panel_count: int) -> None:
    """Validate `--plot` before the simulation, which may be long."""
    if importlib.util.find_spec("matplotlib") is None:
        raise ServiceError('--plot needs matplotlib: pip install ".[plot]"')
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ServiceError(f"cannot write {path}: its name must end in .png, .svg or .pdf")
    check_access(Path(path) if os.path.exists(path) else Path(path).parent, os.W_OK)
    if not Path(path).parent.is_dir():
        raise ServiceError(f"cannot write {path}: there is no directory {Path(path).parent}")
    if panel_count > _MAX_PLOT_PANELS:
        raise ServiceError(f"--plot draws at most {_MAX_PLOT_PANELS} scenarios, not {panel_count}")


def _list_scenarios() -> None:
    from stream_bandit.evaluation import BUILT_IN, FAMILIES

    for name, scenario in BUILT_IN.items():
        click.echo(f"{name:20}{scenario.about}")
    for name, generate_scenario in FAMILIES.items():
        click.echo(f"{name + ':SEED':20}{generate_scenario.__doc__}")


def _print_table(name: str, scenario: Scenario, outcomes: dict[str, Outcome], runs: int) -> None:
    from stream_bandit_connectors.commands.comparison_table import print_table

    rows = []
    for spec, outcome in sorted(outcomes.items(), key=lambda item: item[1].pseudo_regret.mean):
        mean, low, high = outcome.pseudo_regret
        interval = f"{max(low, 0):,.1f} to {high:,.1f}" if runs > 1 else "-"
        switching_regret = outcome.switching_regret.mean
        alarm_count = outcome.changes_per_run
        rows.append(
            [spec, f"{mean:,.1f}", interval, f"{switching_regret:,.1f}", f"{alarm_count:.1f}"]
        )
    title = (
        f"{name} (arms: {scenario.n_arms:,}, steps: {scenario.horizon:,}, "
        f"changes: {len(scenario.changes):,}, runs: {runs:,})"
    )
    print_table(title, ["Policy", "Pseudo-regret", "95% interval", "Regret", "Alarms"], rows)
