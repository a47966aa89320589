"""Draws the arm for each choice from the policy's weights, and records it for the journal."""

import math
from collections.abc import Iterator

from stream_bandit.engine.bandit import Bandit
from stream_bandit.engine.event_time import EventTime
from stream_bandit.engine.events import Output
from stream_bandit.engine.learning import release_choices
from stream_bandit.engine.pending import PendingChoices
from stream_bandit.policies.pending.table import PendingTable
from stream_bandit.policies.service_entry_points import NEEDS_SCAN

_EMPTY_TABLE = PendingTable()  # For bandits without requests. Kernels only read it.


class Allocator:
    def __init__(self) -> None:
        self.chosen_arms: list[str] | None = None  # None if there is no journal.
        # During a replay, these override the draw. Rewards then reach the arms that clients
        # received, even if this release would choose other arms.
        self.replayed_arms: Iterator[str] | None = None

    def open_choice(
        self,
        bandit: Bandit,
        pending: PendingChoices,
        ts: float | None,
        time: EventTime,
        outputs: list[Output],
    ) -> tuple[str, float]:
        """Draw an offered arm, add its choice to `pending`, and return it with its propensity."""
        state = bandit.state
        now = time.watermark.time
        replayed_index = -1
        if self.replayed_arms is not None:
            replayed_index = state.index_by_arm.get(next(self.replayed_arms, ""), -1)
        if pending.arm_count < len(state.arm_ids):
            pending.reserve_arms(len(state.arm_ids))
        if len(pending.ids) == pending.capacity:
            pending.free_capacity()
        while True:
            index, propensity = bandit.entry_points.choose(
                state.address,
                pending.address,
                pending.choices_address,
                ts or 0.0,
                now,
                math.nan if ts is None else now,
                time.expiry_limit,
                replayed_index,
            )
            if index >= 0:
                break
            _refresh_weights(bandit, pending, index, time, outputs)
        arm: str = state.arm_ids[index]  # type: ignore[assignment]
        if self.chosen_arms is not None:
            self.chosen_arms.append(arm)
        return arm, propensity


def draw_arm(bandit: Bandit, time: EventTime, outputs: list[Output]) -> tuple[str, float]:
    """Draw an offered arm for a choice that waits for no reward, which the journal can omit."""
    state = bandit.state
    table = bandit.pending or _EMPTY_TABLE
    while True:
        index, propensity = bandit.entry_points.choose(
            state.address, table.address, 0, 0.0, 0.0, 0.0, 0.0, -1
        )
        if index >= 0:
            return state.arm_ids[index], propensity  # type: ignore[return-value]
        _refresh_weights(bandit, table, index, time, outputs)


def _refresh_weights(
    bandit: Bandit,
    table: PendingTable,
    step: int,
    time: EventTime,
    outputs: list[Output],
) -> None:
    address = bandit.state.address
    entry_points = bandit.entry_points
    if step == NEEDS_SCAN:
        now = time.watermark.time
        release_choices(bandit, now, time.get_release_limit(), outputs)
        entry_points.scan(address, table.address, table.choices_address, now)
    if bandit.state.rule.weights_kernel is not None:
        entry_points.write_weights(address, table.address)
