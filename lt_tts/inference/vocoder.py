"""A trained vocoder."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.files import resample
from lt_tts.errors import UserError, require_whole


class Vocoder:
    """Get one from `lt_tts.load`. It returns mono float32 arrays at `sample_rate`."""

    def __init__(
        self, generator: nn.Module, mel: MelTransform, device: torch.device, path: Path
    ) -> None:
        #: The checkpoint that was opened.
        self.path = path
        self.mel_config: MelConfig = mel.config
        self.sample_rate = mel.config.sample_rate
        self._generator, self._mel, self._device = generator.to(device), mel.to(device), device

    def vocode(self, audio: np.ndarray | Tensor, sample_rate: int) -> np.ndarray:
        """Remake mono audio from its own mels, at the same duration."""
        samples = self._samples(audio, sample_rate)
        return self._generate(self._mel.covering(samples))[: len(samples)]

    def mel(self, audio: np.ndarray | Tensor, sample_rate: int) -> np.ndarray:
        """Log-mels (bins, frames) of mono audio, as `decode` takes them."""
        return self._mel(self._samples(audio, sample_rate)).cpu().numpy()

    def decode(self, mel: np.ndarray | Tensor) -> np.ndarray:
        """Audio from log-mels (bins, frames) that follow `mel_config`, not standardized."""
        values, bins = _finite_floats(mel, "mel spectrogram"), self.mel_config.n_mels
        if values.ndim != 2 or len(values) != bins:
            raise UserError(
                f"The mels have shape {values.shape}; this model takes ({bins}, frames)."
            )
        return self._generate(torch.tensor(values, device=self._device))

    def _samples(self, audio: np.ndarray | Tensor, sample_rate: int) -> Tensor:
        require_whole("sample_rate", sample_rate)
        values = _finite_floats(audio, "audio")
        if values.ndim != 1:
            raise UserError(f"The audio has shape {values.shape}. Mix it down to (samples,).")
        return torch.tensor(resample(values, sample_rate, self.sample_rate), device=self._device)

    @torch.inference_mode()
    def _generate(self, mel: Tensor) -> np.ndarray:
        return self._generator(self._mel.standardized(mel)[None])[0].cpu().numpy()


def _finite_floats(values: np.ndarray | Tensor, what: str) -> np.ndarray:
    if isinstance(values, Tensor):
        values = (values.float() if values.is_floating_point() else values).numpy(force=True)
    values = np.asarray(values)
    if not np.issubdtype(values.dtype, np.floating):
        raise UserError(f"The {what} is {values.dtype}. Give floats; audio goes from -1 to 1.")
    if not values.size or not np.isfinite(values).all():
        raise UserError(f"The {what} is empty, or holds NaN or infinite values.")
    return np.ascontiguousarray(values, dtype=np.float32)
