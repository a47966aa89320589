"""The time series behind the live page's charts, in bounded memory."""

import math
from array import array
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from stream_bandit_connectors.monitoring.counter_resets import was_bandit_reset
from stream_bandit_connectors.monitoring.labelled_series import LabelledSeries

# The sampling interval for each time span of the charts. Both are in seconds.
INTERVALS_BY_SPAN = {300: 1, 7200: 30}


class Point(NamedTuple):
    """An unknown value is NaN. Traffic counts choices, or rewards if there are no choices."""

    time: float
    episode: int
    estimated_regret: float
    pseudo_regret: float
    traffic: int
    arm_names: tuple[str, ...]
    arm_means: array[float]
    arm_traffic: array[float]


class History:
    """One bandit. Other threads read `latest`, and copy `points_by_span` before they iterate."""

    def __init__(self, series: LabelledSeries) -> None:
        self.latest = series
        self.points_by_span = {
            span: deque[Point](maxlen=span // interval + 1)
            for span, interval in INTERVALS_BY_SPAN.items()
        }
        self._arm_names: tuple[str, ...] = ()

    def record_series(self, series: LabelledSeries, now: float) -> None:
        self.latest = series
        point = None
        for span, points in self.points_by_span.items():
            interval = INTERVALS_BY_SPAN[span]
            if not points or points[-1].time // interval < now // interval:
                point = point or self._build_point(now)
                points.append(point)

    def _build_point(self, now: float) -> Point:
        stats = self.latest.stats
        if self._arm_names != (arm_names := tuple(self.latest.arm_baselines)):
            self._arm_names = arm_names  # Points share one tuple while the arms are unchanged.
        has_choices = any(arm.choice_count for arm in stats.arms.values())
        traffic = {
            name: arm.choice_count if has_choices else arm.reward_count
            for name, arm in stats.arms.items()
        }
        retired = stats.retired_arms
        retired_traffic = retired.choice_count if has_choices else retired.reward_count
        return Point(
            time=now,
            episode=stats.episode,
            estimated_regret=stats.estimated_regret,
            pseudo_regret=_replace_none(stats.pseudo_regret),
            traffic=sum(traffic.values()) + retired_traffic,
            arm_names=self._arm_names,
            arm_means=array("d", [_replace_none(stats.arms[name].mean) for name in arm_names]),
            arm_traffic=array("d", [traffic[name] for name in arm_names]),
        )


def update_histories(
    histories: dict[str, History], all_series: Iterable[LabelledSeries], now: float
) -> dict[str, History]:
    """Return the histories of the bandits in `all_series` only, extended to `now`."""
    updated = {}
    for series in all_series:
        history = histories.get(series.stats.name)
        if history is None or was_bandit_reset(history.latest.stats, series.stats):
            history = History(series)
        updated[series.stats.name] = history
        history.record_series(series, now)
    return updated


def _replace_none(value: float | None) -> float:
    return math.nan if value is None else value
