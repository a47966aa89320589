"""Validates settings, and events against their bandit's settings. It changes no state."""

from collections.abc import Collection

from stream_bandit.engine.bandit import build_learner
from stream_bandit.engine.events import Event, EventKind, RejectedEventError, RejectionReason
from stream_bandit.engine.settings import BanditSettings, EngineSettings
from stream_bandit.policies.registry import load_learner_class
from stream_bandit.policies.state import MAX_ARMS
from stream_bandit.validation import MAX_MAGNITUDE

_AUTOMATIC_BOUNDS = -MAX_MAGNITUDE, MAX_MAGNITUDE


def validate_settings(settings: EngineSettings) -> None:
    """Raise `ValueError` for settings that would otherwise fail at a bandit's first event."""
    for name, bandit_settings in [("", settings), *settings.bandits.items()]:
        arms = bandit_settings.arms
        try:
            limit = build_learner(name, bandit_settings).max_offered_arms
            if len(set(arms)) != len(arms):
                raise ValueError("arms lists an arm twice")
            if len(arms) > limit:
                raise ValueError(f"policy {bandit_settings.policy} allows at most {limit:,} arms")
        except ValueError as error:
            raise ValueError(f"bandit {name!r}: {error}" if name else str(error)) from None


def validate_event(
    event: Event, settings: BanditSettings, arms: Collection[str], open_arm: str | None = None
) -> tuple[str, ...]:
    """Return the arms that `event` adds to the bandit's `arms`, or raise `RejectedEventError`.

    `open_arm` is the arm of the event's open choice. It is valid even if it is no longer in `arms`.
    """
    if (reward := event.reward) is not None:
        low, high = settings.reward_range or _AUTOMATIC_BOUNDS
        if not low <= reward <= high and not settings.clip:
            advice = "set reward-range, to auto if it is unknown"
            raise RejectedEventError(
                RejectionReason.REWARD_OUT_OF_RANGE,
                f"reward {reward!r} is outside [{low:g}, {high:g}]"
                + (f"; {advice}" if settings.reward_range else ""),
            )
    if event.arms:
        validate_arm_count(len(event.arms), settings)
        for arm in event.arms:
            if arm not in arms:
                return _find_new_arms(event.arms, settings, arms)
    elif event.arm is not None and event.arm != open_arm and event.arm not in arms:
        return _find_new_arms((event.arm,), settings, arms)
    elif not arms and event.kind is EventKind.REQUEST:
        raise RejectedEventError(
            RejectionReason.NO_ARMS,
            "the bandit has no arms yet; list them in the request or in arms",
        )
    return ()


def validate_arm_count(arm_count: int, settings: BanditSettings) -> None:
    if arm_count > (limit := load_learner_class(settings.policy).max_offered_arms):
        raise RejectedEventError(
            RejectionReason.TOO_MANY_ARMS, f"a bandit with this policy has at most {limit:,} arms"
        )


def _find_new_arms(
    event_arms: tuple[str, ...], settings: BanditSettings, arms: Collection[str]
) -> tuple[str, ...]:
    new_arms = tuple([arm for arm in event_arms if arm not in arms])
    if settings.arms:
        raise RejectedEventError(
            RejectionReason.UNKNOWN_ARM,
            f"arm {new_arms[0]!r} is not one of {', '.join(settings.arms)}",
        )
    # Only a policy that allows `MAX_ARMS` evicts old arms for new ones.
    if load_learner_class(settings.policy).max_offered_arms < MAX_ARMS:
        validate_arm_count(len(arms) + len(new_arms), settings)
    return new_arms
