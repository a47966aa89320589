"""Builds the JSON that the live page polls. It runs on HTTP threads, from a monitor's snapshot."""

import heapq
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stream_bandit.engine import BanditStats
from stream_bandit_connectors.change_text import format_change
from stream_bandit_connectors.monitoring.counter_table import Column
from stream_bandit_connectors.monitoring.history import History, Point
from stream_bandit_connectors.monitoring.monitor import Monitor, MonitorSnapshot

type Json = dict[str, Any]

MAX_LISTED_BANDITS = 50
MAX_CHARTED_ARMS = 8
MAX_COMPARED_BANDITS = 4


def build_page_data(monitor: Monitor, bandit: str | None, search: str, span: int) -> Json:
    """Describe the worker, the bandits that match `search`, and `bandit` or else a default one."""
    snapshot = monitor.snapshot
    histories = snapshot.histories
    compared_names = sorted(histories) if snapshot.bandit_count <= MAX_COMPARED_BANDITS else []
    if bandit is None:
        bandit = next(iter(compared_names or histories), None)
    elif snapshot.has_bandit(bandit):
        monitor.watch_bandit(bandit)
    history = histories.get(bandit or "")
    return {
        "now": time.time(),
        "caption": monitor.caption,
        "ready": monitor.is_ready and not monitor.is_stalled,
        "bandits": snapshot.bandit_count,
        "openChoices": snapshot.open_choice_count,
        "rejected": snapshot.rejected_counts.total(),
        "lag": sum(monitor.lag.values()) if monitor.lag else None,
        "listed": _search_bandits(snapshot, search),
        "changes": [
            {"bandit": entry.bandit, "time": entry.time, "text": format_change(entry.change)}
            for entry in reversed(snapshot.changes)
        ],
        "isHeld": bandit is not None and snapshot.has_bandit(bandit),
        "bandit": history and _describe_bandit(history, span),
        "compared": [
            {"name": name, **_describe_regret(list(histories[name].points_by_span[span]))}
            for name in compared_names
        ],
    }


def _search_bandits(snapshot: MonitorSnapshot, search: str) -> list[Json]:
    """The most active bandits whose names contain `search`, sorted by name."""
    query = search.casefold()
    matches = []
    for table in snapshot.tables:
        # The run loop may remove rows between these two reads.
        rows = table.rows
        names = table.names[: min(table.published_count, len(rows))]
        indexes = np.arange(len(names))
        if query:
            indexes = indexes[np.array([query in name.casefold() for name in names], dtype=bool)]
        top_indexes = indexes[np.argsort(-rows[indexes, Column.ACTIVITY])[:MAX_LISTED_BANDITS]]
        matches += [(names[index], rows[index].tolist()) for index in top_indexes]
    # An exact match is always listed, however many more active bandits match too.
    for table in snapshot.tables:
        rows = table.rows
        index = table.rows_by_name.get(search, len(rows))
        if index < len(rows) and search not in dict(matches):
            matches.append((search, rows[index].tolist()))
    top_matches = heapq.nlargest(
        MAX_LISTED_BANDITS, matches, lambda match: (match[0] == search, match[1][Column.ACTIVITY])
    )
    return [
        _describe_row(name, row, snapshot.histories.get(name)) for name, row in sorted(top_matches)
    ]


def _describe_row(name: str, row: list[float], history: History | None) -> Json:
    return {
        "name": name,
        "rewards": row[Column.REWARD_COUNT],
        "episode": row[Column.EPISODE],
        "leader": history and _find_leader(history.latest.stats),
    }


def _find_leader(stats: BanditStats) -> str | None:
    sign = -1 if stats.minimize else 1
    scores = {
        name: (arm.is_good, sign * arm.mean)
        for name, arm in stats.arms.items()
        if arm.mean is not None
    }
    return max(scores, key=scores.__getitem__, default=None)


def _describe_bandit(history: History, span: int) -> Json:
    series = history.latest
    stats = series.stats
    points = list(history.points_by_span[span])
    leader = _find_leader(stats)
    return {
        "name": stats.name,
        "policy": stats.policy_class_name,
        "leader": leader,
        "leaderMean": None if leader is None else stats.arms[leader].mean,
        "episode": stats.episode,
        "episodeStart": series.episode_start,
        "episodeLength": stats.episode_length,
        "rewards": sum(arm.reward_count for arm in (*stats.arms.values(), stats.retired_arms)),
        "unanswered": stats.unanswered_count,
        "estimatedRegret": stats.estimated_regret,
        "trueRegret": stats.pseudo_regret,
        "armCount": len(stats.arms),
        "changeTimes": [
            after.time
            for before, after in itertools.pairwise(points)
            if after.episode > before.episode
        ],
        "arms": _describe_arms(stats, points, leader),
        **_describe_regret(points),
    }


def _describe_arms(stats: BanditStats, points: list[Point], leader: str | None) -> list[Json]:
    """The charts of the leader and of the arms with the most traffic."""
    means = _collect_arm_values(points, lambda point: point.arm_means)
    total_traffic = _compute_increments([point.traffic for point in points])
    traffic = {
        name: _compute_increments(counts)
        for name, counts in _collect_arm_values(points, lambda point: point.arm_traffic).items()
        if name in stats.arms
    }
    charted_names = heapq.nlargest(
        MAX_CHARTED_ARMS, traffic, lambda name: (name == leader, int(np.nansum(traffic[name])))
    )
    return [
        {
            "name": name,
            "mean": stats.arms[name].mean,
            "good": stats.arms[name].is_good,
            "means": means[name],
            "shares": [
                count / total if total > 0 and count >= 0 else None
                for count, total in zip(traffic[name], total_traffic, strict=True)
            ],
        }
        for name in sorted(charted_names)
    ]


def _describe_regret(points: list[Point]) -> Json:
    return {
        "times": [point.time for point in points],
        "estimates": [point.estimated_regret for point in points],
        "regrets": [point.pseudo_regret for point in points],
    }


def _collect_arm_values(
    points: list[Point], get_values: Callable[[Point], Sequence[float]]
) -> dict[str, list[float]]:
    """For each arm, one value per point. It is NaN where the point lacks the arm."""
    values_by_arm: dict[str, list[float]] = {}
    for index, point in enumerate(points):
        for name, value in zip(point.arm_names, get_values(point), strict=True):
            if name not in values_by_arm:
                values_by_arm[name] = [math.nan] * len(points)
            values_by_arm[name][index] = value
    return values_by_arm


def _compute_increments(counts: Sequence[float]) -> list[float]:
    return [math.nan, *(after - before for before, after in itertools.pairwise(counts))]
