"""Runs the service on files and pipes, with its state in SQLite."""
