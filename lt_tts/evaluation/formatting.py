"""An evaluation's report as a table for the terminal, or as an object for JSON."""

import math
import shutil
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.evaluation.bases import Base
from lt_tts.evaluation.codec_scorer import CodecSetting
from lt_tts.evaluation.report import RECORDINGS, Report, Score
from lt_tts.terminal import format_table

_TEXT_WIDTH = 100


def to_table(report: Report) -> str:
    """Format a table with one row per metric and one column per model, and what it means."""
    rows = []
    for name in report.metric_names:
        cells = [_format_cell(scores.get(name)) for scores in report.scores.values()]
        rows.append([name, *cells])
    header = ["", *report.scores]
    if report.kind == "codec":  # A column for each bitrate would not fit in a terminal.
        header, *rows = map(list, zip(header, *rows, strict=True))
    sections = [f"{report.summary}\n{format_table(header, rows)}"]
    if report.findings:
        sections.append("\n".join(_wrap(finding) for finding in report.findings))
    if report.scales and rows:
        indent = max(len(name) for name in report.metric_names) + 2
        lines = [_wrap(report.scales[name], name.ljust(indent)) for name in report.metric_names]
        sections.append("\n".join([*lines, "The ranges are 95% confidence intervals."]))
    return "\n\n".join(sections)


def _wrap(text: str, label: str = "") -> str:
    """Wrap `text` to the width of the terminal, in a column to the right of `label`."""
    return textwrap.fill(
        text,
        width=min(_TEXT_WIDTH, shutil.get_terminal_size((_TEXT_WIDTH, 0)).columns),
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _format_cell(score: Score | None) -> str:
    if score is None:
        return ""
    if score.interval is None:
        return score.format_value()
    return f"{score.format_value()} ({score.format_interval()})"


def to_json(
    report: Report,
    model_files: Mapping[str, ModelFile],
    bases: Sequence[Base],
    codec_settings: Mapping[str, CodecSetting],
) -> dict[str, Any]:
    """Return the object that `--json` prints."""
    models: list[dict[str, Any]] = []
    for name, model_file in model_files.items():
        entry = {"name": name, "path": str(model_file.path)}
        if not codec_settings:
            models.append(entry | _model_to_json(report, name))
        for label, setting in codec_settings.items():
            if setting.model == name:
                count = {"codebooks": setting.codebooks}
                models.append(entry | count | _model_to_json(report, label))
    base_entries = [
        {
            "name": base.name,
            "path": str(base.path),
            "base_of": base.base_of,
            **_model_to_json(report, base.column),
        }
        for base in bases
    ]
    return {
        "kind": report.kind,
        "summary": report.summary,
        "findings": report.findings,
        "scales": {name: report.scales[name] for name in report.metric_names if report.scales},
        "cautions": report.warnings,
        "models": models,
        "bases": base_entries,
        "recordings": _model_to_json(report, RECORDINGS) if RECORDINGS in report.scores else None,
    }


def _model_to_json(report: Report, model_name: str) -> dict[str, Any]:
    utterances = []
    for item in report.utterances:
        result = item.results[model_name]
        entry: dict[str, Any] = {
            "id": item.utterance.id,
            "scores": {name: _finite_or_none(value) for name, value in result.metrics.items()},
        }
        if result.hypothesis is not None:
            entry["expected"] = result.reference
            entry["heard"] = result.hypothesis
        utterances.append(entry)
    scores = report.scores.get(model_name, {}).values()
    return {
        "scores": {score.name: _finite_or_none(score.value) for score in scores},
        "intervals": {score.name: score.interval for score in scores if score.interval},
        "utterances": utterances,
    }


def _finite_or_none(value: float) -> float | None:
    """Replace NaN and infinity, which JSON cannot represent, with None."""
    return value if math.isfinite(value) else None
