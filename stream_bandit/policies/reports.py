"""The results that a policy reports. Means are in the user's units."""

from enum import IntEnum

import msgspec

type ArmID = int | str


class ChangeCause(IntEnum):
    """Which test, if any, began a new episode at an update. Snapshots store the values."""

    NONE = 0
    GOOD_ARM = 1
    BAD_ARM = 2
    CHECK = 3


# The values of `Change.test`.
TEST_NAMES_BY_CAUSE = {
    ChangeCause.GOOD_ARM: "good-arm",
    ChangeCause.BAD_ARM: "bad-arm",
    ChangeCause.CHECK: "check",
}
CHANGE_TEST_NAMES = tuple(TEST_NAMES_BY_CAUSE.values())


class Change(msgspec.Struct, frozen=True):
    """The change that began `episode`. Steps count the policy's rewards from 1."""

    episode: int
    arm: ArmID
    test: str
    mean_before: float
    mean_after: float
    n_before: int
    n_after: int
    step: int
    onset_step: int


class EvictedArms(msgspec.Struct, frozen=True):
    """The summed lifetime counts of the arms that were evicted at the arm limit."""

    pulls: int
    rewards: int
    total: float


class ArmStats(msgspec.Struct, frozen=True):
    """One arm. `mean` covers the `n` rewards since its last change, and `total` all of them."""

    pulls: int
    rewards: int
    total: float
    n: int
    mean: float | None
    good: bool
