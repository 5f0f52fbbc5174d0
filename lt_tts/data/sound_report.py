"""Measuring the sound of a corpus's utterances, for `lt-tts check` and for training."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from lt_tts.audio.files import Sound, open_audio
from lt_tts.audio.scanning import read_span
from lt_tts.data.checks import AT_FULL_SCALE, map_audio_files
from lt_tts.data.readers.finder import normalize_path
from lt_tts.data.readers.patterns import root_folder
from lt_tts.data.shards import find_audio
from lt_tts.data.utterance import Problem, Utterance
from lt_tts.quality import ACCEPTED_FILE, Fault, Measurements, Meter, find_faults, read_accepted
from lt_tts.quality.measurements import MAX_SECONDS, MIN_SECONDS
from lt_tts.quality.speakers import MIN_CLIPS
from lt_tts.terminal import progress

HOW_TO_ACCEPT = f"write its id on a line of {ACCEPTED_FILE} in the corpus's folder"

# A sample takes this many clips of a speaker at a time, so that they can be compared.
_CLIPS_PER_TURN = 20


@dataclass
class SoundReport:
    """What `inspect_sound` found.

    Args:
        measurements: The measurements of each utterance that could be read.
        faults: The faults of each utterance that has some.
        accepted: The utterances that the user wants used despite their faults.
        speakers: The measured utterances of each speaker, if their voices were compared.
        unreadable: The number of utterances that could not be measured.
    """

    measurements: dict[Utterance, Measurements] = field(default_factory=dict)
    faults: dict[Utterance, list[Fault]] = field(default_factory=dict)
    accepted: set[Utterance] = field(default_factory=set)
    speakers: list[list[Utterance]] = field(default_factory=list)
    unreadable: int = 0

    def find_harmful(self, kinds: Collection[str]) -> set[Utterance]:
        """Return the utterances with a harmful fault of one of `kinds` that is not accepted."""
        harmful = set()
        for utterance, faults in self.faults.items():
            if any(fault.is_harmful and fault.kind in kinds for fault in faults):
                harmful.add(utterance)
        return harmful - self.accepted

    def list_problems(self, utterances: Iterable[Utterance]) -> list[Problem]:
        """Return one problem, with all its faults, for each utterance that is not accepted."""
        problems = []
        for utterance in sorted(set(utterances) - self.accepted, key=lambda item: item.id):
            faults = " It also ".join(fault.message for fault in self.faults[utterance])
            problems.append(Problem(utterance.where, f"{utterance.id} {faults}", left_out=False))
        return problems

    def find_mixed_speakers(self) -> list[Problem]:
        """Return a warning for each speaker whose clips have no clear main voice."""
        others = self.find_harmful(["speaker"])
        problems = []
        for group in self.speakers:
            count = sum(utterance in others for utterance in group)
            if count > len(group) / 3:
                message = (
                    f"{count} of these {len(group)} utterances differ from their most common "
                    "voice, which may not be the one that you want. If they are of several "
                    "people, name each one's speaker."
                )
                problems.append(Problem(group[0].where, message, left_out=False))
        return problems

    def drop_superseded(self, problems: Iterable[Problem]) -> list[Problem]:
        """Drop the warnings of samples at full scale, for clips that have a fault of clipping."""
        clipped = set()
        for utterance, faults in self.faults.items():
            if any(fault.kind == "clipping" for fault in faults):
                clipped.add(utterance.where)
        return [
            problem
            for problem in problems
            if problem.where not in clipped or AT_FULL_SCALE not in problem.message
        ]

    def describe_gaps(self) -> list[str]:
        """Return a phrase for each thing that could not be checked."""
        clips = self.measurements.values()
        short = sum(clip.snr_db is None for clip in clips)
        hidden = sum(clip.echo_seconds is None for clip in clips) - short
        long = sum(clip.seconds >= MAX_SECONDS for clip in clips)
        sizes = [
            sum(self.measurements[utterance].timbre is not None for utterance in group)
            for group in self.speakers
        ]
        alone = sum(size for size in sizes if 1 < size < MIN_CLIPS)

        gaps = []
        if self.unreadable:
            gaps.append(f"the sound of {self.unreadable} utterances that could not be read again.")
        if short:
            gaps.append(
                f"noise, echo, music and other speakers in {short} utterances that are shorter "
                f"than {MIN_SECONDS} seconds."
            )
        if hidden:
            gaps.append(f"the echo of {hidden} utterances in which noise hides it.")
        if long:
            gaps.append(f"the sound of {long} recordings after their first {MAX_SECONDS} seconds.")
        if alone:
            gaps.append(
                f"other speakers in {alone} utterances, which takes {MIN_CLIPS} of one speaker."
            )
        if max(sizes, default=0) >= MIN_CLIPS and not any(clip.embedding for clip in clips):
            gaps.append(
                "other speakers whose voice is close to the main one. In a clone of lt_tts, run: "
                'pip install ".[speakers]"'
            )
        return gaps


def inspect_sound(
    utterances: Sequence[Utterance],
    corpus_paths: Sequence[Path],
    cache_folder: Path,
    compare_speakers: bool = True,
) -> SoundReport:
    """Measure utterances, and find their faults among those of the same speaker.

    Args:
        utterances: The utterances, whose audio is read from their own files or shards.
        corpus_paths: The folders or lists that they come from.
        cache_folder: The folder for the cache of measurements.
        compare_speakers: Whether a clip of another speaker counts as a fault.
    """
    report = SoundReport(accepted=_find_accepted(utterances, corpus_paths))
    meter = Meter(cache_folder)
    by_speaker: defaultdict[str | None, list[Utterance]] = defaultdict(list)
    with progress("Measuring noise and echo") as report_progress:
        results = map_audio_files(lambda item: meter.measure(_read_start(item)), utterances)
        for count, (utterance, result) in enumerate(zip(utterances, results, strict=True), start=1):
            if isinstance(result, str):
                report.unreadable += 1
            else:
                report.measurements[utterance] = result
                by_speaker[utterance.speaker].append(utterance)
            report_progress(count / len(utterances))

    for group in by_speaker.values():
        found = find_faults([report.measurements[utterance] for utterance in group])
        for utterance, faults in zip(group, found, strict=True):
            kept = [fault for fault in faults if compare_speakers or fault.kind != "speaker"]
            if kept:
                report.faults[utterance] = kept
    if compare_speakers:
        report.speakers = list(by_speaker.values())
    return report


def choose_sample(
    utterances: Sequence[Utterance], lengths: Sequence[float] | np.ndarray, max_seconds: float
) -> list[Utterance]:
    """Return up to `max_seconds` of the utterances, from as many speakers as fit.

    They keep their order, and the choice depends only on their ids.
    """
    if np.sum(lengths) <= max_seconds:
        return list(utterances)
    id_hashes = np.zeros(len(utterances), np.uint64)
    speaker_hashes = np.zeros(len(utterances), np.uint64)
    for index, utterance in enumerate(utterances):
        id_hashes[index] = _hash(utterance.id)
        speaker_hashes[index] = _hash(utterance.speaker or "")

    by_speaker = np.lexsort((id_hashes, speaker_hashes))
    speakers = speaker_hashes[by_speaker]
    turns = (np.arange(len(speakers)) - speakers.searchsorted(speakers)) // _CLIPS_PER_TURN
    order = by_speaker[np.argsort(turns, kind="stable")]
    totals = np.minimum(lengths, MAX_SECONDS)[order].cumsum()
    return [utterances[index] for index in np.sort(order[totals <= max_seconds])]


def _hash(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:8])


def _read_start(utterance: Utterance) -> Sound:
    """Read the part of an utterance that is measured, which is all of it unless it is long."""
    audio = find_audio(utterance)
    start, end = utterance.span or (0.0, None)
    if end is None:
        with open_audio(audio) as file:
            end = file.seconds
    if end > start + MAX_SECONDS:
        return read_span(audio, (start, start + MAX_SECONDS))
    return read_span(audio, utterance.span)


def _find_accepted(utterances: Sequence[Utterance], corpus_paths: Sequence[Path]) -> set[Utterance]:
    """Return the utterances that an `ACCEPTED_FILE` names.

    A corpus's own list counts for all of its utterances. So does one in a folder above an
    utterance's audio, which is where each part of a combined corpus has it.
    """
    roots = [normalize_path(root_folder(path)) for path in corpus_paths]
    read = cache(read_accepted)

    @cache
    def find_names(audio_folder: Path) -> list[set[str]]:
        audio_folder = normalize_path(audio_folder)
        folders = [audio_folder, *audio_folder.parents]
        inside = [folder for folder in folders if any(map(folder.is_relative_to, roots))]
        return [names for names in map(read, inside or roots) if names]

    accepted = set()
    for utterance in utterances:
        # Combining corpora may have put folder names before the id that their own lists have.
        parts = utterance.id.split("/")
        ids = {"/".join(parts[start:]) for start in range(len(parts))}
        if any(ids & names for names in find_names(utterance.audio.parent)):
            accepted.add(utterance)
    return accepted
