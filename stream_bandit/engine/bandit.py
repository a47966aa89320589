"""One keyed bandit: its policy, its arms, its pending choices and its counters."""

import functools
import zlib
from collections.abc import Collection

from stream_bandit.engine.pending import PendingChoices
from stream_bandit.engine.settings import BanditSettings
from stream_bandit.policies.learner import Learner
from stream_bandit.policies.registry import build_policy, load_learner_class
from stream_bandit.policies.service_entry_points import get_entry_points

_build_arm_set = functools.lru_cache(frozenset[str])  # Bandits with equal `arms` share one set.


class Bandit:
    __slots__ = (
        "_arms",
        "change_counts",
        "entry_points",
        "episode",
        "episode_start",
        "known_arms",
        "last_event_time",
        "name",
        "pending",
        "policy",
        "pseudo_regret_by_arm",
        "regret",
        "settings",
        "state",
        "unanswered_count",
    )

    def __init__(self, name: str, settings: BanditSettings, snapshot: bytes | None = None) -> None:
        self.name = name
        self.settings = settings
        self.policy = build_learner(name, settings)
        if snapshot is not None:
            self.policy.restore(snapshot)
        self.state = self.policy.state
        self.entry_points = get_entry_points(self.state.rule)
        # The arms that an event may name without adding one.
        self.known_arms: Collection[str] = (
            _build_arm_set(settings.arms) if settings.arms else self.state.index_by_arm  # type: ignore[assignment]
        )
        self._arms = settings.arms
        self.episode = self.policy.episode
        self.episode_start = 0.0  # In event time. 0 if events have no timestamps.
        self.last_event_time = 0.0
        self.unanswered_count = 0
        self.regret = 0.0  # Only events with `means` add to this and to `pseudo_regret_by_arm`.
        # These are created on first use, which saves memory with many bandits.
        self.pending: PendingChoices | None = None
        self.pseudo_regret_by_arm: dict[str, float] | None = None
        self.change_counts: dict[str, int] | None = None  # By test name.

    @property
    def arms(self) -> tuple[str, ...]:
        """Those that a request without `arms` can get."""
        if not self._arms:
            self._arms = tuple(self.known_arms)[-self.policy.max_offered_arms :]
        return self._arms

    def set_arms(self, arms: tuple[str, ...] = ()) -> None:
        """By default, use all the policy's arms. The `arms` setting takes precedence."""
        self._arms = self.settings.arms or arms

    def offer_arms(self, arms: tuple[str, ...] | None) -> None:
        """Restrict the next choice to `arms`, or else to all the bandit's arms."""
        arms = arms or self._arms or self.arms
        if arms is not self.state.offered_arms and arms != self.state.offered_arms:
            self.policy.offer_arms(arms)

    def create_table(self) -> PendingChoices:
        self.pending = PendingChoices()
        self.pending.apply_settings(self.settings)
        return self.pending

    def align_clock(self, time: float, *, rewinds: bool) -> None:
        if (pending := self.pending) is not None:
            self.entry_points.align_clock(pending.address, pending.choices_address, time, rewinds)


def build_learner(bandit_name: str, settings: BanditSettings) -> Learner:
    return build_policy(
        load_learner_class(settings.policy),
        settings.parameters,
        seed=settings.seed << 32 | zlib.crc32(bandit_name.encode()),
        reward_range=settings.reward_range,
        minimize=settings.minimize,
        clip=settings.clip,
    )
