"""Passes each event through the stages: validate, deduplicate, join, learn, allocate, emit.

An event that is rejected changes nothing but the watermark.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator

from stream_bandit.engine.allocation import Allocator, draw_arm
from stream_bandit.engine.bandit import Bandit
from stream_bandit.engine.deduplication import (
    build_status_error,
    validate_repeated_request,
)
from stream_bandit.engine.event_time import EventTime
from stream_bandit.engine.events import (
    Choice,
    Event,
    EventKind,
    Output,
    RejectedEventError,
    RejectionReason,
    to_datetime,
)
from stream_bandit.engine.join import Join
from stream_bandit.engine.join_rules import RULES_VERSION, get_rules
from stream_bandit.engine.learning import add_regret, learn_direct_reward
from stream_bandit.engine.settings import EngineSettings
from stream_bandit.engine.validation import validate_arm_count, validate_event, validate_settings

_REQUEST = EventKind.REQUEST
_REWARD = EventKind.REWARD
_CANCEL = EventKind.CANCEL


class Processor:
    def __init__(self, settings: EngineSettings) -> None:
        validate_settings(settings)
        self.settings = settings
        self.bandits: dict[str, Bandit] = {}
        self.dirty_bandits: set[str] = set()
        self.accepted_count = 0  # Includes early outcomes, which may be rejected later.
        self.time = EventTime()
        self.join = Join(settings, self.bandits, self.dirty_bandits, self.time)
        self.allocator = Allocator()
        self._rules = get_rules(RULES_VERSION)

    def process_batch(self, events: Iterable[Event]) -> list[Output]:
        outputs: list[Output] = []
        for event in events:
            kind = event.kind
            try:
                if kind is _REQUEST:
                    self._process_request(event, outputs)
                elif kind is _REWARD or kind is _CANCEL:
                    self._process_outcome(event, outputs)
                else:
                    self._process_time_event(event, outputs)
                    continue
                self.accepted_count += 1
            except RejectedEventError as error:
                outputs.append(error.reject_event(event))
        return outputs

    @contextlib.contextmanager
    def replay_journal(self, chosen_arms: list[str], rules_version: int) -> Iterator[None]:
        """Within the context, process events as the release that wrote the journal did."""
        self._rules = get_rules(rules_version)
        self.allocator.replayed_arms = iter(chosen_arms)
        try:
            yield
        finally:
            self.allocator.replayed_arms = None
            self._rules = get_rules(RULES_VERSION)

    def _process_request(self, request: Event, outputs: list[Output]) -> None:
        time = self.time
        join = self.join
        ts = request.ts
        bandit, has_new_arms = self._validate_event(request, ts, outputs)
        time.has_timed_requests = ts is not None
        request_id: str = request.id  # type: ignore[assignment]
        name = bandit.name
        key = name, request_id
        if previous := join.find_choice(bandit, key):
            if not self._rules.answers_conflicting_requests:
                validate_repeated_request(request, previous, bandit.known_arms)
            self._register_bandit(bandit)
            if has_new_arms:
                bandit.offer_arms(request.arms)
                bandit.set_arms()
            arm, propensity = previous.arm, previous.propensity
            outputs.append(
                Choice(name, request_id, arm, propensity, bandit.episode, to_datetime(ts))
            )
            return
        self._register_bandit(bandit)
        early = join.pop_early_outcome(key) if join.early_outcomes else None
        if join.pending_count >= join.max_pending_count and self._rules.limits_open_choices:
            join.free_capacity(outputs)
        bandit.offer_arms(request.arms)
        if has_new_arms:
            bandit.set_arms()
        pending = bandit.pending or bandit.create_table()
        arm, propensity = self.allocator.open_choice(bandit, pending, ts, time, outputs)
        outputs.append(Choice(name, request_id, arm, propensity, bandit.episode, to_datetime(ts)))
        join.add_choice(bandit, pending, request, request_id, arm)
        if early is not None:
            try:
                # `reward_range` may have changed since the outcome arrived.
                validate_event(early.event, bandit.settings, bandit.known_arms)
                join.close_choice(bandit, pending, len(pending.ids) - 1, early.event, outputs)
            except RejectedEventError as error:
                outputs.append(error.reject_event(early.event))

    def _process_outcome(self, outcome: Event, outputs: list[Output]) -> None:
        if (request_id := outcome.id) is None:
            bandit, has_new_arms = self._validate_event(outcome, outcome.ts, outputs)
            self._process_direct_reward(bandit, outcome, has_new_arms, outputs)
            return
        join = self.join
        rules = self._rules
        moves_time = rules.trusts_outcome_times or not self.time.has_timed_requests
        ts = outcome.ts if moves_time else None
        bandit = self.bandits.get(outcome.bandit)  # type: ignore[assignment]
        pending = bandit and bandit.pending
        if pending and (index := pending.index_by_id.get(request_id)) is not None:
            open_arm = None if rules.rejects_removed_arms else pending.arms[index]
            validate_event(outcome, bandit.settings, bandit.known_arms, open_arm)
            if rules.trusts_outcome_times and ts is not None:
                self._observe_timestamp(ts, outputs)
                join.validate_outcome_time(bandit, request_id, ts)
            join.close_choice(bandit, pending, index, outcome, outputs)
            if ts is not None and not rules.trusts_outcome_times:
                self._observe_timestamp(ts, outputs)
            return
        key = outcome.bandit, request_id
        status = join.find_status(key)
        is_direct = status is None and outcome.arm is not None and outcome.kind is _REWARD
        bandit, has_new_arms = self._validate_event(
            outcome, outcome.ts if is_direct else ts, outputs
        )
        if status is not None:
            raise build_status_error(status, request_id)
        if is_direct:
            join.add_unrequested_id(key, outcome.arm or "", bandit.settings.choices)
            self._process_direct_reward(bandit, outcome, has_new_arms, outputs)
        else:
            if rules.limits_open_choices:
                join.free_capacity(outputs)
            join.add_early_outcome(key, outcome, bandit.settings.wait)

    def _process_direct_reward(
        self, bandit: Bandit, event: Event, has_new_arms: bool, outputs: list[Output]
    ) -> None:
        """Learn a reward that names its arm and has no request, and emit the next choice."""
        self._register_bandit(bandit)
        if event.arm is None or event.reward is None:
            return
        now = self.time.watermark.time
        learn_direct_reward(bandit, event.arm, event.reward, event.ts, now, outputs)
        if has_new_arms:
            bandit.set_arms()
        if event.means:
            add_regret(bandit, event.arm, event.reward, event.means)
        if bandit.settings.choices:
            bandit.offer_arms(None)
            arm, propensity = draw_arm(bandit, self.time, outputs)
            ts = to_datetime(event.ts)
            outputs.append(Choice(bandit.name, event.id, arm, propensity, bandit.episode, ts))

    def _validate_event(
        self, event: Event, ts: float | None, outputs: list[Output]
    ) -> tuple[Bandit, bool]:
        """Validate `event` and observe `ts`. Return its bandit, and whether it names new arms."""
        name = event.bandit
        bandits = self.bandits
        registered = bandits.get(name)
        bandit = registered or Bandit(name, self.settings.get_bandit_settings(name))
        new_arms = validate_event(event, bandit.settings, bandit.known_arms)
        if new_arms and self._rules.limits_lifetime_arms:
            validate_arm_count(len(bandit.known_arms) + len(new_arms), bandit.settings)
        if ts is not None:
            self._observe_timestamp(ts, outputs)
        if name not in bandits:
            if registered:  # `ts` has shown that it was idle for over `bandit_ttl`.
                return self._validate_event(event, None, outputs)
            self._validate_bandit_count()
        bandit.last_event_time = self.time.watermark.time
        return bandit, bool(new_arms)

    def _observe_timestamp(self, ts: float, outputs: list[Output]) -> None:
        time = self.time
        watermark = time.watermark
        previous_time = watermark.time
        watermark.observe_timestamp(ts)
        now = watermark.time
        if time.untimed_bandits or time.untimed_outcomes:
            time.start_untimed_waits(now)
        if now < previous_time:
            self.join.rewind_time(now)
        if now > self.join.timers.next_deadline < time.expiry_limit:
            self.join.expire_timers(now, outputs)

    def _process_time_event(self, event: Event, outputs: list[Output]) -> None:
        time = self.time
        watermark = time.watermark
        ts = event.ts or 0.0
        match event.kind:
            case EventKind.END:
                time.expiry_limit = math.inf
                self.join.expire_all(outputs)
                return
            case EventKind.HOLD:
                time.expiry_limit = ts
            case EventKind.IDLE:
                time.start_untimed_waits(watermark.time)
                watermark.add_idle_time(ts)
            case EventKind.PAUSE if watermark.confirming_event_count:
                watermark.accept_outliers()
            case EventKind.PAUSE:  # In a log without timestamps, this is the only source of time.
                time.start_untimed_waits(ts)
                self.join.expire_timers(ts, outputs)
                return
        self.join.expire_timers(watermark.time, outputs)

    def _validate_bandit_count(self) -> None:
        if len(self.bandits) >= (limit := self.settings.max_bandits):
            raise RejectedEventError(
                RejectionReason.TOO_MANY_BANDITS,
                f"there are already {limit:,}; raise max-bandits, or set bandit-ttl",
            )

    def _register_bandit(self, bandit: Bandit) -> None:
        """Record that an event for `bandit` was accepted."""
        if bandit.name not in self.bandits:
            self.bandits[bandit.name] = bandit
            bandit.episode_start = self.time.watermark.time
            self.join.timers.add_idle_timer(bandit)
        self.dirty_bandits.add(bandit.name)
