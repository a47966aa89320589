"""Works around defects of kafka-python 3.0.13. Only this module uses its private attributes."""

import time
from collections.abc import Callable
from typing import Any

import kafka
from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.compat import KafkaNetClient

_NODE_BACKOFF_SECONDS = 0.05


class _NetClient(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # The library accepts this option, but omits it from the metadata configuration.
        self.cluster.config["allow_auto_create_topics"] = options.get(
            "allow_auto_create_topics", False
        )

    def await_ready(self, node_id: int, timeout_ms: int = 30_000) -> bool:
        """Return False for an unreachable node.

        The producer retries a transactional request after False, but drops it after an exception.
        """
        try:
            return bool(super().await_ready(node_id, timeout_ms))
        except errors.KafkaConnectionError:
            time.sleep(_NODE_BACKOFF_SECONDS)
            return False


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _contains_abort_marker(self, batch: Any) -> bool:
        """Accept a control batch whose marker compaction has removed."""
        marker = next(batch, None) if batch.is_control_batch else None
        return marker is not None and bool(marker.abort)


class RangeAssignor(RangePartitionAssignor):  # type: ignore[misc]
    @classmethod
    def assign(cls, cluster: Any, members: list[Any]) -> Any:
        """The base class omits members unless those with a `group_instance_id` are contiguous."""
        return super().assign(
            cluster, sorted(members, key=lambda member: member.group_instance_id is None)
        )


def create_client(client_class: Callable[..., Any], **options: Any) -> Any:
    """Construct a patched consumer, producer or admin client. A failure leaks no I/O thread."""
    net_clients: list[_NetClient] = []

    def create_net_client(**net_options: Any) -> _NetClient:
        net_clients.append(_NetClient(**net_options))
        return net_clients[-1]

    try:
        client = client_class(**{"kafka_client": create_net_client} | options)
    except Exception:
        for net_client in net_clients:
            net_client.close()
        raise
    if isinstance(client, kafka.KafkaConsumer):
        client._fetcher.PartitionRecords = _PartitionRecords
    return client


def close_producer(producer: Any) -> None:
    """Close without flushing."""
    try:
        producer.close(timeout=0)
    except errors.KafkaTimeoutError:  # The flush timed out, and left the sender thread running.
        producer._sender.force_close()
