"""What commands show to the user: log lines, error messages, progress and tables."""

import errno
import io
import logging
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TextIO

from lt_tts.errors import UserError

# The exit status for an error that the user can fix.
USER_ERROR = 2

_PROGRESS_INTERVAL_SECONDS = 15
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
# Every control character except the tab and the line feed.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")

#: Receives a task's description, its completed fraction, and the seconds left if they are known.
#: The description is empty once the task has ended.
ProgressListener = Callable[[str, float, float | None], None]

_progress_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


def log_to_terminal() -> None:
    """Print the package's log: warnings and errors to stderr, and information to stdout."""
    log = logging.getLogger("lt_tts")
    log.setLevel(logging.INFO)
    log.propagate = False
    log.handlers = [_TerminalHandler()]


def run_reporting_errors(run: Callable[[], int]) -> int:
    """Run a command and return its exit status. A user's error is printed without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A transcript may have characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    log_to_terminal()
    try:
        return run()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (UserError, OSError, RuntimeError) as error:
        message = explain_error(error)
        if not message:
            raise
        print_text(f"Error: {message}", sys.stderr)
        return USER_ERROR


def print_text(text: str, stream: TextIO | None = None) -> None:
    """Print text safely, by default to stdout. A reader may stop early, as `| head` does."""
    stream = stream or sys.stdout
    try:
        print(escape_controls(text), file=stream, flush=True)
    except BrokenPipeError:
        # Python flushes the stream again at exit, which would raise the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def listen_to_progress(listener: ProgressListener) -> Iterator[None]:
    """Also send the progress of the tasks that this thread starts to `listener`."""
    token = _progress_listener.set(listener)
    try:
        yield
    finally:
        _progress_listener.reset(token)


def get_progress_listener() -> ProgressListener:
    """Return the function that `listen_to_progress` has set, or else one that does nothing."""
    return _progress_listener.get() or (lambda *_: None)


@contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Show the progress of a job, and yield a function that takes the completed fraction.

    A terminal gets a progress bar. Any other stream gets a line every 15 seconds.
    """
    listener = get_progress_listener()
    start_time = time.monotonic()
    with _show_progress(escape_controls(description)) as show:

        def report(fraction: float) -> None:
            elapsed = time.monotonic() - start_time
            seconds_left = elapsed / fraction - elapsed if fraction else None
            show(fraction, seconds_left)
            listener(description, fraction, seconds_left)

        listener(description, 0, None)
        try:
            yield report
        finally:
            listener("", 0, None)


@contextmanager
def _show_progress(description: str) -> Iterator[Callable[[float, float | None], None]]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(escape(description), total=1)
            yield lambda fraction, _: bar.update(task, completed=fraction)
        return

    next_report = time.monotonic() + _PROGRESS_INTERVAL_SECONDS

    def report(fraction: float, seconds_left: float | None) -> None:
        nonlocal next_report
        if time.monotonic() > next_report:
            line = f"{description}: {fraction:.0%}"
            if seconds_left and fraction >= 0.01:
                line += f", about {timedelta(seconds=round(seconds_left))} left"
            print(line, file=sys.stderr, flush=True)
            next_report = time.monotonic() + _PROGRESS_INTERVAL_SECONDS

    yield report


def format_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a header and rows as aligned plain text. Floats get three decimals."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=False)
    for row in (columns, *rows):
        cells = [f"{value:.3f}" if isinstance(value, float) else str(value) for value in row]
        table.add_row(*(Text(escape_controls(cell)) for cell in cells))
    lines = []
    for segments in Console(width=100_000).render_lines(table, pad=False):
        lines.append("".join(segment.text for segment in segments).rstrip())
    return "\n".join(lines)


def escape_controls(text: str) -> str:
    """Write control characters as `\\x1b`, so that a name or a text cannot command the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def escape_formula(value: object) -> object:
    """Put an apostrophe before a CSV cell that a spreadsheet would otherwise run as a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    bare = cell.removeprefix("'")
    return bare if escape_formula(bare) == cell else cell


def explain_error(error: Exception) -> str | None:
    """Return a message for an error that the user can fix, or None for any other error."""
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        return f"The name {str(error.filename)[-60:]} is too long for a file. Shorten it."
    # These come from the files that other libraries write.
    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
        return (
            f"{error.strerror}: {error.filename or 'a file of this command'}. Free some space or "
            "check the permissions, then run the same command again."
        )
    if str(error) == "Could not determine home directory.":
        return "A path begins with ~name, and there is no such user. Write ~/name or ./~name."
    return str(error) if isinstance(error, UserError) else None


class _TerminalHandler(logging.Handler):
    """A handler that prints each record's message.

    Two attributes can be set through `extra`: `file_only` hides a record from the terminal, and
    `on_terminal` is printed in place of its message.
    """

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "file_only", False):
            return
        # The stream is looked up each time, because a progress bar replaces both while it is shown.
        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        try:
            message = getattr(record, "on_terminal", None) or record.getMessage()
            print_text(message, stream)
        except (OSError, UnicodeError):
            self.handleError(record)  # A closed terminal must not end a run.
