"""A bandit's own clock, on which the ages of its choices and the delays of rewards are measured.

It follows the timestamps of the bandit's requests, so the skew of other producers does not matter.
"""

import math

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.pending.records import ChoiceStatus

_UNTIMED_STEP_SECONDS = 0.01  # Without timestamps, the order of the requests is the only clock.
_MAX_REFRESH_POSTPONEMENT = 32.0  # In choices. A bandit's clock may always be ahead.
_SKEW_DECAY = 0.99  # Per request that follows an outcome.


@kernel
def advance_clock(table: Record, choices: Records, ts: float, watermark: float) -> None:
    """Follow a request's `ts`, which is 0 if there is none. A time after `watermark` may revert."""
    if ts == 0:
        ts = watermark or table.time + _UNTIMED_STEP_SECONDS
    if table.time > max(ts, watermark) and watermark > 0:
        rewind_clock(table, choices, max(ts, watermark))
    table.time = max(table.time, ts)
    if table.first_time == 0:
        table.first_time = ts
    if table.latest_outcome_ts > 0:
        # Those outcomes preceded this request, whatever their timestamps claim.
        lead = table.latest_outcome_ts - table.time
        table.outcome_skew = max(lead, _SKEW_DECAY * table.outcome_skew)
        table.latest_outcome_ts = 0.0


@kernel
def get_refresh_threshold(table: Record, watermark: float) -> float:
    """An unconfirmed time makes the window appear silent, so a refresh waits for another."""
    return -_MAX_REFRESH_POSTPONEMENT if table.time > watermark > 0 else 0.0


@kernel
def rewind_clock(table: Record, choices: Records, time: float) -> None:
    """Lower every later time to `time`."""
    table.time = min(table.time, time)
    table.first_time = min(table.first_time, time)
    table.stall_start_time = min(table.stall_start_time, time)
    table.stall_time = min(table.stall_time, time)
    table.recovery_time = min(table.recovery_time, time)
    for index in range(table.choice_count - 1, -1, -1):
        choice = choices[index]
        if choice.time <= time and not choice.start_time > time:
            break
        choice.time = min(choice.time, time)
        if choice.start_time > time:
            choice.start_time = time


@kernel
def start_untimed_choices(table: Record, choices: Records, time: float) -> None:
    """Start the wait of the newest choices that have no `start_time`."""
    for index in range(table.choice_count - 1, -1, -1):
        choice = choices[index]
        if not math.isnan(choice.start_time):
            break
        choice.start_time = time
        if index >= table.window_index or choice.status == ChoiceStatus.OPEN:
            table.time = choice.time = max(table.time, time)


@kernel
def measure_delay(table: Record, choice: Record, ts: float) -> float:
    """Return the delay of an outcome with timestamp `ts`, which is 0 if there is none."""
    table.latest_outcome_ts = max(table.latest_outcome_ts, ts)
    arrival_time = max(ts - table.outcome_skew, table.time)
    return float(min(arrival_time - choice.time, table.wait))


@kernel
def compute_deadline(table: Record, choice: Record, now: float) -> float:
    """A request's own time counts only once the watermark `now` has reached it."""
    if math.isnan(choice.start_time):
        return float(max(now, table.time) + table.wait)
    start_time = max(choice.start_time, choice.time) if choice.time <= now else choice.start_time
    return float(start_time + table.wait)
