"""Collects the metrics, within a limit on their cardinality."""
