"""Printing the log, and turning a user's mistake into a few lines and exit status 2."""

import errno
import io
import logging
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lt_tts.errors import UserError

USER_ERROR = 2
_SECONDS_BETWEEN_LINES = 15

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


def print_log() -> None:
    log = logging.getLogger("lt_tts")
    log.setLevel(logging.INFO)
    log.propagate, log.handlers = False, [_Terminal()]


def reporting_errors(run: Callable[[], int]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a transcript may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    print_log()
    try:
        return run()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (UserError, OSError, RuntimeError) as error:
        if not (message := _explained(error)):
            raise
        print(f"Error: {message}", file=sys.stderr)
        return USER_ERROR


def _explained(error: Exception) -> str | None:
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        return f"The name {str(error.filename)[-60:]} is too long for a file. Shorten it."
    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:  # from a library's own files
        return (
            f"{error.strerror}: {error.filename or 'a file of this command'}. Free some space or "
            "check the permissions, then run the same command again."
        )
    if str(error) == "Could not determine home directory.":
        return "A path begins with ~name, and there is no such user. Write ~/name or ./~name."
    return str(error) if isinstance(error, UserError) else None


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because the progress bar swaps both streams while it is drawn.
        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        if not getattr(record, "file_only", False):
            try:
                print(
                    getattr(record, "on_terminal", None) or record.getMessage(),
                    file=stream,
                    flush=True,
                )
            except (OSError, UnicodeError):
                self.handleError(record)  # a closed terminal must not end a run


@contextmanager
def progress(doing: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share that is done. Off a terminal, it logs now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(escape(doing), total=1)
            yield lambda share: bar.update(task, completed=share)
        return
    due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def report(share: float) -> None:
        nonlocal due
        if time.monotonic() > due:
            print(f"{doing}: {share:.0%}", file=sys.stderr, flush=True)
            due = time.monotonic() + _SECONDS_BETWEEN_LINES

    yield report


# Tables as plain text.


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
