"""Maps the field names of the input to the roles of an event.

A role is the meaning of a field, such as "arm". Its path is the field name that the settings give
it, such as "gateway", or "route.gateway" for a nested field.
"""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from stream_bandit.engine import RejectedEventError, RejectionReason
from stream_bandit_connectors.settings import Settings

ROLES = ("type", "bandit", "id", "arm", "reward", "time", "arms", "means")
IGNORED_PATH = "-"  # As a field setting, it matches no field, so the default field is ignored.
_OPTIONAL_ROLES = ("type", "bandit", "id", "time")
_MAX_SEEN_NAMES = 1000
_MAX_DESCRIBED_NAMES = 50

type RawFields = Sequence[Any]  # One unconverted value for each role. None if the field is absent.
type FieldGetter = Callable[[dict[Any, Any]], RawFields]


class FieldMapping:
    def __init__(self, settings: Settings, roles: Sequence[str]) -> None:
        self.roles = roles
        self.paths = {role: getattr(settings, f"{role}_field", role) for role in roles}
        self.seen_names: dict[str, None] = {}  # An ordered set of the input's field names.
        defaults = Settings()
        # Optional roles with a custom path that no event has had yet. The path may be misspelled.
        self.unseen_roles = {
            role
            for role in _OPTIONAL_ROLES
            if self.paths[role] not in (getattr(defaults, f"{role}_field"), IGNORED_PATH)
        }

    @property
    def unseen_paths(self) -> list[str]:
        return [self.paths[role] for role in self.unseen_roles]

    @property
    def has_nested_paths(self) -> bool:
        return any("." in path for path in self.paths.values())

    def match_names(self, names: Sequence[str]) -> dict[str, str]:
        """Return the item of `names` for each role. Roles without a match are omitted."""
        matches = {role: _find_name(path, names) for role, path in self.paths.items()}
        return {role: name for role, name in matches.items() if name is not None}

    def mark_seen(self, names: Sequence[str], roles: Iterable[str]) -> None:
        """Record that the input has the fields `names`, which match `roles`."""
        self.unseen_roles.difference_update(roles)
        if len(self.seen_names) < _MAX_SEEN_NAMES:
            self.seen_names.update(dict.fromkeys(names))

    def build_getter(self, names: Sequence[str]) -> FieldGetter:
        """Build a getter for JSON objects with the keys `names`, and mark those as seen.

        The getter reads an absent field from the key None, which the caller must add to the object.
        """
        names_by_role = self.match_names(names)
        self.mark_seen(names, names_by_role)
        getter: FieldGetter = operator.itemgetter(*map(names_by_role.get, self.roles))
        nested_roles = [
            role for role in self.roles if role not in names_by_role and "." in self.paths[role]
        ]
        return self._build_nested_getter(getter, nested_roles) if nested_roles else getter

    def _build_nested_getter(
        self, get_top_level_fields: FieldGetter, nested_roles: list[str]
    ) -> FieldGetter:
        lookups = [
            (role, self.roles.index(role), self.paths[role].split(".")) for role in nested_roles
        ]

        def get_fields(document: dict[Any, Any]) -> RawFields:
            fields = list(get_top_level_fields(document))
            for role, index, path_segments in lookups:
                fields[index] = _get_nested_value(document, path_segments)
                if fields[index] is not None:
                    self.unseen_roles.discard(role)
            return fields

        return get_fields


def describe_names(names: Sequence[str]) -> str:
    """List the input's field names for an error message."""
    quoted_names = ", ".join(f"{name!r:.60}" for name in names[:_MAX_DESCRIBED_NAMES])
    return f"the fields are {quoted_names or 'none'}"


def _find_name(expected_name: str, names: Sequence[str]) -> str | None:
    """Find `expected_name` in `names`: exactly, or else ignoring case, spaces, "-" and "_"."""
    matches = [name for name in names if name == expected_name] or [
        name for name in names if _normalize_name(name) == _normalize_name(expected_name) != ""
    ]
    if len(matches) > 1:
        raise RejectedEventError(
            RejectionReason.MALFORMED,
            f"{expected_name!r} could be any of {', '.join(map(repr, matches))}",
        )
    return matches[0] if matches else None


def _normalize_name(name: str) -> str:
    # A leading underscore is kept, because some databases export internal `_id` and `_type` fields.
    return re.sub(r"(?<=.)[\s_-]+(?=.)", "", name.strip()).casefold()


def _get_nested_value(value: Any, path_segments: list[str]) -> Any:
    for segment in path_segments:
        if not isinstance(value, dict):
            return None
        name = segment if segment in value else _find_name(segment, [key for key in value if key])
        value = value.get(name)
    return value
