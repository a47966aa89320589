"""The rules that distinguish a stall from slow progress."""

import math
import time
from unittest.mock import Mock

import pytest

from stream_bandit_connectors.kafka.block_detector import BlockDetector
from stream_bandit_connectors.kafka.drivers import confluent
from stream_bandit_connectors.kafka.drivers.protocol import MAX_POLL_RECORDS
from stream_bandit_connectors.kafka.recovering_reader import RecoveringReader
from stream_bandit_connectors.kafka.stall_detector import StallDetector
from stream_bandit_connectors.settings import Settings
from tests.support.fake_kafka import FakeClock

FIRST_PARTITION = ("topic", 0)
SECOND_PARTITION = ("topic", 1)


def does_step_reset_stall_time(detector):
    detector.stalled_seconds = 1.0
    detector.record_recovery_step()
    return detector.stalled_seconds == 0


def test_a_long_restore_is_progress_and_a_loop_of_restores_is_not():
    detector = StallDetector()
    results = []
    for step_count in (4, 0, 0, 1, 1, 1, 2):
        detector.start_recovery()
        results += [does_step_reset_stall_time(detector) for _ in range(step_count)]
    assert results == [True] * 6 + [False] * 3
    detector.record_progress()
    detector.start_recovery()
    assert does_step_reset_stall_time(detector)


def test_a_partition_is_blocked_after_a_second_at_one_position():
    detector = BlockDetector(FIRST_PARTITION)
    results = []
    for now, position, may_hide_records in [
        (0.0, 5, True),
        (0.5, 5, True),
        (1.0, 5, True),
        (1.5, 6, True),
        (2.5, 6, True),
        (3.0, 6, False),
    ]:
        detector.record_position(position, may_hide_records, now)
        results.append(detector.is_blocked)
    assert results == [False, False, True, False, True, False]


def test_a_confluent_writer_abandons_offsets_that_take_far_longer_than_before(monkeypatch):
    durations = iter([0, 8])
    producer = Mock(send_offsets_to_transaction=lambda *_: time.sleep(next(durations)))
    monkeypatch.setattr(confluent, "Producer", lambda options: producer)
    writer = confluent.Writer(Settings(), "id")
    writer.send_offsets({FIRST_PARTITION: 1}, None)
    with pytest.raises(TimeoutError, match="sending offsets"):
        writer.send_offsets({FIRST_PARTITION: 2}, None)


class StubReader:
    """Delivers `batch_size` records of the first partition per poll, and none of the second."""

    def __init__(self, offsets, batch_size):
        self.offsets = dict(offsets)
        self.batch_size = batch_size

    def get_position(self, partition):
        return self.offsets[partition]

    def poll(self, timeout_seconds):
        self.offsets[FIRST_PARTITION] += self.batch_size
        return {FIRST_PARTITION: [None] * self.batch_size}

    def close(self):
        pass


@pytest.mark.parametrize(
    ("batch_size", "second_target", "expected_reader_count"),
    [(1, 7, 1), (1, 8, 3), (MAX_POLL_RECORDS, 8, 1)],
    ids=["caught up", "stalled", "waiting under a backlog"],
)
def test_a_reader_reconnects_only_for_a_stalled_partition(
    batch_size, second_target, expected_reader_count
):
    clock = FakeClock()
    readers = []

    def open_reader(offsets):
        readers.append(StubReader(offsets, batch_size))
        return readers[-1]

    reader = RecoveringReader(open_reader, {FIRST_PARTITION: 0, SECOND_PARTITION: 7}, clock)
    for _ in range(200):  # 20 s, with timeouts of 5 s and 10 s.
        clock.advance_time(0.1)
        reader.poll(0.1)
        reader.check_progress({FIRST_PARTITION: math.inf, SECOND_PARTITION: second_target})
    assert len(readers) == expected_reader_count
    assert reader.is_progressing == (expected_reader_count == 1)
    assert readers[-1].offsets == {FIRST_PARTITION: 200 * batch_size, SECOND_PARTITION: 7}
