"""metrics.csv: one row for each step that logged anything, continuous across resumes."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from lt_tts.errors import UserError
from lt_tts.files import cannot_write, write_text

Row = dict[str, Any]


class MetricsFile(Logger):
    """Lightning's CSVLogger starts the file again on a resume, and gives a step several rows."""

    name, version = "metrics", 0

    def __init__(self, path: Path, resumed_step: int) -> None:
        super().__init__()
        self._path, self._resumed_step = path, resumed_step
        self._columns: list[str] = []
        self._last: Row = {}
        self._last_offset = 0

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """They are in config.yaml."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if not self._columns:  # rows past the checkpoint tell of steps that are being redone
            self._rewrite([row for row in self._read() if int(row["step"]) <= self._resumed_step])
        values = {name: _shown(value) for name, value in metrics.items()} | {"step": str(step)}
        if any(name not in self._columns for name in values):
            self._rewrite(self._read(), values)
        same_step = self._last.get("step") == values["step"]
        self._last = self._last | values if same_step else values
        try:
            with self._path.open("r+b") as file:
                self._last_offset = file.seek(self._last_offset) if same_step else file.seek(0, 2)
                file.write(self._text([self._last]).encode())
                file.truncate()
        except OSError as error:
            raise cannot_write(self._path, error) from error

    def _read(self) -> list[Row]:
        return list(filter(_is_step_row, _read_rows(self._path)))

    def _rewrite(self, rows: list[Row], more_columns: Iterable[str] = ()) -> None:
        names = {*self._columns, *(rows[0] if rows else ()), *more_columns}
        self._columns = ["step", *sorted(names - {"step"})]
        header = dict(zip(self._columns, self._columns, strict=True))
        earlier = self._text([header, *rows[:-1]])
        write_text(self._path, earlier + self._text(rows[-1:]))
        self._last, self._last_offset = rows[-1] if rows else {}, len(earlier.encode())

    def _text(self, rows: list[Row]) -> str:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, lineterminator="\n").writerows(rows)
        return text.getvalue()


def require_continuable(path: Path) -> None:
    """Refuse a file that was edited in such a way that continuing it would drop some rows."""
    try:
        is_intact = all(_is_step_row(row) or not any(row.values()) for row in _read_rows(path))
    except (UnicodeDecodeError, csv.Error):
        is_intact = False
    if not is_intact:
        raise UserError(
            f"{path} has been edited, and some of its rows would be lost. Save it as UTF-8 with "
            "commas and a step in every row, or move it away. Then run the command again."
        )


def _read_rows(path: Path) -> list[Row]:
    text = path.read_text("utf-8-sig") if path.exists() else ""
    whole_lines = text[: text.rfind("\n") + 1]  # a kill can leave half a row
    return list(csv.DictReader(io.StringIO(whole_lines)))


def _is_step_row(row: Row) -> bool:
    return (row.get("step") or "").isdigit() and None not in row


def _shown(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{float(value):.7g}"
