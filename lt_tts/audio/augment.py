"""Random changes to log-mels that leave what is said, and who says it, as they were."""

import math
import random
from dataclasses import dataclass

import torch
from torch import Tensor

from lt_tts.audio.mel_config import MelConfig
from lt_tts.errors import require_number, require_whole


@dataclass(frozen=True, kw_only=True)
class SpecAugment:
    """The masks of Park and others (2019). A change of tempo stands in for their time warp.

    Each number is a limit, and each example draws its own amounts; the tempo is the batch's.
    """

    frequency_masks: int = 0
    frequency_share: float = 0.15
    time_masks_per_second: float = 0.0
    time_mask_seconds: float = 0.1
    time_share: float = 0.2
    tempo: float = 0.0
    gain_db: float = 0.0

    def __post_init__(self) -> None:
        require_whole("frequency_masks", self.frequency_masks, 0)
        for name in ("frequency_share", "time_share", "tempo"):
            require_number(name, getattr(self, name), most=0.5)
        for name in ("time_masks_per_second", "time_mask_seconds", "gain_db"):
            require_number(name, getattr(self, name))

    def __call__(self, mel: Tensor, frames: Tensor, config: MelConfig) -> tuple[Tensor, Tensor]:
        """`mel` is (batch, frames, bins). A mask is filled with its utterance's mean."""
        if self.tempo:
            mel, frames = _stretched(mel, frames, 1 + random.uniform(-self.tempo, self.tempo))
        if self.gain_db:
            most = self.gain_db / 20 * math.log(10) / config.nats
            gains = mel.new_empty(len(mel), 1, 1).uniform_(-most, most)
            mel = torch.where(mel > config.silence + 1e-3, mel + gains, mel).clamp(config.silence)
        size, longest, bins = mel.shape
        heard = (torch.arange(longest, device=mel.device) < frames[:, None])[..., None]
        fill = (mel * heard).sum(dim=1, keepdim=True) / frames[:, None, None]

        all_bins = torch.full_like(frames, bins)
        widest = all_bins * self.frequency_share
        in_band = _masks(all_bins, widest, self.frequency_masks, bins).any(dim=1)
        per_second = config.sample_rate / config.hop_length
        per_frame = self.time_masks_per_second / per_second
        widest = (frames * self.time_share).clamp(max=self.time_mask_seconds * per_second)
        spans = _masks(frames, widest, math.ceil(longest * per_frame), longest)
        used = torch.arange(spans.shape[1], device=mel.device) < frames[:, None] * per_frame
        in_span = (spans & used[..., None]).any(dim=1)
        return torch.where(in_band.view(size, 1, bins) | in_span[..., None], fill, mel), frames


def _stretched(mel: Tensor, frames: Tensor, factor: float) -> tuple[Tensor, Tensor]:
    longest = max(1, round(mel.shape[1] * factor))
    places = torch.arange(longest, device=mel.device, dtype=mel.dtype) / factor
    last = frames[:, None] - 1  # so that padding is never mixed in
    left, right = (
        mel.take_along_dim(torch.minimum(places.long() + offset, last)[..., None], dim=1)
        for offset in (0, 1)
    )
    stretched = torch.lerp(left, right, places.frac()[:, None])
    return stretched, (frames * factor).round().long().clamp(1, longest)


def _masks(lengths: Tensor, widest: Tensor, count: int, size: int) -> Tensor:
    """(batch, count, size): spans of whole places that lie within each length."""
    draws = torch.rand(2, len(lengths), count, 1, device=lengths.device)
    widths = (draws[0] * (widest.floor()[:, None, None] + 1)).floor()
    starts = (draws[1] * (lengths[:, None, None] - widths + 1)).floor()
    places = torch.arange(size, device=lengths.device)
    return (places >= starts) & (places < starts + widths)
