"""Set a voice's pitch, rhythm, intonation and formants to a speaker's, by measuring both.

Pitches in this module are natural logarithms of hertz, so a difference of two is a ratio.
"""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor

from lt_tts.audio import MelConfig
from lt_tts.data.utterance import Utterance
from lt_tts.data.voice_corpus import Line, VoiceCorpus, measure_source_rate, take_first_seconds
from lt_tts.heartbeat import steady_progress
from lt_tts.models.vits.adaptation.alignment import align_symbols, track_log_pitch
from lt_tts.models.vits.adaptation.pairs import (
    N_MATCHED_CEPSTRA,
    ReferencePair,
    measure_speech_power,
    synthesize_pair,
    warp_envelopes,
)
from lt_tts.models.vits.adaptation.prosody_fitting import (
    build_prosody_example,
    fit_durations,
    fit_intonation,
    is_plausible_pitch,
)
from lt_tts.models.vits.network import Vits
from lt_tts.models.vits.prosody import ProsodyAdapter
from lt_tts.models.vits.timbre import EnvelopeAnalyzer

# The first measurement uses more speech than each round of correction that follows it.
_INITIAL_SECONDS = 140
_SECONDS_PER_ROUND = 50
_N_ROUNDS = 5
# The prosody is fitted after this many rounds, once the voice is close enough to align well.
_N_ROUNDS_BEFORE_PROSODY = 2
_PROSODY_SECONDS = 900

_MIN_VOICED_FRAMES = 50
_RIDGE_PENALTY = 0.01
# Beyond this shift, the voice has seen no such speech in its own training.
_MAX_PITCH_SHIFT = 0.25
# The run warns if the voice ends up farther than this from the speaker's pitch.
_PITCH_TOLERANCE = 0.1
# Steering moves the pitch more than the regression on the latents predicts, so it is scaled down.
_INTONATION_STRENGTH = 0.7

# The formants are shifted by at most this log ratio, which is searched in so many steps each way.
_MAX_FORMANT_SHIFT = 0.12
_N_FORMANT_STEPS = 8

log = logging.getLogger(__name__)


def measure_bandwidth(utterances: Sequence[Utterance], mel: MelConfig) -> int:
    """Return the frequency, in hertz, up to which most of the recordings have content."""
    rate = min(measure_source_rate(utterances), mel.sample_rate)
    return 8000 if rate >= 16_000 else round(0.45 * rate)


@torch.no_grad()
def calibrate(network: Vits, corpus: VoiceCorpus, band: int) -> int:
    """Change the network's weights to the speaker's pitch, and give it a fitted `ProsodyAdapter`.

    Args:
        network: The base voice, which is changed in place.
        corpus: The speaker's corpus.
        band: The result of `measure_bandwidth`.

    Returns:
        The `output_hop` with which a timbre filter moves the formants to the speaker's.
    """
    mel = corpus.recordings.mel
    initial_lines = take_first_seconds(corpus.train, _INITIAL_SECONDS, mel.sample_rate)
    round_lines = take_first_seconds(corpus.train, _SECONDS_PER_ROUND, mel.sample_rate)
    prosody_lines = take_first_seconds(corpus.train, _PROSODY_SECONDS, mel.sample_rate)
    n_lines = len(initial_lines) + _N_ROUNDS * len(round_lines) + len(prosody_lines)

    with steady_progress("Measuring the speaker's pitch and rhythm") as report_progress:
        reader = _Reader(network, corpus, n_lines, report_progress)
        pairs = list(reader.read(initial_lines))
        output_hop = _search_output_hop(pairs, mel, band)
        # The resampling that moves the formants moves the pitch by the same ratio.
        formant_shift = math.log(mel.hop_length / output_hop)

        target_pitch, target_range = _measure_pitch((pair.recording for pair in pairs), mel)
        voice_pitch, voice_range = _measure_voice_pitch(pairs, mel)
        steering = None
        if not math.isnan(target_pitch) and not math.isnan(voice_pitch):
            steering = _PitchSteering(network, pairs, mel)
        flattening = _clamp(2 * (1 - target_range / (voice_range + 1e-3)), 0, 1)

        pitch_shift = 0.0
        for round_index in range(_N_ROUNDS):
            if round_index < _N_ROUNDS_BEFORE_PROSODY:
                _match_speaking_rate(network, pairs, mel.hop_length, output_hop)
            elif round_index == _N_ROUNDS_BEFORE_PROSODY:
                analyzer = _build_analyzer(mel, output_hop, band)
                network.prosody = _fit_prosody(reader, prosody_lines, analyzer, steering)
            if steering and not math.isnan(voice_pitch):
                # Shifting every frame has about twice the effect that the regression predicts.
                pitch_shift += (target_pitch - voice_pitch - formant_shift) / 2
                pitch_shift = _clamp(pitch_shift, -_MAX_PITCH_SHIFT, _MAX_PITCH_SHIFT)
                steering.apply(pitch_shift, flattening)
            pairs = list(reader.read(round_lines))
            voice_pitch, _ = _measure_voice_pitch(pairs, mel)

    if steering:
        _log_result(voice_pitch + formant_shift, target_pitch, formant_shift)
    else:
        log.warning("There is too little voiced speech to measure, so the pitch is left as it is.")
    return output_hop


def _log_result(voice_pitch: float, target_pitch: float, formant_shift: float) -> None:
    log.info(
        "The voice is now at %.0f Hz (the speaker: %.0f Hz), with its formants moved by %+.0f%%.",
        math.exp(voice_pitch),
        math.exp(target_pitch),
        100 * math.expm1(formant_shift),
    )
    if abs(target_pitch - voice_pitch) > _PITCH_TOLERANCE:
        log.warning(
            "This base voice cannot reach the speaker's pitch. Set init_from to a voice whose "
            "pitch is closer."
        )


class _Reader:
    """Has a voice read lines of the corpus, and reports the progress over all of its readings.

    Args:
        network: The voice.
        corpus: The speaker's corpus.
        n_lines: How many lines will be read in all.
        report_progress: Takes the completed fraction.
    """

    def __init__(
        self,
        network: Vits,
        corpus: VoiceCorpus,
        n_lines: int,
        report_progress: Callable[[float], None],
    ) -> None:
        self.network = network
        self.corpus = corpus
        self._n_lines = n_lines
        self._n_finished = 0
        self._report_progress = report_progress

    def read(self, lines: Iterable[Line]) -> Iterator[ReferencePair]:
        """Yield a pair for each line, synthesized with the voice's current weights."""
        for line in lines:
            pair = synthesize_pair(self.network, self.corpus, line)
            self._n_finished += 1
            self._report_progress(self._n_finished / self._n_lines)
            yield pair


class _PitchSteering:
    """Changes a voice's pitch by moving its prior along a direction in the latent space.

    The direction comes from a linear regression of the voice's own pitch on its latent frames. The
    decoder therefore still gets latents like those that it was trained on, and keeps its quality.

    Args:
        network: The voice, whose prior projection `apply` changes.
        pairs: Speech that the voice has synthesized.
        mel: The voice's frame settings.
    """

    def __init__(self, network: Vits, pairs: Sequence[ReferencePair], mel: MelConfig) -> None:
        outputs = [pair.synthesized for pair in pairs]
        pitch = torch.cat([track_log_pitch(output.audio[0], mel) for output in outputs])
        is_usable = is_plausible_pitch(pitch)
        pitch = pitch[is_usable].double()
        latents = torch.cat([output.prior_sample[0] for output in outputs])[is_usable].double()
        log_std = torch.cat([output.prior_log_std[0] for output in outputs])[is_usable]
        variance = (2 * log_std).exp().mean(dim=0)
        n_frames, width = latents.shape

        self._latent_mean = latents.mean(dim=0)
        centered = latents - self._latent_mean
        covariance = centered.T @ centered / n_frames + _RIDGE_PENALTY * torch.eye(width)
        cross_covariance = centered.T @ (pitch - pitch.mean()) / n_frames
        self._slopes = torch.linalg.solve(covariance, cross_covariance)
        #: Under the prior, this is the most likely change that raises the predicted pitch by 1.
        self.direction = variance * self._slopes / (variance * self._slopes.square()).sum()

        # These are views of the half of the prior's projection that computes the means.
        weight, bias = network.encoder.prior.parameters()
        self._weight = weight[:width, :, 0]
        self._bias = bias[:width]
        self._original_weight = self._weight.double()
        self._original_bias = self._bias.double()

    def apply(self, shift: float, flattening: float) -> None:
        """Rewrite the prior's projection, starting from its original weights.

        Args:
            shift: The amount to add to the predicted pitch.
            flattening: The fraction, from 0 to 1, of the text-dependent intonation to remove.
        """
        slopes = flattening * self._slopes
        weight = self._original_weight
        bias = self._original_bias
        self._weight.copy_(weight - self.direction[:, None] * (slopes @ weight))
        self._bias.copy_(bias + self.direction * (shift - slopes @ (bias - self._latent_mean)))


def _fit_prosody(
    reader: _Reader,
    lines: Sequence[Line],
    analyzer: EnvelopeAnalyzer,
    steering: _PitchSteering | None,
) -> ProsodyAdapter:
    """Return an adapter with the speaker's durations and, given a `steering`, their intonation."""
    corpus = reader.corpus
    examples = []
    for line, pair in zip(lines, reader.read(lines), strict=True):
        symbols, _, _ = corpus.frontend.table.sequence(line.tokens)
        alignment = align_symbols(pair, analyzer, corpus.recordings.mel)
        examples.append(build_prosody_example(pair.synthesized, symbols, alignment))

    adapter = ProsodyAdapter(reader.network.encoder.symbols.embedding_dim)
    fit_durations(adapter, examples)
    if steering:
        fit_intonation(adapter, examples)
        adapter.pitch_direction.copy_(_INTONATION_STRENGTH * steering.direction)
    return adapter


def _build_analyzer(mel: MelConfig, output_hop: int, band: int) -> EnvelopeAnalyzer:
    return EnvelopeAnalyzer(mel.sample_rate, mel.hop_length, output_hop, N_MATCHED_CEPSTRA, band)


def _search_output_hop(pairs: Sequence[ReferencePair], mel: MelConfig, band: int) -> int:
    """Return the even hop at which the voice's envelopes are closest to the speaker's."""

    def measure_distance(hop: int) -> float:
        analyzer = _build_analyzer(mel, hop, band)
        distances = []
        for pair in pairs:
            _, _, distance = warp_envelopes(*pair.compute_envelopes(analyzer))
            distances.append(distance)
        return sum(distances)

    # The smallest shifts come first, so that they win ties.
    candidates = []
    for step in sorted(range(-_N_FORMANT_STEPS, _N_FORMANT_STEPS + 1), key=abs):
        ratio = math.exp(_MAX_FORMANT_SHIFT * step / _N_FORMANT_STEPS)
        hop = 2 * round(mel.hop_length * ratio / 2)
        if hop not in candidates:
            candidates.append(hop)
    return min(candidates, key=measure_distance)


def _match_speaking_rate(
    network: Vits, pairs: Sequence[ReferencePair], hop: int, output_hop: int
) -> None:
    """Scale the voice's durations toward the speaker's, comparing speech time without pauses."""
    synthesized_frames = 0
    recorded_frames = 0
    for pair in pairs:
        synthesized_frames += len(measure_speech_power(pair.synthesized.audio[0], hop))
        recorded_frames += len(measure_speech_power(pair.recording, output_hop))
    network.durations.stretch(_clamp(recorded_frames / synthesized_frames, 0.8, 1.25))


def _measure_voice_pitch(pairs: Sequence[ReferencePair], mel: MelConfig) -> tuple[float, float]:
    return _measure_pitch((pair.synthesized.audio[0] for pair in pairs), mel)


def _measure_pitch(waveforms: Iterable[Tensor], mel: MelConfig) -> tuple[float, float]:
    """Return the median and the interquartile range of the pitch, or NaN if little is voiced."""
    pitch = torch.cat([track_log_pitch(audio, mel) for audio in waveforms])
    if (~pitch.isnan()).sum() < _MIN_VOICED_FRAMES:
        return math.nan, math.nan
    lower, median, upper = pitch.nanquantile(torch.tensor([0.25, 0.5, 0.75])).tolist()
    return median, upper - lower


def _clamp(value: float, minimum: float, maximum: float) -> float:
    return min(max(value, minimum), maximum)
