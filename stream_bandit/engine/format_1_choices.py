"""Loads the pending choices of format 1, which stored one row for each, into their tables."""

import math

from stream_bandit.engine.early_outcomes import EarlyOutcome
from stream_bandit.engine.events import from_stored_events
from stream_bandit.engine.learning import close_choice
from stream_bandit.engine.pending import Status
from stream_bandit.engine.processor import Processor
from stream_bandit.policies.pending.records import UNKNOWN_DELAY
from stream_bandit.storage.errors import DamagedStateError
from stream_bandit.storage.schema import Format1Choice


def load_format_1_choice(processor: Processor, stored: Format1Choice) -> None:
    settings = processor.settings.get_bandit_settings(stored.bandit)
    outcome = None if stored.outcome is None else from_stored_events([stored.outcome])[0]
    start_time = None if stored.request_time is None else stored.deadline - settings.wait
    if stored.status == Status.EARLY and outcome is not None:
        early = EarlyOutcome(outcome, settings.wait, start_time)
        processor.join.early_outcomes[stored.bandit, stored.id] = early
        return
    is_open = stored.status == Status.OPEN
    if not (is_open or stored.is_ordered):
        return  # It was already learned.
    if (bandit := processor.bandits.get(stored.bandit)) is None:
        raise DamagedStateError("a pending choice has no bandit")
    pending = bandit.pending or bandit.create_table()
    arm_index = bandit.policy.find_or_add_arm(stored.arm)
    if pending.arm_count <= arm_index:
        pending.reserve_arms(arm_index + 1)
    if len(pending.ids) == pending.capacity:
        pending.free_capacity()
    header = pending.header
    header["time"] = time = max(
        header["time"].item(), min(stored.request_time or 0, start_time or 0)
    )
    header["first_time"] = header["first_time"].item() or time
    header["choice_count"] += 1
    # Under `unanswered="ignore"` the answered choices were learned, so the rest are biased.
    is_suspended = stored.stale_until > 0 or not (
        stored.is_ordered or settings.unanswered == "ignore"
    )
    start_time = math.nan if start_time is None else start_time
    record = math.nan, time, start_time, arm_index, UNKNOWN_DELAY, 0, Status.OPEN, is_suspended
    index = len(pending.ids)
    pending.choices[index] = record
    pending.arms.append(stored.arm)
    pending.ids.append(stored.id if is_open else None)
    if is_open:
        pending.index_by_id[stored.id] = index
        if stored.means:
            pending.means_by_id[stored.id] = stored.means
    else:
        if outcome is not None and outcome.reward is not None and settings.reward_range:
            low, high = settings.reward_range  # An earlier run may have had `clip` on.
            outcome.reward = min(max(outcome.reward, low), high)
        close_choice(bandit, pending, index, Status(stored.status), outcome, stored.means, None, [])
        header = pending.header
        header["latest_outcome_ts"] = 0.0
