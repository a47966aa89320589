"""`stream-bandit replay`."""

from typing import TYPE_CHECKING, Any

import click

from stream_bandit_connectors.commands.policy_specs import build_policies, policy_option
from stream_bandit_connectors.config import add_setting_options, load_settings
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.files import conflicts
from stream_bandit_connectors.settings import FIELD_SETTINGS

if TYPE_CHECKING:
    from stream_bandit.evaluation.log_replay import Replay
    from stream_bandit_connectors.formats.logged_choices import LoggedChoices

_LEARNING_SETTINGS = ("arms", "seed", "reward_range", "minimize", "clip", "wait", "unanswered")


@click.command("replay")
@click.option(
    "--input",
    "input_paths",
    metavar="FILE",
    multiple=True,
    help="A JSON Lines or CSV log; - is standard input. Repeat for the service's input and output.",
)
@add_setting_options((*_LEARNING_SETTINGS, *FIELD_SETTINGS))
@click.option(
    "--propensity-field",
    metavar="TEXT",
    help="The field that holds the probability of the logged arm.  [default: propensity]",
)
@click.option("--bandit", metavar="NAME", help="The bandit to replay, if the log has several.")
@policy_option
def handle_replay_command(
    input_paths: tuple[str, ...],
    specs: tuple[str, ...],
    propensity_field: str | None,
    bandit: str | None,
    **flags: Any,
) -> None:
    """Estimate from a log of choices and rewards what other policies would have earned."""
    settings = load_settings(flags)
    if not input_paths and settings.input is not None:
        input_paths = (settings.input,)
    if not input_paths or not all(input_paths):
        raise ServiceError("give --input FILE, or - for standard input")
    conflicts.check_file_conflicts(
        inputs=[
            *map(conflicts.describe_input, input_paths),
            conflicts.describe_file("--config", flags["config"]),
        ],
        outputs=[conflicts.STANDARD_OUTPUT],
    )

    from stream_bandit import evaluation
    from stream_bandit.engine import validate_settings
    from stream_bandit_connectors.formats.logged_choices import LoggedChoices

    try:
        validate_settings(settings)
        log = LoggedChoices(settings, bandit)
        log.read_logs(input_paths, propensity_field)
        _print_warnings(log)
        if not log.arms:
            raise ServiceError(f"{' with '.join(input_paths)} {_describe_empty_log(log, bandit)}")
        bandit_settings = log.bandit_settings
        result = evaluation.replay(
            log.arms,
            log.rewards,
            build_policies(
                specs,
                len(log.arms),
                reward_range=bandit_settings.reward_range,
                minimize=bandit_settings.minimize,
            ),
            propensities=log.propensities or None,
            minimize=bandit_settings.minimize,
            seed=bandit_settings.seed % 2**62,
        )
    except (ArithmeticError, ValueError) as error:  # River's policies may overflow.
        raise ServiceError(str(error)) from None
    _print_report(result, len(set(log.arms)))
    if not log.propensities:
        click.echo(
            "No propensities were read, so each arm's frequency in the log is used. That is valid "
            "only if the logged choices ignored time and context. See --propensity-field."
        )


def _print_warnings(log: LoggedChoices) -> None:
    if log.skipped_count:
        message = f"Rows skipped: {log.skipped_count:,}. The first, at {log.first_error}"
        click.echo(message, err=True)
    if log.arms and log.join.unanswered_count:
        settings = log.bandit_settings
        treatment = "counted as the worst" if settings.unanswered == "worst" else "ignored"
        click.echo(
            f"Choices without a reward, {treatment}: {log.join.unanswered_count:,}. Of these, "
            f"{log.join.late_count:,} had one after --wait ({settings.wait:g} s).",
            err=True,
        )


def _describe_empty_log(log: LoggedChoices, bandit: str | None) -> str:
    """Explain why the log has no rows. The result follows the names of the inputs."""
    join = log.join
    suffix = "" if bandit is None else f" for bandit {bandit!r}"
    if join.choices and not join.rewards and not join.invalid_reward_ids:
        return (
            f"has choices but no rewards{suffix}. The service's output holds no rewards: add its "
            "input with another --input"
        )
    if join.has_unpaired_choices:
        return (
            f"has choices{suffix} that follow rewards with an arm, and the next reward does not "
            "always name the chosen arm, so the propensities are unknown. If the choices answer "
            "requests, include those. Otherwise, replay the rewards without the choices"
        )
    if join.late_count:
        return f"has no rewards{suffix} within --wait ({log.bandit_settings.wait:g} s)"
    return f"has no usable rewards{suffix}"


def _print_report(result: Replay, arm_count: int) -> None:
    from stream_bandit_connectors.commands.comparison_table import print_table

    rows = []
    for spec, estimate in result.estimates.items():
        reward_cells = ["-", "-"]
        if (reward := estimate.reward) is not None:
            reward_cells = [f"{reward.mean:.4g}", f"{reward.low:.4g} to {reward.high:.4g}"]
        rows.append([spec, *reward_cells, f"{estimate.matched:,}", f"{estimate.learned:,}"])
    title = f"rows: {result.rows:,}, arms: {arm_count:,}, logged reward: {result.logged_reward:.4g}"
    print_table(title, ["Policy", "Reward", "95% interval", "Matched", "Learned"], rows)
    click.echo(result.verdict)
    for spec, estimate in result.estimates.items():
        if estimate.has_anomalous_coverage:
            explanation = (
                "its estimate is unreliable"
                if estimate.has_low_coverage
                else "the rows are not independent draws, or the propensities are too low"
            )
            click.echo(
                f"The log holds the choices of {spec} {estimate.coverage:.2g} times as often as "
                f"the propensities imply: {explanation}."
            )
