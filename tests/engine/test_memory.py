"""The memory that each bandit and each pending choice takes."""

import subprocess
import sys
import tracemalloc

import pytest

from stream_bandit.engine import Engine, EngineSettings, Event, EventKind, compile_kernels
from tests.support.join_events import START_TIME

# It runs in a new process, so that memory freed by earlier tests cannot hide the growth.
MEASUREMENT_SCRIPT = """
import resource
from stream_bandit.engine import Engine, EngineSettings, Event, EventKind, compile_kernels

def get_resident_bytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize()

settings = EngineSettings()
compile_kernels(settings)
engine = Engine(settings)
initial_bytes = get_resident_bytes()
for arm in "abcde":
    for index in range(20_000):
        engine.process_batch([Event(EventKind.REWARD, bandit=f"b{index}", arm=arm, reward=1.0)])
print((get_resident_bytes() - initial_bytes) // len(engine.bandit_names))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
def test_a_bandit_that_gains_five_arms_one_by_one_takes_about_7_kb():
    assert int(subprocess.check_output([sys.executable, "-c", MEASUREMENT_SCRIPT])) < 7_400


def test_a_pending_choice_takes_under_200_bytes_with_its_id():
    engine = Engine(EngineSettings(arms=("a", "b", "c"), wait=3600))
    compile_kernels(EngineSettings())
    sizes = []
    tracemalloc.start()
    try:
        for start in range(0, 200_000, 10_000):
            engine.process_batch(
                [
                    Event(EventKind.REQUEST, "default", f"r{index}", ts=START_TIME + index / 100)
                    for index in range(start, start + 10_000)
                ]
            )
            sizes.append(tracemalloc.get_traced_memory()[0] / engine.get_stats().open_choice_count)
    finally:
        tracemalloc.stop()
    assert max(sizes[2:]) < 200
