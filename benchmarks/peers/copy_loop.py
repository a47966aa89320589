"""A minimal exactly-once loop in kafka-python: copy each record, and commit every 100 ms."""

import sys
import time

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

address, topic, group = sys.argv[1:]
common_options = {"bootstrap_servers": address, "metrics_enabled": False}
consumer = KafkaConsumer(
    topic,
    group_id=group,
    enable_auto_commit=False,
    auto_offset_reset="earliest",
    isolation_level="read_committed",
    max_poll_records=2000,
    **common_options,
)
producer = KafkaProducer(
    transactional_id=group, linger_ms=20, batch_size=262_144, retry_backoff_ms=5, **common_options
)
producer.init_transactions()
output_topic = f"{group}.choices"
while True:
    producer.begin_transaction()
    offsets = {}
    commit_deadline = time.monotonic() + 0.1
    while not offsets or time.monotonic() < commit_deadline:
        for partition, records in consumer.poll(100 if offsets else 1000).items():
            for record in records:
                producer.send(output_topic, record.value, record.key, partition=0)
            offsets[partition] = OffsetAndMetadata(records[-1].offset + 1, "", -1)
    producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
    producer.commit_transaction()
