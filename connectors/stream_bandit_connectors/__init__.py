"""All I/O of the service: Kafka, files, Prometheus, the web page and the CLI."""
