"""Escapes user-supplied text for display in a terminal."""

from rich.text import Text


def escape_control_characters(text: str) -> Text:
    """Escape the control characters in `text`, and disable Rich's markup for it."""
    return Text("".join(char if char.isprintable() else repr(char)[1:-1] for char in text))
