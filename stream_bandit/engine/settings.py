"""The engine's settings. Importing this module loads no policy."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from stream_bandit.policies.registry import POLICY_NAMES

MAX_NAME_LENGTH = 256
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]


class BanditSettings(msgspec.Struct, kw_only=True, frozen=True):
    """The settings that each bandit can override."""

    policy: Annotated[
        str, Meta(description=f"{', '.join(POLICY_NAMES[:-1])} or {POLICY_NAMES[-1]}.")
    ] = "adswitch"
    parameters: Annotated[
        dict[str, int | float], Meta(description="The policy's own parameters, as NAME=VALUE,...")
    ] = {}
    arms: Annotated[
        tuple[Name, ...], Meta(description="The only arms allowed. Otherwise, all that are seen.")
    ] = ()
    seed: Annotated[
        int, Meta(ge=-(2**63), le=2**63 - 1, description="Seeds the choices of new bandits.")
    ] = 0
    reward_range: Annotated[
        tuple[float, float] | None,  # None is `auto`.
        Meta(description="The lowest and highest reward, as LOW:HIGH, or auto for any number."),
    ] = (0.0, 1.0)
    minimize: Annotated[bool, Meta(description="Lower rewards are better.")] = False
    clip: Annotated[bool, Meta(description="Clip rewards to the range; do not reject them.")] = (
        False
    )
    wait: Annotated[
        float, Meta(gt=0, le=1e9, description="The deadline for a choice's reward, in seconds.")
    ] = 60.0
    unanswered: Annotated[
        Literal["worst", "ignore"],
        Meta(description="Count an unanswered choice as the worst reward, or ignore it."),
    ] = "worst"
    choices: Annotated[
        bool, Meta(description="Follow a reward that names its arm with the next choice.")
    ] = True


class EngineSettings(BanditSettings, kw_only=True, frozen=True):
    """The defaults for all bandits, the overrides in `bandits`, and the limits."""

    bandits: dict[str, BanditSettings] = {}
    max_bandits: Annotated[
        int, Meta(gt=0, description="The most bandits in one file run or Kafka shard.")
    ] = 250_000
    max_open_choices: Annotated[
        int, Meta(gt=0, description="The most open choices; past it the oldest closes early.")
    ] = 1_000_000
    bandit_ttl: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        Meta(description="Delete bandits that have been idle for this many seconds."),
    ] = None

    def get_bandit_settings(self, name: str) -> BanditSettings:
        return self.bandits.get(name, self)

    def extract_engine_settings(self) -> EngineSettings:
        """Copy without the fields of a connector's subclass, which may hold secrets."""
        names = EngineSettings.__struct_fields__
        return EngineSettings(**{name: getattr(self, name) for name in names})
