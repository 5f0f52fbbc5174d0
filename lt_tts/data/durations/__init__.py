"""Durations from outside the run: an aligner's TextGrids, or a trained Tacotron 2."""

from pathlib import Path

from lt_tts.artifacts.export import WEIGHTS
from lt_tts.audio import MelConfig
from lt_tts.data.durations.source import DurationSource
from lt_tts.data.durations.teacher import TeacherDurations
from lt_tts.data.durations.textgrids import TextGridDurations
from lt_tts.errors import UserError, require_path
from lt_tts.text.tokenizer import Tokenizer


def open_durations(
    path: Path, mel: MelConfig, tokenizer: Tokenizer, trimmed: bool
) -> DurationSource:
    require_path("source of durations", path)
    is_run = (path / "run.json").exists() or any(path.glob("*.ckpt"))
    if path.suffix == ".ckpt" or is_run or (path / WEIGHTS).exists():
        return TeacherDurations(path, mel, tokenizer)
    if trimmed:
        raise UserError(
            "TextGrids time the recordings as they are, and data.trim_db would shift them. Leave "
            "out one of data.trim_db and data.durations."
        )
    source = TextGridDurations(path, mel)
    if not source.files:
        raise UserError(
            f"data.durations: {path} holds no .TextGrid files, and is not a Tacotron 2's run "
            "folder or checkpoint. Leave data.durations out to have durations learned."
        )
    return source
