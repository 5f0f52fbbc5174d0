"""Adding long recordings to a corpus, and reporting what that corpus then holds."""

import logging
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import torch

from lt_tts.data.cache.audio import default_cache_folder
from lt_tts.errors import UserError, format_list
from lt_tts.preparing.folder import LEFT_OUT_FILE, LEFT_OUT_FOLDER, METADATA_FILE, CorpusFolder
from lt_tts.preparing.inventory import (
    CorpusClip,
    advise_on_amount,
    find_clip_faults,
    list_clips,
    measure_clip,
)
from lt_tts.preparing.merging import Clip, Merger, MergeSummary
from lt_tts.preparing.pipeline import WHISPER_WITH_TEXT, WHISPER_WITHOUT_TEXT, Pipeline
from lt_tts.quality import ACCEPTED_FILE, Fault, Meter
from lt_tts.terminal import progress

_MAX_CLIPS_SHOWN = 10

log = logging.getLogger(__name__)


def add_recordings(
    folder: CorpusFolder,
    groups: Mapping[Path | None, Sequence[Path]],
    device: torch.device,
    whisper: str | None = None,
    language: str | None = None,
    overwrite: bool = False,
) -> MergeSummary:
    """Cut recordings into clips, add those to a corpus, and log the changes.

    Args:
        folder: The corpus.
        groups: For each transcript, the recordings in which it is read, in order. The key None
            has the recordings without a transcript.
        device: The device that Whisper runs on.
        whisper: The Hub id or the folder of a Whisper model, or None for the default.
        language: The language of the speech, or None to detect it.
        overwrite: Whether to discard the user's edits to the clips of these recordings.
    """
    lacks_transcript = None in groups
    whisper = whisper or (WHISPER_WITHOUT_TEXT if lacks_transcript else WHISPER_WITH_TEXT)
    clips_by_file = Pipeline(folder.cache, whisper, language, device).run(groups)
    all_clips = list(chain.from_iterable(clips_by_file.values()))
    _require_usable_clips(all_clips)

    with folder.edit() as (contents, transaction):
        merger = Merger(contents, transaction, overwrite)
        for file, clips in clips_by_file.items():
            merger.merge(file, clips)

    _log_changes(all_clips, merger.summary, folder.path)
    if lacks_transcript:
        log.info("Whisper makes mistakes, so read %s and fix them.", folder.path / METADATA_FILE)
    return merger.summary


def report_on_corpus(folder: Path) -> None:
    """Measure a corpus's clips, and log their faults and how much usable speech there is."""
    clips, _ = list_clips(folder)
    listed = [clip for clip in clips.values() if not clip.state.is_left_out]
    meter = Meter(default_cache_folder())
    measurements = {}
    with progress("Measuring the sound quality") as report_progress:
        for count, clip in enumerate(listed, start=1):
            if result := measure_clip(meter, clip):
                measurements[clip.id] = result
            report_progress(count / len(listed))
    faults = find_clip_faults(clips, measurements)

    used = [clip for clip in listed if clip.is_used(faults.get(clip.id, ()))]
    flagged = [clip for clip in listed if faults.get(clip.id) and not clip.state.is_accepted]
    harmful = [clip for clip in flagged if not clip.is_used(faults[clip.id])]
    harmless = [clip for clip in flagged if clip.is_used(faults[clip.id])]
    if harmless:
        details = _format_faults(harmless, faults)
        log.warning("%d clip(s) could sound better:\n%s", len(harmless), details)
    if harmful:
        log.warning(
            "%d clip(s) would harm a voice, so a clone leaves them out. To use one anyway, add "
            "its id to %s.\n%s",
            len(harmful),
            folder / ACCEPTED_FILE,
            _format_faults(harmful, faults),
        )
    seconds = sum(clip.seconds for clip in used)
    log.info(
        "%s now has %.1f minutes of usable speech in %d clips. %s",
        folder,
        seconds / 60,
        len(used),
        advise_on_amount(seconds),
    )


def _require_usable_clips(clips: Sequence[Clip]) -> None:
    if not clips:
        raise UserError("No speech was found. Check that these are the right recordings.")
    if all(clip.error for clip in clips):
        raise UserError(
            f"No clip could be used, so nothing was changed:\n{_format_rejected_clips(clips)}\n"
            "Check the text and the language, or give no text."
        )


def _log_changes(clips: Sequence[Clip], summary: MergeSummary, folder: Path) -> None:
    if summary.left_out:
        log.warning(
            "Left out %d clips. Their audio is in %s, and %s lists them:\n%s",
            len(summary.left_out),
            folder / LEFT_OUT_FOLDER,
            folder / LEFT_OUT_FILE,
            _format_rejected_clips(summary.left_out),
        )
    usable = [clip for clip in clips if not clip.error]
    usable_seconds = sum(clip.seconds for clip in usable)
    log.info(
        "Found %d clips with their text: %.1f minutes, which is %.0f%% of the speech.",
        len(usable),
        usable_seconds / 60,
        100 * usable_seconds / sum(clip.seconds for clip in clips),
    )
    log.info("Wrote %d clips to %s.", len(summary.added), folder)
    if summary.updated:
        log.info("Updated the text of %s.", format_list(summary.updated))
    if summary.removed:
        log.warning("Removed %s, which can no longer be used.", format_list(summary.removed))
    if summary.preserved:
        log.info(
            "Kept your edits and deletions (%s). Use --overwrite to undo them.",
            format_list(summary.preserved),
        )


def _format_faults(clips: Sequence[CorpusClip], faults: Mapping[str, Sequence[Fault]]) -> str:
    lines = []
    for clip in clips[:_MAX_CLIPS_SHOWN]:
        lines += [f"  {clip.id} {fault.message}" for fault in faults[clip.id]]
    if len(clips) > _MAX_CLIPS_SHOWN:
        lines.append(f"  and {len(clips) - _MAX_CLIPS_SHOWN} more, which `lt-tts check` lists")
    return "\n".join(lines)


def _format_rejected_clips(clips: Sequence[Clip]) -> str:
    lines = []
    for clip in clips[:_MAX_CLIPS_SHOWN]:
        start, end = map(_format_timestamp, clip.span)
        line = f"  {clip.file.name} {start} to {end}: {clip.error}"
        if clip.hypothesis:
            line += f". Whisper wrote {clip.hypothesis!r}"
        lines.append(line)
    return "\n".join(lines)


def _format_timestamp(seconds: float) -> str:
    return f"{int(seconds // 3600)}:{int(seconds // 60 % 60):02d}:{seconds % 60:04.1f}"
