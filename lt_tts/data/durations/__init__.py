"""Token durations from outside the run: a forced aligner's TextGrids, or a teacher model."""

from pathlib import Path

from lt_tts.artifacts.export import WEIGHTS
from lt_tts.audio import MelConfig
from lt_tts.data.durations.source import DurationSource
from lt_tts.data.durations.teacher import TeacherDurations
from lt_tts.data.durations.textgrids import TextGridDurations
from lt_tts.errors import UserError, require_path
from lt_tts.text.tokenizer import Tokenizer


def open_durations(
    path: Path, mel: MelConfig, tokenizer: Tokenizer, is_trimmed: bool
) -> DurationSource:
    """Open the source that `data.durations` names.

    Args:
        path: A folder of TextGrids, or a teacher's run folder, checkpoint or export.
        mel: The run's mel settings, which define its frames.
        tokenizer: The run's tokenizer.
        is_trimmed: Whether the run trims the silence from its audio.
    """
    require_path("source of durations", path)
    is_run = (path / "run.json").exists() or any(path.glob("*.ckpt"))
    if path.suffix == ".ckpt" or is_run or (path / WEIGHTS).exists():
        return TeacherDurations(path, mel, tokenizer)
    if is_trimmed:
        raise UserError(
            "The times in TextGrids refer to the untrimmed recordings, and data.trim_db would "
            "shift them. Leave out one of data.trim_db and data.durations."
        )
    source = TextGridDurations(path, mel)
    if not source.files:
        raise UserError(
            f"data.durations: {path} holds no .TextGrid files, and is not the run folder or "
            "checkpoint of a teacher, such as a Tacotron 2. Leave data.durations out to have the "
            "durations learned."
        )
    return source
