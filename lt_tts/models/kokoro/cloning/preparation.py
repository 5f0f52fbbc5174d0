"""Align a corpus with the base voice, and find the recordings that do not match their texts."""

import itertools
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

import torch
from torch import Tensor

from lt_tts.data.voice_corpus import Line, VoiceCorpus, take_first_seconds
from lt_tts.errors import UserError, format_list
from lt_tts.heartbeat import steady_progress
from lt_tts.models.kokoro.cloning.alignment import Aligner, Reading, transfer_durations
from lt_tts.models.kokoro.cloning.analysis import AnalyzedRecording, RecordingAnalyzer
from lt_tts.models.kokoro.cloning.readings import Readings
from lt_tts.models.kokoro.frontend import MAX_PHONEMES
from lt_tts.models.kokoro.generator import FRAME_LENGTH, SAMPLE_RATE
from lt_tts.models.kokoro.network import FRAMES_PER_UNIT, Kokoro

# One aligner learns from so much of the base voice's speech, and a second one from the speaker's.
_SYNTHESIZED_SECONDS = 15
_CALIBRATION_SECONDS = 240
# Against another recording's text, the first aligner's distance is about 1.4 times the median, and
# the second's 1.8 times. A recording is left out only if both exceed these ratios, because in a
# small corpus the second favors the recordings that it has learned from.
_MAX_DISTANCE_RATIOS = (1.2, 1.5)
# The whole corpus is checked by matching some recordings with each other's texts.
_CONTROL_CLIPS = 16
_MIN_CONTROL_CLIPS = 4
_MIN_CONTROL_RATIO = 1.1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AlignedCorpus:
    """The result of `align_corpus`.

    Args:
        durations: The units of each symbol, of shape (symbols,), for each usable utterance's id.
        recordings: Some of the training recordings.
        base_speech: A few sentences in the base voice.
    """

    durations: dict[str, Tensor]
    recordings: list[AnalyzedRecording]
    base_speech: list[AnalyzedRecording]


@dataclass(frozen=True)
class _Pair:
    """A recording, and the base voice's reading of its text."""

    line: Line
    recording: AnalyzedRecording
    reading: Reading

    def match(self, aligner: Aligner) -> tuple[Tensor, float]:
        return aligner.match(self.reading, self.recording)


@torch.no_grad()
def align_corpus(
    network: Kokoro,
    corpus: VoiceCorpus,
    train: Sequence[Line],
    held_out: Sequence[Line],
    analyzer: RecordingAnalyzer,
    band: int,
    check_texts: bool,
) -> AlignedCorpus:
    """Find the durations of each utterance. Only the training lines influence the aligner.

    Args:
        network: The base voice.
        corpus: The corpus that the lines belong to.
        train: Training lines, in random order.
        held_out: Validation and test lines.
        analyzer: Prepares each recording.
        band: The frequency, in hertz, up to which the recordings have content.
        check_texts: Whether to leave out recordings that seem not to match their texts.
    """
    train = _drop_long_lines(train)
    if not train:
        raise UserError("No training recording is short enough. Run `lt-tts prepare` on them.")
    lines = [*train, *_drop_long_lines(held_out)]

    # Only the calibration's readings are kept in memory. The others are loaded one at a time.
    pairs = _build_pairs(network, corpus, analyzer, lines)
    count = len(take_first_seconds(train, _CALIBRATION_SECONDS, SAMPLE_RATE))
    calibration = list(itertools.islice(pairs, count))
    base_speech = _synthesize_some(network, calibration)
    base_aligner = Aligner(band)
    base_aligner.fit(
        (pair.reading.features, base_aligner.compute_cepstra(audio))
        for pair, audio in zip(calibration, base_speech, strict=False)
    )
    if check_texts:
        _check_against_other_texts(base_aligner, calibration)
    aligner = Aligner(band)
    aligner.fit(map(partial(_match_speech, base_aligner), calibration))

    durations = {}
    distances = {}
    for pair in itertools.chain(calibration, pairs):
        name = pair.line.clip.utterance.id
        indices, distance = pair.match(aligner)
        distances[name] = (pair.match(base_aligner)[1], distance)
        has_enough_units = len(indices) >= FRAMES_PER_UNIT * len(pair.reading.durations)
        if has_enough_units and math.isfinite(distance):
            durations[name] = transfer_durations(pair.reading.durations, indices)

    train_ids = [line.clip.utterance.id for line in train]
    if check_texts:
        for name in _find_outliers(distances, train_ids):
            durations.pop(name, None)
    _report_left_out(sorted(distances.keys() - durations.keys()), train_ids)
    base_analyzer = RecordingAnalyzer()
    return AlignedCorpus(
        durations,
        [pair.recording for pair in calibration],
        [base_analyzer(audio.numpy()) for audio in base_speech],
    )


def _drop_long_lines(lines: Sequence[Line]) -> list[Line]:
    too_long = [line.clip.utterance.id for line in lines if len(line.tokens) > MAX_PHONEMES]
    if too_long:
        log.warning(
            "These are left out, because Kokoro reads at most %d phonemes at once: %s. "
            "`lt-tts prepare` cuts recordings into sentences.",
            MAX_PHONEMES,
            format_list(too_long),
        )
    return [line for line in lines if len(line.tokens) <= MAX_PHONEMES]


def _build_pairs(
    network: Kokoro, corpus: VoiceCorpus, analyzer: RecordingAnalyzer, lines: Sequence[Line]
) -> Iterator[_Pair]:
    readings = Readings(network, corpus, analyzer, lines)
    with steady_progress("Aligning the recordings with their texts") as report:
        for index, line in enumerate(lines):
            report(index / len(lines))
            yield _Pair(line, analyzer(corpus.recordings.audio[line.clip]), readings[index])


def _synthesize_some(network: Kokoro, pairs: Sequence[_Pair]) -> list[Tensor]:
    """Return the waveforms of the first few readings."""
    timbre_style, _ = network.styles.chunk(2, dim=1)
    generator = torch.Generator().manual_seed(0)
    waveforms: list[Tensor] = []
    for pair in pairs:
        reading = pair.reading
        noise = torch.randn(1, FRAME_LENGTH * len(reading.pitch), generator=generator)
        inputs = (reading.features[None], reading.pitch[None], timbre_style, noise)
        audio = network.generator(*(tensor.to(timbre_style.device) for tensor in inputs))
        waveforms.append(audio[0].cpu())
        if sum(map(len, waveforms)) >= _SYNTHESIZED_SECONDS * SAMPLE_RATE:
            break
    return waveforms


def _match_speech(aligner: Aligner, pair: _Pair) -> tuple[Tensor, Tensor]:
    """Return the reading's features and the recording's cepstra, for each frame of speech."""
    indices, _ = pair.match(aligner)
    is_speech = ~pair.recording.is_pause
    cepstra = aligner.compute_cepstra(pair.recording.audio)
    return pair.reading.features[indices[is_speech]], cepstra[is_speech]


def _check_against_other_texts(aligner: Aligner, pairs: Sequence[_Pair]) -> None:
    """Raise a `UserError` if the recordings match their own texts no better than others."""
    # Neighbors in this order have similar lengths, so the length gives no text away.
    pairs = sorted(pairs[:_CONTROL_CLIPS], key=lambda pair: len(pair.reading.pitch))
    ratios = []
    for pair, other in itertools.pairwise(pairs):
        if pair.line.tokens != other.line.tokens:
            _, own = pair.match(aligner)
            _, control = aligner.match(other.reading, pair.recording)
            if math.isfinite(control):
                ratios.append(control / max(own, 1e-6))
    if len(ratios) >= _MIN_CONTROL_CLIPS and median(ratios) < _MIN_CONTROL_RATIO:
        raise UserError(
            "The recordings match their own transcripts no better than each other's. Check that "
            "each transcript belongs to its recording, and that data.text.language is right. To "
            "train anyway, set model.check_texts=false."
        )


def _find_outliers(
    distances: Mapping[str, tuple[float, float]], train_ids: Sequence[str]
) -> set[str]:
    """Return the ids whose distances, by both aligners, are far above the training median."""
    outliers = set(distances)
    for index, ratio in enumerate(_MAX_DISTANCE_RATIOS):
        limit = ratio * median(distances[name][index] for name in train_ids)
        outliers = {name for name in outliers if distances[name][index] > limit}
    return outliers


def _report_left_out(left_out: Sequence[str], train_ids: Sequence[str]) -> None:
    if set(train_ids) <= set(left_out):
        raise UserError("No training recording is long enough for its text. Check the transcripts.")
    if left_out:
        log.warning(
            "These recordings are left out, because they do not seem to say their texts: %s.",
            format_list(left_out, 50),
        )
