"""The service on Kafka: exactly-once processing, with state in a compacted topic."""
