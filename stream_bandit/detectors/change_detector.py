"""The change test as a River drift detector."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from river.base import DriftAndWarningDetector

from stream_bandit.detectors import likelihood_ratio, outliers
from stream_bandit.detectors.likelihood_ratio import WARNING_MARGIN, Verdict, update_test
from stream_bandit.jit import Record, build_record_type, compile_entry_point, kernel, view_record
from stream_bandit.storage.formats import DETECTOR_SNAPSHOT
from stream_bandit.validation import MAX_MAGNITUDE, validate_numbers

# Entry points return plain integers, which `update` compares faster than enum members.
_WARNING = Verdict.WARNING.value
_ALARM = Verdict.ALARM.value
_STATE_TYPE = build_record_type(
    [
        ("step", "i8"),
        ("threshold", "f8"),
        ("split", likelihood_ratio.SPLIT),
        ("change_test", likelihood_ratio.CHANGE_TEST),
        ("last_outlier", outliers.OUTLIER),
    ]
)


class Shift(NamedTuple):
    """A change in a stream's mean. Steps count the values from 1."""

    mean_before: float
    mean_after: float
    n_before: int
    n_after: int
    onset_step: int
    step: int


class ChangeDetector(DriftAndWarningDetector):
    """Detects a change in the mean of a stream of numbers, of any scale.

    Parameters
    ----------
    false_alarm_risk
        The approximate probability of an alarm in 500,000 stationary values. A higher value
        shortens the detection delay.

    Examples
    --------
    >>> detector = ChangeDetector()
    >>> for value in [1, 1, 1, 0] * 100 + [0, 0, 0, 1] * 100:
    ...     detector.update(value)
    ...     if detector.drift_detected:
    ...         print(detector.last_change.onset_step, detector.last_change.step)
    400 419
    """

    def __init__(self, false_alarm_risk: float = likelihood_ratio.DEFAULT_FALSE_ALARM_RISK) -> None:
        self.false_alarm_risk = false_alarm_risk
        self.last_change: Shift | None = None
        self._state = _State(
            likelihood_ratio.compute_threshold(false_alarm_risk),
            bytes(_STATE_TYPE.itemsize),
            Verdict.STATIONARY.value,
            DETECTOR_SNAPSHOT.version,
        )

    @property
    def drift_detected(self) -> bool:
        return self._state.verdict == _ALARM

    @property
    def warning_detected(self) -> bool:
        """True while the score is close to the alarm threshold. False at an alarm."""
        return self._state.verdict == _WARNING

    def update(self, x: float) -> None:
        if not math.fabs(x) <= MAX_MAGNITUDE:
            raise ValueError(f"value {x!r} is not a number within ±{MAX_MAGNITUDE:g}")
        state = self._state
        state.verdict = verdict = state.update(state.address, x)
        if verdict == _ALARM:
            self._record_change()

    def update_many(self, values: Sequence[float] | NDArray[Any]) -> list[Shift]:
        """Equivalent to a loop over `update`, but validates first. Returns the changes."""
        numbers = validate_numbers(values, "value", -MAX_MAGNITUDE, MAX_MAGNITUDE)
        state = self._state
        changes = []
        next_index = 0
        while next_index < len(numbers):
            next_index, state.verdict = _compile_update_many()(state.address, numbers, next_index)
            if state.verdict == _ALARM:
                changes.append(self._record_change())
        return changes

    def _record_change(self) -> Shift:
        fields = self._state.records[0]
        mean_before, mean_after, n_before, n_after, onset_step = fields["split"].item()
        step = int(fields["step"])
        self.last_change = Shift(
            mean_before, mean_after, int(n_before), int(n_after), onset_step, step
        )
        return self.last_change


class _State:
    """Owns the memory that the kernels write to. Each copy has its own address."""

    __slots__ = ("address", "records", "update", "verdict")

    def __init__(self, threshold: float, data: bytes, verdict: int, version: int = 1) -> None:
        """Load a `DetectorSnapshot` of format `version`. Pickles of release 0.1.0 omit it."""
        snapshot = DETECTOR_SNAPSHOT.migrate_document([version, threshold, data, verdict], version)
        self.records = np.frombuffer(snapshot.record, _STATE_TYPE).copy()
        self.records["threshold"] = snapshot.threshold
        self.address = self.records.ctypes.data
        self.verdict = snapshot.verdict
        self.update = _compile_update()

    def __reduce__(self) -> tuple[type, tuple[float, bytes, int, int]]:
        threshold = self.records["threshold"].item()
        return _State, (threshold, self.records.tobytes(), self.verdict, DETECTOR_SNAPSHOT.version)


@kernel
def _process_value(state: Record, value: float) -> Verdict:
    state.step += 1
    if outliers.screen_outlier(state.last_outlier, state.change_test.hull, value, state.step):
        return Verdict.STATIONARY
    warning_threshold = state.threshold - WARNING_MARGIN
    return update_test(
        state.change_test, value, state.step, warning_threshold, state.threshold, 1.0, state.split
    )


@functools.cache
def _compile_update() -> Callable[[int, float], int]:
    def update(address: int, value: float) -> int:
        return _process_value(view_record(address, _STATE_TYPE), value).value

    return compile_entry_point(update, "i8(i8, f8)")


@functools.cache
def _compile_update_many() -> Callable[[int, NDArray[np.float64], int], tuple[int, int]]:
    def update_until_alarm(
        address: int, values: NDArray[np.float64], next_index: int
    ) -> tuple[int, int]:
        state = view_record(address, _STATE_TYPE)
        verdict = Verdict.STATIONARY
        while next_index < len(values) and verdict != Verdict.ALARM:
            verdict = _process_value(state, values[next_index])
            next_index += 1
        return next_index, verdict.value

    return compile_entry_point(update_until_alarm, "UniTuple(i8, 2)(i8, f8[::1], i8)")
