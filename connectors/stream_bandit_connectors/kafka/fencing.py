"""Opens an assignment's writer, and fences every former owner of its shards."""

from concurrent.futures import ThreadPoolExecutor

from stream_bandit_connectors.kafka.drivers import kafka_python
from stream_bandit_connectors.kafka.drivers.protocol import (
    TRANSACTION_TIMEOUT_MS,
    Driver,
    Writer,
    get_group_id,
)
from stream_bandit_connectors.kafka.watchdog import call_with_timeout
from stream_bandit_connectors.settings import Settings

_MAX_THREAD_COUNT = 8
_TIMEOUT_SECONDS = 1.5 * TRANSACTION_TIMEOUT_MS / 1000  # Longer than the clients' own timeouts.


def open_writer(driver: Driver, settings: Settings, shards: frozenset[int]) -> Writer:
    """Each shard has a transactional id, and a worker writes with the id of its lowest shard.

    Initializing an id aborts its open transaction immediately. A dead worker's transaction would
    otherwise block the restore, and every reader of the output, until it timed out.
    """
    group = get_group_id(settings)
    own_id, *other_ids = (f"{group}.shard-{index}" for index in sorted(shards))

    def fence_id(transactional_id: str) -> None:
        call_with_timeout(
            lambda: kafka_python.Writer(settings, transactional_id).close(),
            _TIMEOUT_SECONDS,
            f"fencing transactional id {transactional_id}",
        )

    with ThreadPoolExecutor(_MAX_THREAD_COUNT) as executor:
        list(executor.map(fence_id, other_ids))
    return call_with_timeout(
        lambda: driver.Writer(settings, own_id),
        _TIMEOUT_SECONDS,
        f"initializing transactional id {own_id}",
    )
