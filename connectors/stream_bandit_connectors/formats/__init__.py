"""Decodes JSON and CSV input into validated events."""
