"""Which scores a vocoder's validation gives."""

from collections.abc import Sequence
from importlib.util import find_spec

from lt_tts import metrics
from lt_tts.audio import MelConfig
from lt_tts.errors import UserError, require_choice
from lt_tts.metrics.base import AudioMetric

_SCORES: dict[str, type[AudioMetric]] = {
    "mel_l1": metrics.MelDistance,
    "stft_distance": metrics.STFTDistance,
    "mcd": metrics.MelCepstralDistortion,
    "pitch_error": metrics.PitchError,
    "voicing_f1": metrics.VoicingF1,
    "stoi": metrics.STOI,
    "pesq": metrics.PESQ,
}
_PACKAGES = {"stoi": "pystoi", "pesq": "pesq"}


def build_scores(
    names: Sequence[str] | None, monitor: str | None, mel: MelConfig
) -> dict[str, AudioMetric]:
    """None means all that are installed. The monitored one is always there, and comes first."""
    if names is None:
        names = [name for name in _SCORES if name not in _PACKAGES or find_spec(_PACKAGES[name])]
    if not isinstance(names, list | tuple):
        raise UserError("model.scores must be a list, such as [mel_l1,stoi], or null for all.")
    for name in names:
        require_choice("An entry of model.scores", name, _SCORES)
    monitored = [name for name in _SCORES if monitor == f"val/{name}"]
    return {name: _SCORES[name](mel) for name in dict.fromkeys([*monitored, *names])}
