"""A vocoder's scores by name, for validation and for `lt-tts evaluate`."""

from collections.abc import Sequence
from importlib.util import find_spec

from lt_tts import metrics
from lt_tts.errors import UserError, require_choice
from lt_tts.metrics.base import AudioMetric

#: These compare each utterance with its recording.
PAIRED: dict[str, type[AudioMetric]] = {
    "mel_l1": metrics.MelDistance,
    "stft_distance": metrics.STFTDistance,
    "mcd": metrics.MelCepstralDistortion,
    "pitch_error": metrics.PitchError,
    "voicing_f1": metrics.VoicingF1,
    "stoi": metrics.STOI,
    "pesq": metrics.PESQ,
}
#: These compare two whole sets, and come together from `Wav2VecDistances`.
OF_SETS = ("frechet_w2v", "kernel_w2v")

_PACKAGES = {"stoi": "pystoi", "pesq": "pesq"} | dict.fromkeys(OF_SETS, "transformers")


def installed(names: Sequence[str]) -> list[str]:
    return [name for name in names if name not in _PACKAGES or find_spec(_PACKAGES[name])]


def require_scores(where: str, names: Sequence[str]) -> None:
    if not isinstance(names, list | tuple):
        raise UserError(f"{where} must be a list, such as [mel_l1,stoi].")
    for name in names:
        require_choice(f"An entry of {where}", name, [*PAIRED, *OF_SETS])
