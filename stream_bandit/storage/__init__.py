"""Stored schemas, their encoding and their migrations. It imports no runtime class."""
