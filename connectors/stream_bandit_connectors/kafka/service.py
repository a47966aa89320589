"""Runs the service on Kafka. After any failure or rebalance, it restores all of its tasks."""

import contextlib
import functools
import logging
import math
import threading
import time

from kafka.errors import KafkaError

from stream_bandit.engine import compile_kernels
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.kafka.admin import ClusterAdmin
from stream_bandit_connectors.kafka.clock import SystemClock
from stream_bandit_connectors.kafka.cluster_watcher import ClusterStatus, ClusterWatcher
from stream_bandit_connectors.kafka.drivers import kafka_python
from stream_bandit_connectors.kafka.drivers.protocol import Assignment, Partition, load_driver
from stream_bandit_connectors.kafka.fencing import open_writer
from stream_bandit_connectors.kafka.membership import Membership
from stream_bandit_connectors.kafka.recovering_reader import RecoveringReader
from stream_bandit_connectors.kafka.stall_detector import StallDetector, supervise_progress
from stream_bandit_connectors.kafka.task_manager import TaskManager
from stream_bandit_connectors.kafka.topics import TopicLayout
from stream_bandit_connectors.kafka.transaction import TransactionalWriter
from stream_bandit_connectors.kafka.watchdog import discard_client
from stream_bandit_connectors.kafka.worker import Worker
from stream_bandit_connectors.monitoring.monitor import Monitor
from stream_bandit_connectors.settings import Settings

_MAX_POLL_TIMEOUT_SECONDS = 0.1
_PROGRESS_CHECK_INTERVAL_SECONDS = 0.25
_ASSIGNMENT_TIMEOUT_SECONDS = 1.0
_ASSIGNMENT_POLL_INTERVAL_SECONDS = 0.02
_ERROR_BACKOFF_SECONDS = 0.2
_REJOIN_MARGIN_SECONDS = 10.0  # Beyond session-timeout, which a normal rebalance can take.
_MIN_WARNING_INTERVAL_SECONDS = 10.0  # Between warnings with the same message.
logger = logging.getLogger(__name__)


class _AssignmentCancelledError(Exception):
    """The assignment or the topics changed, or the service is stopping."""


def run_kafka(settings: Settings, monitor: Monitor, stop_event: threading.Event) -> None:
    # kafka-python logs each retry. The errors that it does not recover from are logged here.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    with contextlib.ExitStack() as stack:
        admin = stack.enter_context(contextlib.closing(ClusterAdmin(settings)))
        watcher = stack.enter_context(contextlib.closing(ClusterWatcher(settings)))
        try:
            admin.prepare_topics()
        except (KafkaError, OSError) as error:
            raise ServiceError(f"cannot prepare the topics: {error}") from None
        compile_kernels(settings)  # Compiling inside a transaction could exceed its timeout.
        stall_detector = stack.enter_context(supervise_progress(settings, monitor))
        service = _Service(settings, admin, watcher, stall_detector, monitor, stop_event)
        stack.callback(service.leave_group)
        service.run_until_stopped()
    logger.info("stopped")


class _Service:
    def __init__(
        self,
        settings: Settings,
        admin: ClusterAdmin,
        watcher: ClusterWatcher,
        stall_detector: StallDetector,
        monitor: Monitor,
        stop_event: threading.Event,
    ) -> None:
        self._settings = settings
        self._admin = admin
        self._watcher = watcher
        self._stall_detector = stall_detector
        self._monitor = monitor
        self._stop_event = stop_event
        self._topics = admin.topics
        self._driver = load_driver(settings)
        self._membership: Membership | None = None
        self._join_time = -math.inf
        self._last_warning = ""
        self._last_warning_time = -math.inf

    def run_until_stopped(self) -> None:
        driver = self._driver
        while not self._stop_event.is_set():
            try:
                self._handle_assignment()
            except _AssignmentCancelledError:
                pass
            except (KafkaError, driver.ClientError, OSError) as error:
                # Admin and fencing requests use kafka-python under either driver.
                if driver.is_permanent_error(error) or kafka_python.is_permanent_error(error):
                    hint = self._topics.get_permission_hint(error)
                    raise ServiceError(f"Kafka rejected a request: {error}{hint}") from None
                self._report_error(str(error))
                self._stop_event.wait(_ERROR_BACKOFF_SECONDS)

    def leave_group(self) -> None:
        if self._membership is not None:
            self._membership.close()
            self._membership = None

    def _ensure_membership(self) -> Membership:
        """Join the group. Rejoin with a new client if there was no progress for too long."""
        stalled_seconds = min(
            self._stall_detector.stalled_seconds, time.monotonic() - self._join_time
        )
        timeout_seconds = self._settings.session_timeout + _REJOIN_MARGIN_SECONDS
        if self._membership is not None and stalled_seconds > timeout_seconds:
            logger.warning(
                "rejoining the group after %.0f s without progress: %s",
                stalled_seconds,
                self._stall_detector.cause,
            )
            self.leave_group()
        if self._membership is None:
            client_settings = self._admin.discover_brokers()
            self._membership = Membership(self._driver, client_settings, self._topics)
            self._join_time = time.monotonic()
        return self._membership

    def _report_error(self, message: str) -> None:
        self._monitor.is_ready = False
        self._stall_detector.cause = message
        now = time.monotonic()
        is_repeated = message == self._last_warning
        if not is_repeated or now - self._last_warning_time > _MIN_WARNING_INTERVAL_SECONDS:
            logger.warning("restoring the last commit after an error: %s", message)
            self._last_warning = message
            self._last_warning_time = now

    def _handle_assignment(self) -> None:
        self._monitor.lag = {}
        self._monitor.publish_stats([])
        membership = self._ensure_membership()
        assignment = membership.get_assignment()
        is_standby = assignment is not None and not assignment.shards
        self._monitor.is_ready = is_standby
        if assignment is not None and assignment.shards:
            self._serve_assignment(assignment)
        else:
            self._wait_for_shards(membership, assignment)

    def _wait_for_shards(self, membership: Membership, assignment: Assignment | None) -> None:
        """Wait for another assignment. On a timeout, record why this worker has no shard."""
        deadline = time.monotonic() + _ASSIGNMENT_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            self._verify_assignment(assignment)
            if self._stop_event.wait(_ASSIGNMENT_POLL_INTERVAL_SECONDS):
                return
        shard_count = self._admin.describe_layout().shard_count
        if assignment is None:
            self._stall_detector.cause = membership.describe_missing_assignment()
        elif self._admin.count_members() > shard_count:  # This worker is a standby.
            self._stall_detector.record_progress()
        else:
            self._stall_detector.cause = f"group {self._topics.group} assigns it no shard"

    def _verify_assignment(self, assignment: Assignment | None) -> None:
        if self._membership is None or self._membership.get_assignment() is not assignment:
            raise _AssignmentCancelledError

    def _verify_topics(self, layout: TopicLayout) -> None:
        if self._admin.has_layout_changed(layout):
            raise _AssignmentCancelledError

    def _serve_assignment(self, assignment: Assignment) -> None:
        """Fence the former owners, restore the tasks, then run them."""
        start_time = time.monotonic()
        self._stall_detector.start_recovery()
        client_settings = self._admin.discover_brokers()
        layout = self._admin.describe_layout()
        clock = SystemClock()
        open_reader = functools.partial(self._driver.Reader, client_settings)
        verify_topics = functools.partial(self._verify_topics, layout)
        on_progress = functools.partial(self._report_restore_progress, assignment)
        task_manager = TaskManager(self._settings, layout, self._admin, open_reader, clock)
        with contextlib.ExitStack() as stack:
            self._verify_assignment(assignment)
            # This precedes the restore: it ends every former owner's open transaction.
            producer = open_writer(self._driver, client_settings, assignment.shards)
            stack.callback(discard_client, producer.close)
            tasks = task_manager.restore_tasks(assignment.shards, on_progress, verify_topics)
            offsets: dict[Partition, int] = {}
            for task in tasks.values():
                offsets |= task.next_offsets
            status = self._watcher.start_watching(layout, list(offsets))
            stack.callback(self._watcher.stop_watching)
            reader = RecoveringReader(open_reader, offsets, clock)
            stack.callback(reader.close)
            writer = TransactionalWriter(producer, layout, assignment.group_metadata, verify_topics)
            worker = Worker(self._settings, layout, tasks, reader, writer, clock)
            worker.store_checkpoints(self._stall_detector.record_recovery_step)
            self._monitor.observe_restore(time.monotonic() - start_time)
            bandit_count = sum(len(engine.bandit_names) for engine in worker.engines)
            logger.info("serving shards %s (bandits: %d)", sorted(tasks), bandit_count)
            self._monitor.is_ready = True
            self._run_main_loop(worker, reader, status, assignment)

    def _report_restore_progress(
        self, assignment: Assignment, has_advanced: bool, stall_cause: str | None
    ) -> None:
        if has_advanced:
            self._stall_detector.record_recovery_step()
        self._stall_detector.cause = stall_cause or self._stall_detector.cause
        self._monitor.publish_stats([])
        self._verify_assignment(assignment)
        if self._stop_event.is_set():
            raise _AssignmentCancelledError

    def _run_main_loop(
        self,
        worker: Worker,
        reader: RecoveringReader,
        status: ClusterStatus,
        assignment: Assignment,
    ) -> None:
        commit_interval = self._settings.commit_interval
        monitor = self._monitor
        next_commit_time = next_check_time = 0.0
        while not status.has_layout_changed:
            self._verify_assignment(assignment)
            is_stopping = self._stop_event.is_set()
            timeout = (
                next_commit_time - time.monotonic() if worker.needs_commit else commit_interval
            )
            worker.process_next_batch(min(max(timeout, 0.0), _MAX_POLL_TIMEOUT_SECONDS))
            now = time.monotonic()
            if worker.needs_commit:
                if now < next_commit_time and not is_stopping:
                    continue
                worker.commit_transaction()
                monitor.observe_commit(time.monotonic() - now)
                # A slow commit must leave time to read, or each would contain a single batch.
                next_commit_time = max(
                    now + commit_interval, time.monotonic() + commit_interval / 2
                )
            monitor.lag = worker.get_lag()
            monitor.publish_stats(worker.engines)
            worker.store_checkpoints(
                self._stall_detector.record_recovery_step, is_final=is_stopping
            )
            if is_stopping:
                return
            if now > next_check_time:
                next_check_time = now + _PROGRESS_CHECK_INTERVAL_SECONDS
                self._check_progress(reader, status)
                worker.detect_blocks(status.target_offsets, is_current=status.is_current)
                worker.mark_advanced_tasks_dirty()

    def _check_progress(self, reader: RecoveringReader, status: ClusterStatus) -> None:
        """Update the stall detector. All records that `reader` has returned must be committed."""
        reader.check_progress(status.target_offsets)
        if (error := status.error) is not None:
            self._stall_detector.cause = f"cannot list the offsets of its partitions: {error}"
        elif reader.is_progressing:
            self._stall_detector.record_progress()
        elif reader.stall_cause is not None:
            self._stall_detector.cause = reader.stall_cause
