"""Selects the least recently offered arm at the arm limit, and preserves its lifetime counts."""

from collections.abc import Container

import numpy as np

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.regret_estimate import preserve_regret_of_arm


class EvictionQueue:
    """A cache of the arms in order of `last_offer_number`. It never affects which arm is selected.

    It is sorted again only when every entry has been evicted or offered, so one sort serves as many
    operations as there are arms.
    """

    def __init__(self, arms: Records) -> None:
        self._is_offered = arms["is_offered"]
        self._offer_numbers = arms["last_offer_number"]
        self._entries: list[tuple[int, int]] = []  # Index and `last_offer_number`, oldest last.

    def pop_index(self, protected_indexes: Container[int]) -> int:
        """Return the index of the arm to evict. At least one arm must not be protected."""
        index = self._pop_unoffered_index(protected_indexes)
        if index is None:
            order = np.argsort(self._offer_numbers, kind="stable")[::-1]
            self._entries = list(
                zip(order.tolist(), self._offer_numbers[order].tolist(), strict=True)
            )
            index = self._pop_unoffered_index(protected_indexes)
        if index is None:
            indexes = range(len(self._is_offered))
            return next(index for index in indexes if index not in protected_indexes)
        return index

    def _pop_unoffered_index(self, protected_indexes: Container[int]) -> int | None:
        while self._entries:
            index, offer_number = self._entries.pop()
            if (
                self._offer_numbers.item(index) == offer_number
                and not self._is_offered.item(index)
                and index not in protected_indexes
            ):
                return index
        return None


@kernel
def mark_arm_used(header: Record, arm: Record) -> None:
    """Make the arm the most recently offered. An offered arm is marked when it leaves the list."""
    if not arm.is_offered:
        header.offer_number += 1
        arm.last_offer_number = header.offer_number


@kernel
def record_eviction(header: Record, arms: Records, index: int) -> None:
    """Move the arm's lifetime counts and regret to the header, before its record is zeroed."""
    arm = arms[index]
    header.has_evicted_arms = True
    header.evicted_pull_count += arm.pull_count
    header.evicted_reward_count += arm.reward_count
    header.evicted_total += arm.lifetime_total
    preserve_regret_of_arm(header, arms, index)
