"""The HTTP server: the live page, /metrics and the health checks."""
