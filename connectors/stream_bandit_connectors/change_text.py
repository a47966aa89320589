"""Formats a detected change as text, for the live page and the terminal."""

from stream_bandit.engine import Change, ChangeEvent


def format_change(change: Change | ChangeEvent) -> str:
    verb = "rose" if change.mean_after > change.mean_before else "fell"
    before = _format_mean(change.mean_before)
    after = _format_mean(change.mean_after)
    noun = "reward" if change.n_after == 1 else "rewards"
    return f"{change.arm} {verb} from {before} to {after} over {change.n_after:,} {noun}"


def _format_mean(mean: float) -> str:
    # Rescaling to `reward_range` can turn 0 into a tiny number. Adding 0.0 turns -0.0 into 0.0.
    return f"{mean:,.0f}" if abs(mean) >= 100 else f"{round(mean, 12) + 0.0:.3g}"
