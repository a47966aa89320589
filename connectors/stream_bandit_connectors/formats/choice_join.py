"""Joins one bandit's logged choices to their rewards, whatever the order of the lines.

A *direct* reward names its arm and has no request. The service follows it with the *next* choice,
under the reward's id, so the outcome of that choice is the next direct reward.
"""

from collections.abc import Callable, Iterator

import msgspec

from stream_bandit.engine import BanditSettings

_TIMESTAMP_RESOLUTION = 1e-6  # A choice's `ts` is rounded to microseconds.


class LogLine(msgspec.Struct, gc=False):
    """A valid choice or reward. A row is a line with an arm and its final reward."""

    index: int  # Counts the lines of all inputs.
    source: str
    position: int
    id: str | None
    arm: str | None
    reward: float | None
    propensity: float | None
    ts: float | None


class ChoiceJoin:
    def __init__(self, skip_line: Callable[[LogLine, str], None]) -> None:
        self.choices: list[LogLine] = []
        self.rewards: list[LogLine] = []
        self.requested_ids: set[str] = set()
        self.cancelled_ids: set[str] = set()
        self.invalid_reward_ids: set[str] = set()
        self.late_count = 0
        self.unanswered_count = 0  # Includes `late_count`.
        self.has_unpaired_choices = False  # Whether direct rewards did not follow their choices.
        self._skip_line = skip_line

    def build_rows(self, settings: BanditSettings) -> list[LogLine]:
        """Return the rows in choice order. The `reward` of an unanswered choice is None."""
        if not self.choices:
            return list(self._select_complete_rewards(self.rewards))
        choices = _drop_repeated_ids(self.choices)
        rewards = _drop_repeated_ids(self.rewards)
        rewards_by_id = {reward.id: reward for reward in rewards if reward.id is not None}
        next_choices = self._find_next_choices(choices, rewards_by_id)
        next_indexes = {choice.index for choice in next_choices}
        choices = [choice for choice in choices if choice.index not in next_indexes]
        rows = list(self._join_by_id(choices, rewards_by_id, settings))
        joined_ids = {choice.id for choice in choices} - {None}
        other_rewards = [reward for reward in rewards if reward.id not in joined_ids]
        rows += self._pair_direct_rewards(next_choices, other_rewards)
        return sorted(rows, key=lambda row: row.index)

    def _find_next_choices(
        self, choices: list[LogLine], rewards_by_id: dict[str, LogLine]
    ) -> list[LogLine]:
        """Return the choices that follow a direct reward."""
        next_choices = []
        # Without its request or timestamps, a choice could precede or follow the reward.
        ambiguous_choices = []
        has_arm_mismatch = False
        for choice in choices:
            if choice.reward is not None or choice.id in self.requested_ids:
                continue
            if choice.id is None:
                next_choices.append(choice)
            elif (reward := rewards_by_id.get(choice.id)) and reward.arm is not None:
                if choice.ts is None or reward.ts is None:
                    ambiguous_choices.append(choice)
                    has_arm_mismatch |= reward.arm != choice.arm
                elif abs(reward.ts - choice.ts) <= _TIMESTAMP_RESOLUTION:
                    next_choices.append(choice)
        if has_arm_mismatch or next_choices or self.requested_ids:
            next_choices += ambiguous_choices
        return sorted(next_choices, key=lambda choice: choice.index)

    def _join_by_id(
        self, choices: list[LogLine], rewards_by_id: dict[str, LogLine], settings: BanditSettings
    ) -> Iterator[LogLine]:
        for choice in choices:
            if choice.id in self.cancelled_ids:
                continue
            if choice.reward is not None:
                yield choice
                continue
            reward = rewards_by_id.get(choice.id or "")
            if reward is None and choice.id in self.invalid_reward_ids:
                continue  # Its reward is already counted as a skipped row.
            if reward is not None and reward.arm not in (None, choice.arm):
                self._skip_line(
                    reward,
                    f"the reward names arm {reward.arm!r}, but its choice is {choice.arm!r}, so "
                    "it has no propensity",
                )
            elif reward is None or _is_late(choice, reward, settings.wait):
                self.unanswered_count += 1
                self.late_count += reward is not None
                if settings.unanswered == "worst":
                    yield choice
            else:
                yield _build_row(choice, reward)

    def _pair_direct_rewards(
        self, next_choices: list[LogLine], rewards: list[LogLine]
    ) -> Iterator[LogLine]:
        """Pair each choice with the next direct reward, if every such reward names its arm.

        Keeping only the pairs that match would select rows by a client's unknown rule.
        """
        direct_rewards = [
            reward
            for reward in rewards
            if reward.arm is not None and reward.id not in self.requested_ids
        ]
        triples = list(zip(direct_rewards, next_choices, direct_rewards[1:], strict=False))
        paired_indexes = set()
        if all(reward.propensity is not None for reward in direct_rewards):
            pass  # These rewards are complete rows.
        elif triples and all(
            previous.id == choice.id and reward.arm == choice.arm
            for previous, choice, reward in triples
        ):
            yield from (_build_row(choice, reward) for _, choice, reward in triples)
            paired_indexes = {reward.index for reward in direct_rewards[: len(triples) + 1]}
        else:
            self.has_unpaired_choices = bool(next_choices)
        for reward in rewards:
            if reward.index in paired_indexes:
                continue
            if reward.arm is not None and reward.propensity is not None:
                yield reward
            else:
                self._skip_line(reward, "no choice in the log led to this reward")

    def _select_complete_rewards(self, rewards: list[LogLine]) -> Iterator[LogLine]:
        for reward in rewards:
            if reward.arm is None:
                self._skip_line(
                    reward,
                    "the reward names no arm, and the log has no choices; add the service's "
                    "output with another --input",
                )
            else:
                yield reward


def _drop_repeated_ids(lines: list[LogLine]) -> list[LogLine]:
    first_lines: dict[str | int, LogLine] = {}
    for line in lines:
        first_lines.setdefault(line.index if line.id is None else line.id, line)
    return list(first_lines.values())


def _is_late(choice: LogLine, reward: LogLine, wait: float) -> bool:
    return choice.ts is not None and reward.ts is not None and reward.ts - choice.ts > wait


def _build_row(choice: LogLine, reward: LogLine) -> LogLine:
    propensity = reward.propensity if choice.propensity is None else choice.propensity
    return msgspec.structs.replace(choice, reward=reward.reward, propensity=propensity)
