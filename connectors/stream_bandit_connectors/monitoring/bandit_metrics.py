"""The metrics of bandits and arms, for both the service and embedded policies."""

import re
from collections.abc import Iterable, Iterator, Sequence

from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric

from stream_bandit.engine import CHANGE_TEST_NAMES
from stream_bandit_connectors.monitoring.counter_table import Column
from stream_bandit_connectors.monitoring.labelled_series import LabelledSeries

PREFIX = "stream_bandit_"
OTHER_LABEL = "other"

type FamilyType = type[Counter] | type[Gauge]
type _Sample = tuple[str, list[str], float | None]  # The metric's name, label values and value.

_BANDIT = ["bandit"]
_TEST = ["bandit", "test"]
_ARM = ["bandit", "arm"]
_FAMILIES: dict[str, tuple[FamilyType, list[str], str]] = {
    "episode": (Gauge, _BANDIT, "The current episode, counted from 1."),
    "episode_length": (Gauge, _BANDIT, "Rewards learned in the current episode."),
    "episode_start_timestamp_seconds": (Gauge, _BANDIT, "When the episode began."),
    "estimated_regret": (Gauge, _BANDIT, "An estimate of the reward lost so far."),
    "regret": (Gauge, _BANDIT, "The best true means, less the rewards received."),
    "unanswered_choices": (Counter, _BANDIT, "Choices whose wait ended with no reward."),
    "changes": (Counter, _TEST, "Changes detected, by test."),
    "choices": (Counter, _ARM, "Times that the arm was chosen."),
    "rewards": (Counter, _ARM, "Rewards learned."),
    "reward_earned": (Gauge, _ARM, "The sum of the rewards learned."),
    "arm_mean": (Gauge, _ARM, "The arm's mean reward since it last changed."),
    "arm_good": (Gauge, _ARM, "1 while the arm is in contention, 0 while it trails."),
    "last_reward_timestamp_seconds": (Gauge, _ARM, "When a reward last arrived."),
    "pseudo_regret": (Counter, _ARM, "The best true means, less the true means of the arm."),
}


def build_family(
    family_type: FamilyType,
    name: str,
    help_text: str,
    label_names: Sequence[str],
    samples: Iterable[tuple[Sequence[str], float | None]] = (),
) -> Metric:
    """Samples whose value is None are omitted."""
    family = family_type(PREFIX + name, help_text, labels=label_names)
    for label_values, value in samples:
        if value is not None:
            family.add_metric(label_values, value)
    return family


def build_bandit_metrics(
    all_series: Iterable[LabelledSeries], other: Sequence[float] | None
) -> Iterator[Metric]:
    """Yield every family, including those without samples. `other` is indexed by `Column`."""
    samples: dict[str, list[tuple[list[str], float | None]]] = {name: [] for name in _FAMILIES}
    for source in (*map(_list_samples, all_series), _list_other_samples(other) if other else ()):
        for name, label_values, value in source:
            samples[name].append((label_values, value))
    for name, (family_type, label_names, help_text) in _FAMILIES.items():
        yield build_family(family_type, name, help_text, label_names, samples[name])


def _list_samples(series: LabelledSeries) -> Iterator[_Sample]:
    stats = series.stats
    # A real bandit may be called "other" too.
    label = f"{stats.name}_" if re.fullmatch(f"{OTHER_LABEL}_*", stats.name) else stats.name
    yield "episode", [label], stats.episode
    yield "episode_length", [label], stats.episode_length
    yield "episode_start_timestamp_seconds", [label], series.episode_start
    yield "estimated_regret", [label], stats.estimated_regret
    yield "regret", [label], stats.regret
    yield "unanswered_choices", [label], stats.unanswered_count - series.unanswered_baseline
    for test in CHANGE_TEST_NAMES:
        count = stats.change_counts.get(test, 0) - series.change_baselines.get(test, 0)
        yield "changes", [label, test], count
    for arm_name, baseline in series.arm_baselines.items():
        arm = stats.arms[arm_name]
        labels = [label, arm_name]
        yield "choices", labels, arm.choice_count - baseline.choice_count
        yield "rewards", labels, arm.reward_count - baseline.reward_count
        yield "reward_earned", labels, arm.reward_sum - baseline.reward_sum
        yield "arm_mean", labels, arm.mean
        yield "arm_good", labels, arm.is_good
        yield "last_reward_timestamp_seconds", labels, series.last_reward_times[arm_name]
        if stats.regret is not None:
            yield "pseudo_regret", labels, arm.pseudo_regret - baseline.pseudo_regret


def _list_other_samples(totals: Sequence[float]) -> Iterator[_Sample]:
    yield "estimated_regret", [OTHER_LABEL], totals[Column.OTHER_ESTIMATED_REGRET]
    yield "unanswered_choices", [OTHER_LABEL], totals[Column.OTHER_UNANSWERED_COUNT]
    for test, count in zip(CHANGE_TEST_NAMES, totals[Column.OTHER_CHANGE_COUNTS :], strict=True):
        yield "changes", [OTHER_LABEL, test], count
    labels = [OTHER_LABEL, OTHER_LABEL]
    yield "choices", labels, totals[Column.OTHER_CHOICE_COUNT]
    yield "rewards", labels, totals[Column.OTHER_REWARD_COUNT]
    yield "reward_earned", labels, totals[Column.OTHER_REWARD_SUM]
    if totals[Column.HAS_REGRET]:
        yield "regret", [OTHER_LABEL], totals[Column.OTHER_REGRET]
        yield "pseudo_regret", labels, totals[Column.OTHER_PSEUDO_REGRET]
