"""Converts a policy's records, whose rewards are scaled, to reports in the user's units."""

from stream_bandit.policies.reports import TEST_NAMES_BY_CAUSE, ArmID, ArmStats, Change, ChangeCause
from stream_bandit.policies.state import State

_ARM_FIELD_NAMES = ("pull_count", "reward_count", "lifetime_total", "count", "total", "is_bad")


def build_change(state: State) -> Change:
    """Describe the change that the last update detected."""
    header = state.header[0]
    mean_before, mean_after, n_before, n_after, onset_step = header["split"].item()
    worst_reward = float(header["worst_reward"])
    reward_span = float(header["reward_span"])
    return Change(
        episode=int(header["restart_count"]) + 1,
        arm=state.arm_ids[header["changed_arm_index"]],
        test=TEST_NAMES_BY_CAUSE[ChangeCause(state.last_cause)],
        mean_before=worst_reward + reward_span * mean_before,
        mean_after=worst_reward + reward_span * mean_after,
        n_before=round(n_before),
        n_after=round(n_after),
        step=int(header["step"]),
        onset_step=onset_step,
    )


def build_arm_stats(state: State) -> dict[ArmID, ArmStats]:
    worst_reward = state.header["worst_reward"].item()
    reward_span = state.header["reward_span"].item()
    columns = (state.arms[name].tolist() for name in _ARM_FIELD_NAMES)
    rows = zip(state.arm_ids, *columns, strict=True)
    return {
        arm: ArmStats(
            pull_count,
            reward_count,
            lifetime_total,
            round(count),
            worst_reward + reward_span * total / count if count else None,
            not is_bad,
        )
        for arm, pull_count, reward_count, lifetime_total, count, total, is_bad in rows
    }
