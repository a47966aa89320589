"""Simulated payment gateways, for the demo and for the example Kafka client."""
