"""A simulated environment: each arm's true mean over time, and its rewards' type and delay."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

from stream_bandit.policies.state import MAX_ARMS
from stream_bandit.validation import validate_integer

MAX_HORIZON = 1_000_000_000
MAX_DELAY = 1_000_000
MAX_FILE_BYTES = 64 * 2**20
BETA_CONCENTRATION = 50.0
DEFAULT_SCENARIO_NAME = "scenario"


class Scenario(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Segment i has the means `means[i]` from step `starts[i]`, counted from 0.

    Rewards lie in [0, 1], higher is better, and each arrives `delay` choices late.

    Examples
    --------
    >>> Scenario(horizon=2000, means=[[0.9, 0.5], [0.1, 0.5]], starts=[0, 1000]).changes
    [1000]
    """

    horizon: int
    means: Sequence[Sequence[float]]
    starts: Sequence[int] = (0,)
    rewards: Literal["bernoulli", "beta"] = "bernoulli"
    delay: int = 0
    about: str = ""

    def __post_init__(self) -> None:
        for name, minimum, maximum in (("horizon", 1, MAX_HORIZON), ("delay", 0, MAX_DELAY)):
            if validate_integer(name, getattr(self, name), minimum) > maximum:
                raise ValueError(f"{name} must be at most {maximum:,}, not {getattr(self, name):,}")
        if self.rewards not in ("bernoulli", "beta"):
            raise ValueError(f"rewards must be 'bernoulli' or 'beta', not {self.rewards!r}")
        self._validate_means()
        self._validate_starts()

    @property
    def n_arms(self) -> int:
        return len(self.means[0])

    @property
    def changes(self) -> list[int]:
        """The steps at which some arm's mean changes."""
        pairs = zip(self.starts[1:], itertools.pairwise(self.means), strict=True)
        return [start for start, (before, after) in pairs if list(before) != list(after)]

    def _validate_means(self) -> None:
        if len(self.means) == 0 or not 1 <= self.n_arms <= MAX_ARMS:
            raise ValueError(f"means needs at least one row, of 1 to {MAX_ARMS:,} arms")
        for segment, row in enumerate(self.means):
            if len(row) != self.n_arms:
                raise ValueError(
                    f"means[{segment}] has {len(row)} arms, but means[0] has {self.n_arms}"
                )
            for arm, mean in enumerate(row):
                if not 0 <= mean <= 1:
                    raise ValueError(f"means[{segment}][{arm}] is {mean}, outside [0, 1]")

    def _validate_starts(self) -> None:
        if len(self.starts) != len(self.means):
            raise ValueError(
                f"starts needs one step for each of the {len(self.means)} rows of means, "
                f"but has {len(self.starts)}"
            )
        if self.starts[0] != 0:
            raise ValueError(f"starts[0] must be 0, not {self.starts[0]}")
        for segment, (previous_start, start) in enumerate(itertools.pairwise(self.starts), 1):
            if (
                not previous_start
                < validate_integer(f"starts[{segment}]", start, minimum=0)
                < self.horizon
            ):
                raise ValueError(
                    f"starts[{segment}] is {start}, but must lie after {previous_start} "
                    f"and before the horizon, {self.horizon}"
                )


def parse_scenarios(source: bytes | str | Mapping[str, Any]) -> dict[str, Scenario]:
    """Parse JSON text, or its decoded object, which holds one scenario or several by name.

    A single scenario is named `scenario`. Invalid input raises `ValueError` with its location.
    """
    document = _decode_json(source) if isinstance(source, bytes | str) else source
    if not isinstance(document, Mapping) or not document:
        raise ValueError("expected an object with horizon and means, or several of them by name")
    if not any(isinstance(value, Mapping) for value in document.values()):
        document = {DEFAULT_SCENARIO_NAME: document}
    scenarios = {}
    for name, fields in document.items():
        try:
            scenarios[name] = msgspec.convert(fields, Scenario)
        except msgspec.ValidationError as error:
            raise ValueError(f"in {name!r}: {error}") from None
    return scenarios


def _decode_json(text: bytes | str) -> Any:
    if len(text) > MAX_FILE_BYTES:
        raise ValueError(f"a scenario file may hold at most {MAX_FILE_BYTES // 2**20} MiB")
    try:
        return msgspec.json.decode(
            text.removeprefix(b"\xef\xbb\xbf") if type(text) is bytes else text
        )
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"not valid JSON: {error}") from None
