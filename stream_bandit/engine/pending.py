"""A bandit's pending choices: the ids, arms and means that go with the records of its table."""

import enum
import itertools
from collections import Counter

from stream_bandit.engine.settings import BanditSettings
from stream_bandit.policies.pending.records import ChoiceStatus
from stream_bandit.policies.pending.table import PendingTable

type RequestKey = tuple[str, str]  # The bandit's name and the request id.


class Status(enum.IntEnum):
    """The state of a request id. The values are stored."""

    OPEN = ChoiceStatus.OPEN  # A choice that waits for its outcome: a reward or a cancellation.
    EARLY = 1  # An outcome that waits for its request.
    REWARDED = ChoiceStatus.REWARDED
    CANCELLED = ChoiceStatus.CANCELLED
    EXPIRED = ChoiceStatus.EXPIRED
    UNREQUESTED = 5  # A reward without a request, whose id was reused for the next choice.


class PendingChoices(PendingTable):
    """It has columns, not an object for each choice, which would double the memory."""

    __slots__ = ("arms", "has_timer", "ids", "index_by_id", "means_by_id")

    def __init__(self) -> None:
        super().__init__()
        self.ids: list[str | None] = []  # None once the choice is closed.
        self.arms: list[str] = []
        self.index_by_id: dict[str, int] = {}  # Of the open choices.
        self.means_by_id: dict[str, dict[str, float]] = {}
        self.has_timer = False  # Whether the timer queue has an entry for the oldest open choice.

    def apply_settings(self, settings: BanditSettings) -> None:
        header = self.header
        header["wait"] = settings.wait
        header["ignores_unanswered"] = settings.unanswered == "ignore"

    def free_capacity(self) -> None:
        is_retained = self.compact_choices().tobytes()
        self.arms = list(itertools.compress(self.arms, is_retained))
        self.set_ids(list(itertools.compress(self.ids, is_retained)))

    def set_ids(self, ids: list[str | None]) -> None:
        self.ids = ids
        self.index_by_id = {id_: index for index, id_ in enumerate(ids) if id_ is not None}

    def count_open_choices(self) -> Counter[str]:
        """Count by arm."""
        return Counter(map(self.arms.__getitem__, self.index_by_id.values()))
