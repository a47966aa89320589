"""Draws simulated regret over time, with the true and the detected changes."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_bandit.evaluation.scenario import Scenario
from stream_bandit.evaluation.simulation import Outcome
from stream_bandit.evaluation.trial import compute_curve_steps

_MAX_FULL_HEIGHT_LINES = 30  # With more changes, full-height lines would hide the curves.


def draw_regret(
    scenarios: Mapping[str, Scenario], results: Mapping[str, Mapping[str, Outcome]]
) -> Figure:
    """Draw one panel for each scenario."""
    figure = Figure(figsize=(9, 3.6 * len(scenarios)), dpi=110, layout="constrained")
    panels = figure.subplots(len(scenarios), squeeze=False)[:, 0]
    for axes, (name, scenario) in zip(panels, scenarios.items(), strict=True):
        _draw_panel(axes, scenario, results[name])
        axes.set_title(name, loc="left", parse_math=False)
    return figure


def _draw_panel(axes: Axes, scenario: Scenario, outcomes: Mapping[str, Outcome]) -> None:
    steps = compute_curve_steps(scenario.horizon)
    change_steps = scenario.changes
    for name, outcome in outcomes.items():
        mean, low, high = np.array(outcome.curve).T
        [line] = axes.plot(steps, mean, label=name)
        axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        # `change.step` counts rewards, which lag the choices by `scenario.delay`.
        detection_steps = [change.step + scenario.delay for change in outcome.runs[0].changes]
        heights = np.interp(detection_steps, steps, mean)
        axes.scatter(detection_steps, heights, color=line.get_color(), marker="v", zorder=3)
    axes.scatter([], [], color="grey", marker="v", label="detected in the first run")
    axes.vlines(
        change_steps,
        0,
        1 if len(change_steps) <= _MAX_FULL_HEIGHT_LINES else 0.03,
        transform=axes.get_xaxis_transform(),
        colors="grey",
        linestyles="dotted",
        label="true change",
    )
    axes.set(xlabel="step", ylabel="mean pseudo-regret, 95% band", xlim=(0, scenario.horizon))
    axes.set_ylim(bottom=0)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
