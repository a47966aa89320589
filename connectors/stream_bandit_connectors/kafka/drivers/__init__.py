"""Adapters from each Kafka client library to `protocol.py`."""
