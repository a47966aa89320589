"""Updates a bandit's policy and counters from rewards, and emits its change events."""

import math

import msgspec

from stream_bandit.engine.bandit import Bandit
from stream_bandit.engine.event_time import EventTime
from stream_bandit.engine.events import ChangeEvent, Event, Output, to_datetime
from stream_bandit.engine.pending import PendingChoices, Status
from stream_bandit.policies.state import MAX_ARMS
from stream_bandit.regret import compute_step_regret


def close_choice(
    bandit: Bandit,
    pending: PendingChoices,
    index: int,
    status: Status,
    outcome: Event | None,
    means: dict[str, float] | None,
    time: EventTime | None,
    outputs: list[Output],
) -> None:
    """Count the result of the choice at `index`. With `time`, also release what is then due."""
    arm = pending.arms[index]
    played_index = -1
    reward = ts = 0.0
    if outcome is not None and outcome.reward is not None:
        reward = bandit.policy.fit_range(outcome.reward)
        if bandit.settings.reward_range is None:
            reward = outcome.reward  # The totals include all of an outlier.
        ts = outcome.ts or 0.0
        if outcome.arm is not None and outcome.arm != arm:  # The client played another arm.
            arm = outcome.arm
            if arm not in bandit.known_arms:
                bandit.set_arms()
            played_index = bandit.policy.find_or_add_arm(arm)
            if pending.arm_count <= played_index:
                pending.reserve_arms(played_index + 1)
        if means := outcome.means or means:
            add_regret(bandit, arm, reward, means)
    elif means and status is Status.EXPIRED and bandit.settings.unanswered == "worst":
        add_regret(bandit, arm, bandit.state.scale[0], means)
    max_time = math.nan if time is None else time.get_release_limit()
    cause = bandit.entry_points.close(
        bandit.state.address,
        pending.address,
        pending.choices_address,
        index,
        status,
        reward,
        ts,
        played_index,
        max_time,
    )
    if cause and time is not None:
        _emit_released_change(bandit, cause, time.watermark.time, outputs)
        release_choices(bandit, time.watermark.time, max_time, outputs)


def release_choices(bandit: Bandit, now: float, max_time: float, outputs: list[Output]) -> None:
    """Have the policy learn the pending choices that are due by `max_time`."""
    if (pending := bandit.pending) is None:
        return
    addresses = bandit.state.address, pending.address, pending.choices_address
    while cause := bandit.entry_points.close(*addresses, -1, 0, 0.0, 0.0, -1, max_time):
        _emit_released_change(bandit, cause, now, outputs)


def learn_direct_reward(
    bandit: Bandit, arm: str, reward: float, ts: float | None, now: float, outputs: list[Output]
) -> None:
    """Learn a reward that has no request. One from before the last change is only counted."""
    policy = bandit.policy
    if ts is not None and ts < bandit.episode_start <= now and bandit.episode > 1:
        policy.count_only(arm, reward)
        return
    policy.update(arm, reward)
    if bandit.state.last_cause:
        bandit.state.header["refresh_countdown"] = 0
        _emit_change(bandit, ts, now, outputs)


def add_regret(bandit: Bandit, arm: str, reward: float, means: dict[str, float]) -> None:
    if arm not in means:
        return
    settings = bandit.settings
    sign = -1 if settings.minimize else 1
    best_mean = min(means.values()) if settings.minimize else max(means.values())
    low, high = settings.reward_range or (reward, reward)
    clipped_reward = min(max(reward, low), high)
    pseudo_regret, switching_regret = compute_step_regret(best_mean, means[arm], clipped_reward)
    regret_by_arm = bandit.pseudo_regret_by_arm = bandit.pseudo_regret_by_arm or {}
    regret_by_arm[arm] = regret_by_arm.get(arm, 0.0) + sign * pseudo_regret
    if len(regret_by_arm) > 2 * MAX_ARMS:  # The regret of evicted arms is summed under "".
        for name in sorted(regret_by_arm.keys() - bandit.state.index_by_arm.keys() - {""}):
            regret_by_arm[""] = regret_by_arm.get("", 0.0) + regret_by_arm.pop(name)
    bandit.regret += sign * switching_regret


def _emit_released_change(bandit: Bandit, cause: int, now: float, outputs: list[Output]) -> None:
    bandit.state.last_cause = cause
    bandit.policy.record_change()
    _emit_change(bandit, now or None, now, outputs)


def _emit_change(bandit: Bandit, ts: float | None, now: float, outputs: list[Output]) -> None:
    change = bandit.policy.changes[-1]
    bandit.episode = change.episode
    # `now` is the watermark of all bandits, so it can be ahead of this bandit's timestamps.
    bandit.episode_start = min(ts or now, now)
    counts = bandit.change_counts = bandit.change_counts or {}
    counts[change.test] = counts.get(change.test, 0) + 1
    fields = msgspec.structs.asdict(change)
    outputs.append(ChangeEvent(bandit=bandit.name, ts=to_datetime(ts), **fields))
