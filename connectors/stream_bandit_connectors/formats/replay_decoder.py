"""Decodes the lines of a log for replay: the service's input, its output, and propensities."""

from typing import Any

import msgspec

from stream_bandit.engine import Event, EventKind, Name, RejectedEventError, RejectionReason
from stream_bandit.evaluation.log_replay import MIN_PROPENSITY
from stream_bandit_connectors.formats.decoder import DEFAULT_BANDIT, Decoder
from stream_bandit_connectors.formats.field_mapping import IGNORED_PATH, ROLES, RawFields
from stream_bandit_connectors.formats.timestamps import parse_timestamp
from stream_bandit_connectors.formats.values import build_field_error, parse_name, parse_number
from stream_bandit_connectors.settings import Settings

_IGNORED_TYPES = ("change", "rejected")
# How the service's own lines begin. Their field names do not depend on the field settings.
_IGNORED_PREFIXES = tuple(f'{{"type":"{name}",'.encode() for name in _IGNORED_TYPES)
_CHOICE_PREFIX = b'{"type":"choice",'


class LoggedEvent(Event, gc=False):
    """A choice has the kind `REWARD`, and a `reward` only if its line has one."""

    propensity: float | None = None
    is_choice: bool = False


class _ServiceChoice(msgspec.Struct, tag="choice", forbid_unknown_fields=True, gc=False):
    bandit: Name
    id: Name | None
    arm: Name
    episode: int
    ts: str | None
    propensity: float | None = None


_decode_service_choice = msgspec.json.Decoder(_ServiceChoice).decode


class ReplayDecoder(Decoder):
    """Decodes a change or a rejection as an `IDLE` event, which replay ignores.

    It ignores `default_ts`, since the time of reading a log says nothing about a reward's delay.
    """

    roles = (*ROLES, "propensity")

    def __init__(self, settings: Settings, propensity_field: str | None) -> None:
        super().__init__(settings)
        self.field_mapping.paths["propensity"] = propensity_field or "propensity"
        self._ignores_propensities = propensity_field == IGNORED_PATH
        if propensity_field not in (None, IGNORED_PATH):
            self.field_mapping.unseen_roles.add("propensity")

    def decode_json(
        self,
        payload: bytes,
        source: str,
        position: int,
        key: bytes | None,
        default_ts: float | None,
    ) -> Event:
        if payload.startswith(_IGNORED_PREFIXES):
            return Event(EventKind.IDLE)
        if payload.startswith(_CHOICE_PREFIX):
            try:
                return self._convert_choice(_decode_service_choice(payload), source, position)
            except msgspec.DecodeError, UnicodeDecodeError:
                pass  # Another program wrote the line, so the field settings apply.
        return super().decode_json(payload, source, position, key, default_ts=None)

    def decode_fields(self, fields: RawFields, *args: Any) -> Event:
        args = (*args[:-1], None)  # The last argument is `default_ts`.
        event_type, *other_fields, raw_propensity = fields
        type_name = event_type.lower() if isinstance(event_type, str) else None
        if type_name in _IGNORED_TYPES:
            return Event(EventKind.IDLE)
        is_choice = type_name == "choice"
        if is_choice:
            event = self._decode_choice_fields(other_fields, *args)
        else:
            event = super().decode_fields([event_type, *other_fields], *args)
        path = self.field_mapping.paths["propensity"]
        propensity = parse_number(raw_propensity, path, self.settings.decimal_comma)
        _validate_propensity(propensity, path)
        return LoggedEvent(*msgspec.structs.astuple(event), propensity, is_choice)  # type: ignore[call-arg]

    def _decode_choice_fields(self, fields: RawFields, *args: Any) -> Event:
        """Decode the choice as a reward, whose value is optional and whose arm is required."""
        bandit, choice_id, arm, reward, *other_fields = fields
        paths = self.field_mapping.paths
        if parse_name(arm, paths["arm"]) is None:
            raise RejectedEventError(
                RejectionReason.MISSING_FIELD, f"the choice has no value for {paths['arm']!r}"
            )
        event = super().decode_fields([None, bandit, choice_id, arm, 0, *other_fields], *args)
        event.reward = parse_number(reward, paths["reward"], self.settings.decimal_comma)
        return event

    def _convert_choice(self, choice: _ServiceChoice, source: str, position: int) -> LoggedEvent:
        propensity = None if self._ignores_propensities else choice.propensity
        _validate_propensity(propensity, "propensity")
        if propensity is not None:
            self.field_mapping.unseen_roles.discard("propensity")
        ignores_time = self.settings.time_field == IGNORED_PATH
        ignores_bandit = self.settings.bandit_field == IGNORED_PATH
        return LoggedEvent(
            EventKind.REWARD,
            bandit=DEFAULT_BANDIT if ignores_bandit else choice.bandit,
            id=choice.id,
            arm=choice.arm,
            ts=None if ignores_time or not choice.ts else parse_timestamp(choice.ts, "ts", None),
            source=source,
            position=position,
            propensity=propensity,
            is_choice=True,
        )


def _validate_propensity(propensity: float | None, path: str) -> None:
    if propensity is not None and not MIN_PROPENSITY <= propensity <= 1:
        raise build_field_error(path, propensity, f"is outside [{MIN_PROPENSITY:g}, 1]")
