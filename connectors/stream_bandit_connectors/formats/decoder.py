"""Decodes a JSON object, or the fields of a CSV row, into a validated event."""

from collections.abc import Sequence
from typing import Any

import msgspec

from stream_bandit.engine import (
    MAX_PAYLOAD_BYTES,
    Event,
    EventKind,
    RejectedEventError,
    RejectionReason,
)
from stream_bandit_connectors.formats.event_limits import (
    MAX_NESTING_DEPTH,
    decode_large_json,
    is_small_json,
)
from stream_bandit_connectors.formats.fast_decoder import FastDecoder, TypedFields
from stream_bandit_connectors.formats.field_mapping import (
    ROLES,
    FieldGetter,
    FieldMapping,
    RawFields,
    describe_names,
)
from stream_bandit_connectors.formats.timestamps import parse_timestamp
from stream_bandit_connectors.formats.values import (
    build_field_error,
    parse_arms,
    parse_means,
    parse_name,
    parse_number,
)
from stream_bandit_connectors.settings import Settings

DEFAULT_BANDIT = "default"

_KINDS_BY_TYPE = {
    None: EventKind.REWARD,
    "": EventKind.REWARD,
    "reward": EventKind.REWARD,
    "request": EventKind.REQUEST,
    "cancel": EventKind.CANCEL,
}
_MAX_CACHED_GETTERS = 1000
_NOT_AN_OBJECT_DETAIL = "each line or record must be one whole JSON object, outside any array"
_decode_json = msgspec.json.Decoder().decode


class Decoder:
    """The decoding methods raise `RejectedEventError` for an invalid event.

    `source` and `position` locate the event in the input. `key`, a Kafka record's key, replaces a
    missing bandit field, and `default_ts` a missing time field.
    """

    roles: tuple[str, ...] = ROLES

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.field_mapping = FieldMapping(settings, self.roles)
        self._getters_by_names: dict[tuple[str, ...], FieldGetter] = {}
        self._fast_decoder = FastDecoder()

    def decode_json(
        self,
        payload: bytes,
        source: str,
        position: int,
        key: bytes | None,
        default_ts: float | None,
    ) -> Event:
        # Each nesting level takes two brackets, so the shortest payloads need no bracket count.
        is_small = len(payload) <= 2 * MAX_NESTING_DEPTH or is_small_json(payload)
        if is_small and (decode_fast := self._fast_decoder.decode):
            try:
                return self._build_event(
                    decode_fast(payload), (), payload, source, position, key, default_ts
                )
            except msgspec.DecodeError, UnicodeDecodeError, RejectedEventError:
                pass  # The slow path below converts the values, or raises a precise error.
        try:
            document = _decode_json(payload) if is_small else decode_large_json(payload)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise RejectedEventError(
                RejectionReason.MALFORMED, f"{_NOT_AN_OBJECT_DETAIL}: {error}"
            ) from None
        if type(document) is not dict:
            raise RejectedEventError(RejectionReason.MALFORMED, _NOT_AN_OBJECT_DETAIL)
        names = tuple(document)
        get_fields = self._getters_by_names.get(names) or self._register_names(names, payload)
        document[None] = None  # `get_fields` reads an absent field from this key.
        payload = payload[:MAX_PAYLOAD_BYTES]
        return self.decode_fields(
            get_fields(document), names, payload, source, position, key, default_ts
        )

    def decode_fields(
        self,
        fields: RawFields,
        names: Sequence[str],
        payload: bytes,
        source: str,
        position: int,
        key: bytes | None,
        default_ts: float | None,
    ) -> Event:
        """Convert `fields` to an event. `names` are the input's field names, for error messages."""
        event_type, bandit, event_id, arm, reward, time, arms, means = fields
        paths = self.field_mapping.paths
        if event_type is not None:
            event_type = self._parse_type(event_type)
        if bandit is not None:
            bandit = parse_name(bandit, paths["bandit"])
        if event_id is not None:
            event_id = parse_name(event_id, paths["id"])
        if _KINDS_BY_TYPE[event_type] == EventKind.REWARD:
            arm = parse_name(arm, paths["arm"])
            reward = parse_number(reward, paths["reward"], self.settings.decimal_comma)
        typed_fields = TypedFields(event_type, bandit, event_id, arm, reward, time, arms, means)
        return self._build_event(typed_fields, names, payload, source, position, key, default_ts)

    def describe_unseen_field(self) -> str | None:
        """Return an error message if a field setting has matched no event so far."""
        mapping = self.field_mapping
        if not mapping.unseen_roles or not mapping.seen_names:
            return None
        role = min(mapping.unseen_roles)
        seen_names = list(mapping.seen_names)
        return f"{role}-field is {mapping.paths[role]!r}, but {describe_names(seen_names)}"

    def _build_event(
        self,
        fields: TypedFields,
        names: Sequence[str],
        payload: bytes,
        source: str,
        position: int,
        key: bytes | None,
        default_ts: float | None,
    ) -> Event:
        kind = _KINDS_BY_TYPE[fields.type]
        bandit = fields.bandit or (_parse_key(key) if key else DEFAULT_BANDIT)
        event_id = fields.id
        ts = fields.time
        if ts is not None:
            ts = parse_timestamp(ts, self.field_mapping.paths["time"], self.settings.date_order)
        if ts is None:
            ts = default_ts
        means = fields.means
        if means is not None:
            means = parse_means(means)
        if kind == EventKind.REWARD:
            arm = fields.arm
            reward = fields.reward
            if reward is None:
                raise self._build_missing_field_error(names, "reward")
            if arm is None and event_id is None:
                raise self._build_missing_field_error(names, "arm", "id")
            return Event(
                kind, bandit, event_id, arm, reward, ts, None, means, source, position, payload
            )
        if event_id is None:
            raise self._build_missing_field_error(names, "id")
        arms = parse_arms(fields.arms) if kind == EventKind.REQUEST else None
        return Event(kind, bandit, event_id, None, None, ts, arms, means, source, position, payload)

    def _parse_type(self, value: Any) -> str:
        if type(value) is str and (event_type := value.lower()) in _KINDS_BY_TYPE:
            return event_type
        raise build_field_error(
            self.field_mapping.paths["type"],
            value,
            "is not reward, request or cancel; if it means something else, set type-field to -",
        )

    def _build_missing_field_error(self, names: Sequence[str], *roles: str) -> RejectedEventError:
        expected_paths = " or ".join(repr(self.field_mapping.paths[role]) for role in roles)
        return RejectedEventError(
            RejectionReason.MISSING_FIELD,
            f"there is no value for {expected_paths}; {describe_names(names)}",
        )

    def _register_names(self, names: tuple[str, ...], payload: bytes) -> FieldGetter:
        """Cache and return a getter for the keys `names` of `payload`, and extend the fast path."""
        mapping = self.field_mapping
        getter = mapping.build_getter(names)
        if self._fast_decoder.can_extend_schema(names) and not mapping.has_nested_paths:
            roles_by_name = {name: list(mapping.match_names([name])) for name in names}
            self._fast_decoder.extend_schema(roles_by_name, payload)
        if len(self._getters_by_names) >= _MAX_CACHED_GETTERS:
            self._getters_by_names.clear()
        if sum(map(len, names)) <= MAX_PAYLOAD_BYTES:  # Bounds the memory of the cache's keys.
            self._getters_by_names[names] = getter
        return getter


def _parse_key(key: bytes) -> str:
    try:
        return parse_name(key.decode(), "key") or DEFAULT_BANDIT
    except UnicodeDecodeError:
        raise build_field_error("key", key, "is not UTF-8 text; set ignore-key") from None
