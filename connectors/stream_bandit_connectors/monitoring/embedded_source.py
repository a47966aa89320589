"""Reads statistics from policies that another thread is updating."""

import contextlib
import copy
import time
from collections import Counter
from collections.abc import Collection, Mapping

import msgspec

from stream_bandit.engine import BanditStats, read_policy_stats
from stream_bandit.estimators.base import Policy
from stream_bandit.storage.errors import StateError
from stream_bandit_connectors.monitoring.monotonic_counts import MonotonicCounts

_MAX_COPY_ATTEMPTS = 100


class EmbeddedSource:
    """A `StatsSource` for the policies in a user's program."""

    def __init__(self) -> None:
        self._readers: dict[str, _PolicyReader] = {}
        self._dirty_names: set[str] = set()

    @property
    def bandit_names(self) -> Collection[str]:
        return self._readers.keys()

    def get_bandit_stats(self, name: str) -> BanditStats:
        return self._readers[name].read_stats(name)

    def pop_dirty_bandits(self) -> set[str]:
        names = self._dirty_names
        self._dirty_names = set()
        return names

    def set_policies(self, policies: Mapping[str, Policy], labelled_names: Collection[str]) -> None:
        """`labelled_names` always count as dirty, since a `pull` does not advance `step`."""
        self._readers = {
            name: self._readers.get(name) or _PolicyReader(policy)
            for name, policy in policies.items()
        }
        for name, policy in policies.items():
            if self._readers[name].poll_policy(policy) or name in labelled_names:
                self._dirty_names.add(name)


class _PolicyReader:
    __slots__ = ("_change_counts", "_counts", "_episode", "_policy", "_step")

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._step: int | None = None
        self._episode = 1
        self._change_counts: Counter[str] = Counter()
        self._counts = MonotonicCounts()

    def poll_policy(self, policy: Policy) -> bool:
        """Count the changes since the last call. Return True if `policy` is new or has learned."""
        if policy is not self._policy:
            self._policy = policy
            self._step = None
            self._counts.record_replacement()
        # A restored or replaced policy may be in an earlier episode.
        self._episode = min(self._episode, policy.episode)
        previous_step = self._step
        self._step = policy.step
        for change in policy.changes:
            if change.episode > self._episode:
                # `policy.changes` is bounded. Count the evicted changes under this change's test.
                self._change_counts[change.test] += change.episode - self._episode
                self._episode = change.episode
        return self._step != previous_step

    def read_stats(self, name: str) -> BanditStats:
        stats = read_policy_stats(name, self._copy_policy(name))
        stats = msgspec.structs.replace(stats, change_counts=dict(self._change_counts))
        return self._counts.accumulate_counts(stats)

    def _copy_policy(self, name: str) -> Policy:
        """A validated copy. Kernels use raw addresses, which adding an arm invalidates."""
        policy_copy = copy.copy(self._policy)
        for _ in range(_MAX_COPY_ATTEMPTS):
            with contextlib.suppress(StateError):
                policy_copy.restore(self._policy.snapshot())
                return policy_copy
            time.sleep(0.001)  # The other thread is adding or removing an arm.
        raise StateError(f"the policy of bandit {name!r} cannot be read")
