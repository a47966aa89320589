"""The fast path for JSON: one msgspec call decodes and validates an event's fields.

Its schema is inferred from earlier events. It applies only to values that need no conversion.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec

from stream_bandit.engine import Name
from stream_bandit_connectors.formats.values import MAX_MAGNITUDE

_MAX_SCHEMA_FIELDS = 100
_MAX_EXTENSION_ATTEMPTS = 20


class TypedFields(msgspec.Struct, gc=False):
    """An event's values by role. Those of type `Any` are not yet parsed."""

    type: Literal["reward", "request", "cancel", ""] | None
    bandit: Name | None
    id: Name | None
    arm: Name | None
    reward: Annotated[float, msgspec.Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)] | None
    time: Any
    arms: Any
    means: Any


class FastDecoder:
    def __init__(self) -> None:
        # None until there is a schema. It raises DecodeError for a field or type outside that.
        self.decode: Callable[[bytes], TypedFields] | None = None
        self._roles_by_name: Mapping[str, Sequence[str]] = {}
        self._attempt_count = 0

    def can_extend_schema(self, names: Sequence[str]) -> bool:
        """Whether `names` has a new field name, and adding it would exceed no limit."""
        known_names = self._roles_by_name.keys()
        return (
            self._attempt_count < _MAX_EXTENSION_ATTEMPTS
            and len(known_names) < len(known_names | names) <= _MAX_SCHEMA_FIELDS
        )

    def extend_schema(
        self, new_roles_by_name: Mapping[str, Sequence[str]], sample_payload: bytes
    ) -> None:
        """Add field names, each with the roles it matches, if `sample_payload` then decodes."""
        self._attempt_count += 1
        roles_by_name = {**self._roles_by_name, **new_roles_by_name}
        types_by_role = TypedFields.__annotations__
        names_by_attribute = {
            roles[0] if roles else f"unused{index}": name
            for index, (name, roles) in enumerate(roles_by_name.items())
        }
        mapped_roles = names_by_attribute.keys() & types_by_role.keys()
        if sum(map(len, roles_by_name.values())) != len(mapped_roles):
            return  # Names do not map one-to-one to the attributes of `TypedFields`.
        fields = [
            (attribute, types_by_role.get(attribute, Any), None) for attribute in names_by_attribute
        ]
        try:
            schema = msgspec.defstruct(
                "InferredSchema",
                fields,
                namespace=dict.fromkeys(types_by_role.keys() - mapped_roles),  # Always None.
                rename=names_by_attribute,
                forbid_unknown_fields=True,
                gc=False,
            )
            decode: Callable[[bytes], Any] = msgspec.json.Decoder(schema).decode
            decode(sample_payload)
        except ValueError, msgspec.DecodeError:
            return  # msgspec does not support one of the names, or a value needs conversion.
        self.decode = decode
        self._roles_by_name = roles_by_name
