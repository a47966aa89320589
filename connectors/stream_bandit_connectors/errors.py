"""The error that ends a command with a message and no traceback."""

import click


class ServiceError(click.ClickException):
    """An error in the settings, the input or the environment, which the user can correct."""
