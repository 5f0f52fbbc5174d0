"""Tables as plain text."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text


def aligned(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    table = Table(box=None, pad_edge=False, show_header=False)
    for row in (columns, *rows):
        table.add_row(*(Text(f"{v:.3f}" if isinstance(v, float) else str(v)) for v in row))
    lines = Console(width=100_000).render_lines(table, pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)


def as_text_cell(value: object) -> object:
    """For a CSV file. A spreadsheet would run text that begins like a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{value}" if is_formula else value
