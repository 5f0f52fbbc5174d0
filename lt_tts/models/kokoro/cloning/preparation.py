"""Align a corpus with the base voice, and find the recordings that do not match their texts."""

import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import torch
from torch import Tensor

from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.errors import UserError, format_list
from lt_tts.models.kokoro.cloning.alignment import Aligner, Reading, read_text, transfer_durations
from lt_tts.models.kokoro.cloning.analysis import AnalyzedRecording, RecordingAnalyzer
from lt_tts.models.kokoro.frontend import MAX_PHONEMES
from lt_tts.models.kokoro.generator import FRAME_LENGTH, SAMPLE_RATE
from lt_tts.models.kokoro.network import FRAMES_PER_UNIT, Kokoro
from lt_tts.tasks.acoustic.data import encode_line
from lt_tts.terminal import progress

_FRAMES_PER_SECOND = SAMPLE_RATE // FRAME_LENGTH
# The aligner first learns from so much of the base voice's speech, and then from the speaker's.
_SYNTHESIZED_SECONDS = 15
_CALIBRATION_SECONDS = 240
# Against another recording's text, the distance is about 1.4 times as large before the aligner has
# learned from the speaker, and 1.8 times as large after. Correct texts stay below about 1.3
# times the median.
_MIN_CONTROL_RATIO = 1.1
_MAX_DISTANCE_RATIO = 1.5
_CONTROL_CLIPS = 16
_MIN_CONTROL_CLIPS = 4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Pair:
    """A recording, and the base voice's reading of its text."""

    line: Line
    recording: AnalyzedRecording
    reading: Reading
    is_word_break: Tensor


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
    all_lines = [*train, *held_out]
    too_long = [line.clip.utterance.id for line in all_lines if len(line.tokens) > MAX_PHONEMES]
    if too_long:
        log.warning(
            "These are left out, because Kokoro reads at most %d phonemes at once: %s. "
            "`lt-tts prepare` cuts recordings into sentences.",
            MAX_PHONEMES,
            format_list(too_long),
        )
    train = [line for line in train if len(line.tokens) <= MAX_PHONEMES]
    lines = [line for line in all_lines if len(line.tokens) <= MAX_PHONEMES]
    if not train:
        raise UserError("No training recording is short enough. Run `lt-tts prepare` on them.")

    with progress("Aligning the recordings with their texts") as report:
        pairs: list[_Pair] = []
        while len(pairs) < len(train) and _count_seconds(pairs) < _CALIBRATION_SECONDS:
            pairs.append(_build_pair(network, corpus, analyzer, lines[len(pairs)]))
            report(len(pairs) / len(lines))
        aligner, base_speech = _fit_aligner(network, pairs, band, check_texts)

        durations = {}
        distances = {}
        for index, line in enumerate(lines):
            is_kept = index < len(pairs)
            pair = pairs[index] if is_kept else _build_pair(network, corpus, analyzer, line)
            indices, distance = aligner.match(pair.reading, pair.recording, pair.is_word_break)
            name = line.clip.utterance.id
            distances[name] = distance
            has_enough_units = len(indices) >= FRAMES_PER_UNIT * len(pair.is_word_break)
            if has_enough_units and math.isfinite(distance):
                durations[name] = transfer_durations(pair.reading.durations, indices)
            report(max(index + 1, len(pairs)) / len(lines))

    if check_texts:
        limit = _MAX_DISTANCE_RATIO * median(distances[line.clip.utterance.id] for line in train)
        durations = {name: value for name, value in durations.items() if distances[name] <= limit}
    mismatched = sorted(distances.keys() - durations.keys())
    if mismatched:
        log.warning(
            "%d recordings are left out, because they do not seem to say their texts: %s.",
            len(mismatched),
            format_list(mismatched, 50),
        )
    if not any(line.clip.utterance.id in durations for line in train):
        raise UserError("No training recording is long enough for its text. Check the transcripts.")
    base_analyzer = RecordingAnalyzer()
    return AlignedCorpus(
        durations,
        [pair.recording for pair in pairs],
        [base_analyzer(audio.numpy()) for audio in base_speech],
    )


def _build_pair(
    network: Kokoro, corpus: VoiceCorpus, analyzer: RecordingAnalyzer, line: Line
) -> _Pair:
    recording = analyzer(corpus.recordings.audio[line.clip])
    symbols = encode_line(line, corpus.frontend.table)["symbols"]
    reading = read_text(network, symbols, int((~recording.is_pause).sum()))
    is_word_break = torch.tensor([False, *(token == " " for token in line.tokens), False])
    return _Pair(line, recording, reading, is_word_break)


def _count_seconds(pairs: Sequence[_Pair]) -> float:
    return sum(len(pair.recording.pitch) for pair in pairs) / _FRAMES_PER_SECOND


def _fit_aligner(
    network: Kokoro, pairs: Sequence[_Pair], band: int, check_texts: bool
) -> tuple[Aligner, list[Tensor]]:
    """Return an aligner that suits the speaker, and the base voice's speech that it began with."""
    aligner = Aligner(band)
    base_speech: list[Tensor] = []
    for pair in pairs:
        base_speech.append(_synthesize(network, pair.reading))
        if sum(map(len, base_speech)) >= _SYNTHESIZED_SECONDS * SAMPLE_RATE:
            break
    aligner.fit(
        (pair.reading.features, aligner.compute_cepstra(audio))
        for pair, audio in zip(pairs, base_speech, strict=False)
    )
    if check_texts:
        _check_against_other_texts(aligner, pairs)

    def match_speech(pair: _Pair) -> tuple[Tensor, Tensor]:
        indices, _ = aligner.match(pair.reading, pair.recording, pair.is_word_break)
        is_speech = ~pair.recording.is_pause
        cepstra = aligner.compute_cepstra(pair.recording.audio)
        return pair.reading.features[indices[is_speech]], cepstra[is_speech]

    aligner.fit(map(match_speech, pairs))
    return aligner, base_speech


def _synthesize(network: Kokoro, reading: Reading) -> Tensor:
    device = network.styles.device
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(1, FRAME_LENGTH * len(reading.pitch), generator=generator)
    inputs = (reading.features[None], reading.pitch[None], network.styles.chunk(2, dim=1)[0], noise)
    return network.generator(*(tensor.to(device) for tensor in inputs))[0].cpu()


def _check_against_other_texts(aligner: Aligner, pairs: Sequence[_Pair]) -> None:
    """Raise a `UserError` if the recordings match their own texts no better than others."""
    # Neighbors in this order have similar lengths, so the length gives no text away.
    pairs = sorted(pairs[:_CONTROL_CLIPS], key=lambda pair: len(pair.reading.pitch))
    ratios = []
    for pair, other in itertools.pairwise(pairs):
        if pair.line.tokens != other.line.tokens:
            _, own = aligner.match(pair.reading, pair.recording, pair.is_word_break)
            _, control = aligner.match(other.reading, pair.recording, other.is_word_break)
            if math.isfinite(control):
                ratios.append(control / max(own, 1e-6))
    if len(ratios) >= _MIN_CONTROL_CLIPS and median(ratios) < _MIN_CONTROL_RATIO:
        raise UserError(
            "The recordings match their own transcripts no better than each other's. Check that "
            "each transcript belongs to its recording, and that data.text.language is right. To "
            "train anyway, set model.check_texts=false."
        )
