"""SpecAugment: random changes to log-mels that preserve the words and the speaker."""

import math
import random
from dataclasses import dataclass

import torch
from torch import Tensor

from lt_tts.audio.mel_config import MelConfig
from lt_tts.errors import require_number, require_whole


@dataclass(frozen=True, kw_only=True)
class SpecAugment:
    """SpecAugment (Park et al., 2019), with a change of tempo in place of its time warp.

    Each example draws its own masks and gain, and one tempo is drawn for the whole batch. A mask
    is filled with the mean of its utterance.

    Args:
        frequency_masks: The number of frequency masks in each example.
        frequency_share: The maximum width of a frequency mask, as a fraction of the mel bins.
        time_masks_per_second: The number of time masks for each second of audio.
        time_mask_seconds: The maximum length of a time mask.
        time_share: The maximum length of a time mask, as a fraction of its utterance.
        tempo: The maximum relative change of duration.
        gain_db: The maximum change of level in decibels.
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
            require_number(name, getattr(self, name), 0, 0.5)
        for name in ("time_masks_per_second", "time_mask_seconds", "gain_db"):
            require_number(name, getattr(self, name))

    def __call__(self, mel: Tensor, frames: Tensor, config: MelConfig) -> tuple[Tensor, Tensor]:
        """Augment a padded batch, and return its new log-mels and lengths.

        Args:
            mel: Log-mels of shape (batch, frames, bins).
            frames: The length of each example, of shape (batch,).
            config: The settings that the log-mels were computed with.
        """
        if self.tempo:
            mel, frames = _stretch(mel, frames, 1 + random.uniform(-self.tempo, self.tempo))
        if self.gain_db:
            mel = self._apply_gain(mel, config)
        batch_size, max_frames, bins = mel.shape
        is_valid = (torch.arange(max_frames, device=mel.device) < frames[:, None])[..., None]
        mean = (mel * is_valid).sum(dim=1, keepdim=True) / frames[:, None, None]

        frequency_mask = self._draw_frequency_mask(frames, bins).view(batch_size, 1, bins)
        time_mask = self._draw_time_mask(frames, max_frames, config)[..., None]
        return torch.where(frequency_mask | time_mask, mean, mel), frames

    def _apply_gain(self, mel: Tensor, config: MelConfig) -> Tensor:
        """Change the level of each example. Bins at the floor stay there."""
        max_gain = self.gain_db / 20 * math.log(10) / config.nats
        gains = mel.new_empty(len(mel), 1, 1).uniform_(-max_gain, max_gain)
        return torch.where(mel > config.silence + 1e-3, mel + gains, mel).clamp(config.silence)

    def _draw_frequency_mask(self, frames: Tensor, bins: int) -> Tensor:
        """Return a boolean mask of shape (batch, bins)."""
        lengths = torch.full_like(frames, bins)
        max_widths = lengths * self.frequency_share
        return _draw_spans(lengths, max_widths, self.frequency_masks, bins).any(dim=1)

    def _draw_time_mask(self, frames: Tensor, max_frames: int, config: MelConfig) -> Tensor:
        """Return a boolean mask of shape (batch, max_frames)."""
        frame_rate = config.sample_rate / config.hop_length
        masks_per_frame = self.time_masks_per_second / frame_rate
        max_widths = (frames * self.time_share).clamp(max=self.time_mask_seconds * frame_rate)
        count = math.ceil(max_frames * masks_per_frame)
        spans = _draw_spans(frames, max_widths, count, max_frames)
        # A shorter example uses fewer of the spans.
        is_used = torch.arange(count, device=frames.device) < frames[:, None] * masks_per_frame
        return (spans & is_used[..., None]).any(dim=1)


def _stretch(mel: Tensor, frames: Tensor, factor: float) -> tuple[Tensor, Tensor]:
    """Multiply the duration of each example by `factor`, with linear interpolation."""
    max_frames = max(1, round(mel.shape[1] * factor))
    positions = torch.arange(max_frames, device=mel.device, dtype=mel.dtype) / factor
    # The indices stop at each example's last frame, so that padding is never mixed in.
    last_frame = frames[:, None] - 1
    left = mel.take_along_dim(torch.minimum(positions.long(), last_frame)[..., None], dim=1)
    right = mel.take_along_dim(torch.minimum(positions.long() + 1, last_frame)[..., None], dim=1)
    stretched = torch.lerp(left, right, positions.frac()[:, None])
    return stretched, (frames * factor).round().long().clamp(1, max_frames)


def _draw_spans(lengths: Tensor, max_widths: Tensor, count: int, size: int) -> Tensor:
    """Draw `count` spans within each length, as a boolean tensor of shape (batch, count, size)."""
    draws = torch.rand(2, len(lengths), count, 1, device=lengths.device)
    widths = (draws[0] * (max_widths.floor()[:, None, None] + 1)).floor()
    starts = (draws[1] * (lengths[:, None, None] - widths + 1)).floor()
    positions = torch.arange(size, device=lengths.device)
    return (positions >= starts) & (positions < starts + widths)
