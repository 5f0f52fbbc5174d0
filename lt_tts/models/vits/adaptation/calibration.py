"""Setting a voice's pitch, pace and formants to a speaker's, by measuring both."""

import logging
import math
from collections.abc import Iterable, Sequence
from statistics import median_low

import torch
from torch import Tensor

from lt_tts.audio import MelConfig
from lt_tts.audio.pitch import track_pitch
from lt_tts.audio.scanning import scan
from lt_tts.data.utterance import Utterance
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.models.vits.adaptation.data import (
    ReferencePair,
    first_seconds,
    match_frames,
    read,
    speech_power,
)
from lt_tts.models.vits.network import Vits
from lt_tts.models.vits.timbre import Envelopes

_SECONDS_FOR_DIRECTION, _SECONDS_FOR_ROUNDS, _ROUNDS = 140, 50, 5
_RIDGE, _OCTAVE_ERROR, _LEAST_VOICED_FRAMES = 0.01, 0.45, 50
_LARGEST_STEER = 0.25  # further than this, the voice has no such speech to draw on
_MOST_FORMANT_SHIFT, _FORMANT_STEPS = 0.12, 8
_SLOWER = 1.05  # than the speaker, which raises the predicted quality

log = logging.getLogger(__name__)


class _PitchSteering:
    """Moves the prior in the direction in which the voice's own speech is higher or lower.

    The decoder then gets latent frames of a kind that it was trained on, and keeps its quality.
    """

    def __init__(self, network: Vits, readings: Sequence[ReferencePair], mel: MelConfig) -> None:
        saids = [reading.said for reading in readings]
        pitch = torch.cat([_log_pitch(said.audio[0], mel) for said in saids])
        usable = (pitch - pitch.nanmedian()).abs() < _OCTAVE_ERROR
        drawn = torch.cat([said.drawn[0] for said in saids])[usable].double()
        variance = torch.cat([said.log_std[0] for said in saids])[usable].mul(2).exp().mean(dim=0)
        self._middle, pitch = drawn.mean(dim=0), pitch[usable].double()
        drawn = drawn - self._middle
        squares = drawn.T @ drawn / len(drawn) + _RIDGE * torch.eye(drawn.shape[1])
        self._slopes = torch.linalg.solve(squares, drawn.T @ (pitch - pitch.mean()) / len(drawn))
        # The likeliest change, under the prior, that raises the predicted log pitch by 1.
        self._direction = variance * self._slopes / (variance * self._slopes.square()).sum()
        weight, bias = network.encoder.prior.parameters()
        self._weight, self._bias = weight[: len(variance), :, 0], bias[: len(variance)]
        self._start = self._weight.double(), self._bias.double()

    def set(self, shift: float, flattening: float) -> None:
        """`flattening`, from 0 to 1, is how much of the text's own rise and fall is taken out."""
        (weight, bias), slopes = self._start, flattening * self._slopes
        self._weight.copy_(weight - self._direction[:, None] * (slopes @ weight))
        self._bias.copy_(bias + self._direction * (shift - slopes @ (bias - self._middle)))


def recorded_band(utterances: Sequence[Utterance], mel: MelConfig) -> int:
    """Return the frequency, in hertz, up to which most of the recordings hold sound.

    The voice must not learn the silence above a telephone's band, even from upsampled files.
    """
    scans = [scan(each.audio, each.span) for each in utterances]
    rate = min(median_low(each.upsampled_from or each.rate for each in scans), mel.sample_rate)
    return 8000 if rate >= 16_000 else round(0.45 * rate)


@torch.no_grad()
def calibrate(network: Vits, corpus: VoiceCorpus, band: int) -> int:
    """Changes the network's weights, and returns the `output_hop` for its timbre filter."""
    mel = corpus.recordings.mel

    def readings(seconds: float) -> list[ReferencePair]:
        lines = first_seconds(corpus.train, seconds, mel.sample_rate)
        return [read(network, corpus, line) for line in lines]

    heard = readings(_SECONDS_FOR_DIRECTION)
    hop = _best_output_hop(heard, mel, band)
    wanted, wanted_range = _pitch_of((each.recording for each in heard), mel)
    reached, own_range = _pitch_of((each.said.audio[0] for each in heard), mel)
    if math.isnan(wanted + reached):
        log.warning("There is too little voiced speech to measure, so the pitch is left as it is.")
    steering = None if math.isnan(wanted + reached) else _PitchSteering(network, heard, mel)
    flattening = min(max(2 * (1 - wanted_range / (own_range + 1e-3)), 0), 1)
    raised, shift = math.log(mel.hop_length / hop), 0.0  # the formants take the pitch with them
    for _ in range(_ROUNDS):
        if steering and not math.isnan(reached):
            # A shift of every frame at once has about twice the effect that the slopes predict.
            shift += (wanted - reached - raised) / 2
            shift = min(max(shift, -_LARGEST_STEER), _LARGEST_STEER)
            steering.set(shift, flattening)
        made = sum(len(speech_power(each.said.audio[0], mel.hop_length)) for each in heard)
        real = sum(len(speech_power(each.recording, hop)) for each in heard)
        network.durations.stretch(min(max(_SLOWER * real / made, 0.8), 1.25))
        heard = readings(_SECONDS_FOR_ROUNDS)
        reached = _pitch_of((each.said.audio[0] for each in heard), mel)[0]
    log.info(
        "The voice is now at %.0f Hz (the speaker: %.0f Hz), with its formants moved by %+.0f%%.",
        *(math.exp(reached + raised), math.exp(wanted), 100 * math.expm1(raised)),
    )
    if abs(wanted - reached - raised) > 0.1:
        log.warning("This base cannot reach the speaker's pitch. Give init_from a nearer voice.")
    return hop


def _best_output_hop(readings: Sequence[ReferencePair], mel: MelConfig, band: int) -> int:
    def distance(hop: int) -> float:
        analysis = Envelopes(mel.sample_rate, mel.hop_length, hop, 14, band)
        return sum(match_frames(*each.envelopes(analysis))[1] for each in readings)

    steps = sorted(range(-_FORMANT_STEPS, _FORMANT_STEPS + 1), key=abs)
    factors = [math.exp(_MOST_FORMANT_SHIFT * step / _FORMANT_STEPS) for step in steps]
    return min(
        dict.fromkeys(2 * round(mel.hop_length * each / 2) for each in factors), key=distance
    )


def _log_pitch(audio: Tensor, mel: MelConfig) -> Tensor:
    """For each frame, and NaN where it is unvoiced."""
    hertz = torch.from_numpy(track_pitch(audio.numpy(), mel, len(audio) // mel.hop_length))
    return hertz.log().masked_fill(hertz == 0, math.nan)


def _pitch_of(signals: Iterable[Tensor], mel: MelConfig) -> tuple[float, float]:
    """The median log pitch, and the range of its middle half."""
    pitch = torch.cat([_log_pitch(audio, mel) for audio in signals])
    if (~pitch.isnan()).sum() < _LEAST_VOICED_FRAMES:
        return math.nan, math.nan
    low, middle, high = pitch.nanquantile(torch.tensor([0.25, 0.5, 0.75])).tolist()
    return middle, high - low
