"""Reads logs as columns of arms, rewards and propensities, for replay."""

from collections.abc import Sequence

from stream_bandit.engine import (
    BanditSettings,
    Event,
    EventKind,
    RejectedEventError,
    Rejection,
    validate_event,
)
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.formats.choice_join import ChoiceJoin, LogLine
from stream_bandit_connectors.formats.log_reader import open_log
from stream_bandit_connectors.formats.replay_decoder import ReplayDecoder
from stream_bandit_connectors.settings import Settings


class LoggedChoices:
    """One bandit's rows. `propensities` is empty if the log has none.

    `bandit` may be None if the log has only one bandit.
    """

    def __init__(self, settings: Settings, bandit: str | None) -> None:
        self.bandit = bandit
        self.arms: list[str] = []
        self.rewards: list[float] = []
        self.propensities: list[float] = []
        self.skipped_count = 0
        self.first_error: str | None = None  # The location and cause of a skipped row.
        self.join = ChoiceJoin(self._skip_line)
        self._settings = settings
        self._is_bandit_selected = bandit is not None
        self._distinct_arms: tuple[str, ...] = ()
        # Requests and cancellations, which may precede the line that determines `bandit`.
        self._ids_by_kind_and_bandit: dict[tuple[EventKind, str], set[str]] = {}

    @property
    def bandit_settings(self) -> BanditSettings:
        return self._settings.get_bandit_settings(self.bandit or "")

    def read_logs(self, paths: Sequence[str], propensity_field: str | None) -> None:
        decoder = ReplayDecoder(self._settings, propensity_field)
        for path in paths:
            with open_log(path, self._settings, decoder) as reader:
                for item in reader:
                    if isinstance(item, Rejection):
                        self._count_skipped_row(item.source, item.detail)
                    elif item.bandit == self.bandit or not self._is_bandit_selected:
                        self._add_event(item, path)
        ids = self._ids_by_kind_and_bandit
        self.join.requested_ids = ids.get((EventKind.REQUEST, self.bandit or ""), set())
        self.join.cancelled_ids = ids.get((EventKind.CANCEL, self.bandit or ""), set())
        self._store_rows(self.join.build_rows(self.bandit_settings))

    def _add_event(self, event: Event, path: str) -> None:
        if event.kind is not EventKind.REWARD:
            if event.id is not None:
                key = event.kind, event.bandit
                self._ids_by_kind_and_bandit.setdefault(key, set()).add(event.id)
            return
        self.bandit = self.bandit or event.bandit
        if event.bandit != self.bandit:
            raise ServiceError(
                f"{path} has several bandits, such as {self.bandit!r} and "
                f"{event.bandit!r}. Pick one with --bandit"
            )
        join = self.join
        settings = self.bandit_settings
        is_choice = getattr(event, "is_choice", False)
        try:
            known_arms = settings.arms or self._distinct_arms
            self._distinct_arms += validate_event(event, settings, known_arms)
        except RejectedEventError as error:
            self._count_skipped_row(f"{event.source}{event.position}", error.detail)
            if event.id is not None and not is_choice:
                join.invalid_reward_ids.add(event.id)
            return
        line = LogLine(
            index=len(join.choices) + len(join.rewards),
            source=event.source,
            position=event.position,
            id=event.id,
            arm=event.arm,
            reward=event.reward,
            propensity=getattr(event, "propensity", None),
            ts=event.ts,
        )
        (join.choices if is_choice else join.rewards).append(line)

    def _store_rows(self, rows: list[LogLine]) -> None:
        observed_rewards = [row.reward for row in rows if row.reward is not None]
        if not observed_rewards:
            return
        settings = self.bandit_settings
        low, high = settings.reward_range or (min(observed_rewards), max(observed_rewards))
        worst_reward = high if settings.minimize else low
        for row in rows:
            if (row.propensity is None) != (rows[0].propensity is None):
                raise ServiceError(
                    f"{row.source}{row.position}: some rows have a propensity and some have none. "
                    "Give every row one, or ignore them with --propensity-field -"
                )
            reward = worst_reward if row.reward is None else row.reward
            self.arms.append(row.arm or "")
            self.rewards.append(min(max(reward, low), high))
            if row.propensity is not None:
                self.propensities.append(row.propensity)

    def _skip_line(self, line: LogLine, detail: str) -> None:
        self._count_skipped_row(f"{line.source}{line.position}", detail)

    def _count_skipped_row(self, location: str, detail: str) -> None:
        self.skipped_count += 1
        self.first_error = self.first_error or f"{location}: {detail}"
