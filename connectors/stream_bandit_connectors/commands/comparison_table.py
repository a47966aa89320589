"""Prints a table with a row for each policy."""

from rich.console import Console
from rich.table import Column, Table

from stream_bandit_connectors.terminal import escape_control_characters

_UNLIMITED_WIDTH = 10_000  # Prevents line wrapping in a file or a pipe.


def print_table(title: str, headers: list[str], rows: list[list[str]]) -> None:
    number_columns = (Column(header, justify="right", no_wrap=True) for header in headers[1:])
    table = Table(Column(headers[0], overflow="fold"), *number_columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(escape_control_characters, row))
    console = Console()
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    console.print(escape_control_characters(title), soft_wrap=True)
    console.print(table)
    console.print()
