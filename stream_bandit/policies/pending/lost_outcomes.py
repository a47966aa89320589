"""Decides whether a choice without a reward is learned as the worst reward.

It usually is, because many systems report only successes. It is a lost outcome, and is skipped,
under `unanswered="ignore"`, and where the worst reward is an arbitrary bound, as for latencies.
Even then, an arm that loses far more outcomes than is usual has its losses learned.
"""

import math

from stream_bandit.jit import Record, kernel

# Where most choices are unanswered, no reward is how a failure is reported. The two response shares
# give that state hysteresis, because each switch shifts every mean.
_MOSTLY_UNANSWERED_SHARE = 0.5
_MOSTLY_ANSWERED_SHARE = 0.7
_PRIOR_COUNT = 20.0
_HISTORY_LENGTH = 2000.0  # In choices.
# The CUSUM test of an arm's unanswered share. Under "ignore" it looks for a near-total loss only.
_EXCESS_THRESHOLD = 10.0
_MAX_SCORE = 2 * _EXCESS_THRESHOLD
_IGNORED_RESPONSE_FACTOR = 0.1
_MAX_IGNORED_RESPONSE_SHARE = 0.7
_RESPONSE_FACTOR = 0.8
_PRIOR_RESPONSE_SHARE = 0.01
MAX_REPORT_SHARE = 0.998  # No outcome is certain to arrive.


@kernel
def skips_lost_outcomes(header: Record, table: Record) -> bool:
    has_arbitrary_worst_reward = table.has_real_rewards and header.worst_reward != 0
    is_minimized = header.reward_span < 0
    return bool(
        table.ignores_unanswered
        or (has_arbitrary_worst_reward and (is_minimized or not table.is_mostly_unanswered))
    )


@kernel
def record_release(
    header: Record, table: Record, arm: Record, is_answered: bool, loss: float
) -> bool:
    """Update the histories with a released choice, and return whether to learn it."""
    is_learned = True
    if skips_lost_outcomes(header, table):
        _update_excess_loss_score(table, arm, is_answered)
        is_learned = is_answered or arm.excess_loss_score > _EXCESS_THRESHOLD
    else:
        arm.excess_loss_score = 0.0
    _update_history(arm.history, is_answered, is_learned, loss)
    if arm.excess_loss_score <= _EXCESS_THRESHOLD:
        _update_history(table.history, is_answered, is_learned, loss)
        threshold = (
            _MOSTLY_ANSWERED_SHARE if table.is_mostly_unanswered else _MOSTLY_UNANSWERED_SHARE
        )
        table.is_mostly_unanswered = _estimate_response_share(table.history, 1.0) < threshold
    return is_learned


@kernel
def estimate_report_shares(
    table: Record, arm: Record, window_loss_share: float
) -> tuple[float, float]:
    """Return the probabilities that a unit of the arm's gain, or of its loss, is ever reported."""
    pooled = table.history
    history = arm.history
    learned_share = (pooled.learned_count + 1) / (pooled.released_count + 1)
    learned_share = (history.learned_count + _PRIOR_COUNT * learned_share) / (
        history.released_count + _PRIOR_COUNT
    )
    loss_share = (pooled.reported_loss + _PRIOR_COUNT * window_loss_share) / (
        pooled.learned_loss + _PRIOR_COUNT
    )
    loss_share = (history.reported_loss + _PRIOR_COUNT * loss_share) / (
        history.learned_loss + _PRIOR_COUNT
    )
    gain_share = MAX_REPORT_SHARE * learned_share
    return gain_share, gain_share * loss_share


@kernel
def _estimate_response_share(history: Record, prior_share: float) -> float:
    answered_count = history.released_count - history.unanswered_count
    return float(
        (answered_count + _PRIOR_COUNT * prior_share) / (history.released_count + _PRIOR_COUNT)
    )


@kernel
def _update_excess_loss_score(table: Record, arm: Record, is_answered: bool) -> None:
    # The prior is low, so that no loss is excessive until the usual share is known.
    response_share = _estimate_response_share(table.history, _PRIOR_RESPONSE_SHARE)
    factor = _RESPONSE_FACTOR
    if table.ignores_unanswered:
        own_share = _estimate_response_share(arm.history, response_share)
        response_share = min(response_share, own_share, _MAX_IGNORED_RESPONSE_SHARE)
        factor = _IGNORED_RESPONSE_FACTOR
    likelihood_ratio = (
        factor if is_answered else (1 - factor * response_share) / (1 - response_share)
    )
    if arm.excess_loss_score > 0 or not is_answered:
        score = arm.excess_loss_score + math.log(likelihood_ratio)
        arm.excess_loss_score = min(max(score, 0.0), _MAX_SCORE)


@kernel
def _update_history(history: Record, is_answered: bool, is_learned: bool, loss: float) -> None:
    decay = 1 - 1 / _HISTORY_LENGTH
    history.released_count = decay * history.released_count + 1
    history.unanswered_count = decay * history.unanswered_count + (not is_answered)
    history.learned_count = decay * history.learned_count + is_learned
    history.reported_loss = decay * history.reported_loss + loss * is_answered
    history.learned_loss = decay * history.learned_loss + loss * is_learned
