"""Resemble AI's speaker encoder, an LSTM that was trained with the GE2E loss (Wan et al., 2018).

The weights come from the Resemblyzer package. Its code is not imported, because that needs
`pkg_resources`, which setuptools no longer has. torch is imported only when a clip is embedded, so
that `lt-tts check` starts quickly.
"""

from functools import cache
from importlib.metadata import distribution, distributions
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.audio.mel_config import MelConfig
from lt_tts.audio.mel_filters import build_filterbank
from lt_tts.errors import UserError, first_sentence
from lt_tts.quality.spectra import RATE, compute_powers

_PACKAGE = "resemblyzer"

# The model takes the powers of these mel bands, without a logarithm, 1.6 seconds at a time.
_WINDOW = 400
_HOP = 160
_N_MELS = 40
_SEGMENT_FRAMES = 160
_WIDTH = 256
_LAYERS = 3

_LEVEL = 0.05  # -26 dB
_SEGMENT_HOP_FRAMES = 130
_MAX_SEGMENTS = 6
# The model was trained without long pauses. Frames are kept if they are close to one that has this
# share of the power of the loud frames.
_SPEECH_THRESHOLD = 1e-3
_SPEECH_NEIGHBORHOOD_FRAMES = 13


def is_encoder_installed() -> bool:
    """Return whether the `speakers` extra is installed."""
    return any(distributions(name=_PACKAGE))


def embed_speaker(samples: np.ndarray) -> bytes:
    """Return a clip's embedding, of norm 1, as float16. The samples are at `RATE`, with power 1."""
    import torch

    mels = compute_powers(_LEVEL * samples, _WINDOW, _HOP) @ _build_filters()
    totals = mels.sum(axis=1)
    is_loud = totals >= _SPEECH_THRESHOLD * np.percentile(totals, 90)
    mels = mels[np.convolve(is_loud, np.ones(_SPEECH_NEIGHBORHOOD_FRAMES), "same") > 0]

    count = np.clip(round(len(mels) / _SEGMENT_HOP_FRAMES), 1, _MAX_SEGMENTS)
    starts = np.linspace(0, max(0, len(mels) - _SEGMENT_FRAMES), count).astype(int)
    segments = np.stack([mels[start : start + _SEGMENT_FRAMES] for start in starts])
    model = _load_model()
    with torch.inference_mode():
        _, (hidden, _) = model["lstm"](torch.from_numpy(segments).float())
        embeddings = torch.nn.functional.normalize(model["linear"](hidden[-1]).relu())
        embedding = torch.nn.functional.normalize(embeddings.mean(dim=0), dim=0)
    return embedding.half().numpy().tobytes()


@cache
def _build_filters() -> np.ndarray:
    """Return filters of equal area on Slaney's mel scale, which is linear up to 1 kHz."""
    config = MelConfig(
        sample_rate=RATE,
        n_fft=_WINDOW,
        win_length=_WINDOW,
        hop_length=_HOP,
        n_mels=_N_MELS,
        f_min=0,
        f_max=RATE / 2,
        scale="slaney",
        equal_area=True,
    )
    return build_filterbank(config).T


@cache
def _load_model() -> Any:
    import torch

    # On the meta device, building the layers draws no random numbers, which would affect training.
    model = torch.nn.ModuleDict(
        {
            "lstm": torch.nn.LSTM(_N_MELS, _WIDTH, _LAYERS, batch_first=True, device="meta"),
            "linear": torch.nn.Linear(_WIDTH, _WIDTH, device="meta"),
        }
    )
    path = Path(str(distribution(_PACKAGE).locate_file(f"{_PACKAGE}/pretrained.pt")))
    try:
        weights = torch.load(path, map_location="cpu", weights_only=True)["model_state"]
        model.load_state_dict({name: weights[name] for name in model.state_dict()}, assign=True)
    except Exception as error:  # The class of the error depends on how the file is damaged.
        raise UserError(
            f"Cannot load the speaker encoder from {path} ({first_sentence(error)}). Install "
            f"{_PACKAGE} again, or uninstall it."
        ) from error
    return model.eval()
