"""The losses that compare a clone's speech with the speaker's recording of the same frames."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.models.kokoro.cloning.analysis import NOISE_N_FFT, AnalyzedRecording
from lt_tts.models.kokoro.generator import FRAME_LENGTH, SAMPLE_RATE
from lt_tts.nn.frames import full_precision

# The FFT size, the hop and the number of bins of each mel spectrogram.
_RESOLUTIONS = ((512, 120, 48), (1024, 240, 96), (2048, 480, 192))
_MIN_HZ = 30
# Power below this floor is inaudible beside speech, and is not compared.
_POWER_FLOOR = 3e-8
# The level above the recordings' band is held relative to this share of the bins just below it.
_ANCHOR_SHARE = 0.15
# The variance that is added before whitening, so that no empty direction is blown up.
_VARIANCE_FLOOR = 1e-3
# The weight of each new utterance in the running difference between the two covariances.
_COVARIANCE_MOMENTUM = 0.1


class _PowerMel(nn.Module):
    """Computes the mean power spectral density in each mel bin."""

    filters: Tensor
    window: Tensor
    top_hz: Tensor

    def __init__(self, n_fft: int, hop: int, n_mels: int) -> None:
        super().__init__()
        self.hop = hop
        config = MelConfig(
            sample_rate=SAMPLE_RATE,
            n_fft=n_fft,
            hop_length=hop,
            win_length=n_fft,
            n_mels=n_mels,
            f_min=_MIN_HZ,
            f_max=SAMPLE_RATE / 2,
            scale="htk",
        )
        filters = MelTransform(config).filters
        window = torch.hann_window(n_fft)
        hertz = torch.fft.rfftfreq(n_fft, 1 / SAMPLE_RATE)
        self.register_buffer("filters", filters / filters.sum(1, keepdim=True), persistent=False)
        self.register_buffer("window", window / window.norm(), persistent=False)
        self.register_buffer("top_hz", ((filters > 0) * hertz).amax(dim=1), persistent=False)

    def forward(self, audio: Tensor, noise: Tensor) -> Tensor:
        """Return the log magnitudes, (frames, bins), of `audio` (samples,) with `noise` added.

        `noise` is a power spectral density, as in `RecordingAnalyzer`.
        """
        n_fft = len(self.window)
        spectrum = torch.stft(
            audio, n_fft, self.hop, window=self.window, pad_mode="constant", return_complex=True
        )
        power = torch.view_as_real(spectrum).square().sum(dim=2).T + noise[:: NOISE_N_FFT // n_fft]
        return (power @ self.filters.T + _POWER_FLOOR).log() / 2


class SpectralLosses(nn.Module):
    """Compares speech with a recording. Call `fit` first, or load a state dict.

    The recordings' background noise is added to the speech before it is compared, so the voice
    has no reason to learn that noise. The losses are:

    - `mel`: the mean absolute error of three log-mel spectrograms, within the recordings' band.
    - `contrast`: the error in how much neighboring bins and frames differ, on average.
    - `covariance`: how far the covariance of short patches of the spectrogram is from the
      speaker's. The spectrum with the lowest error is blurred, and these two restore its detail.
    - `high_band`: how far the average spectrum above that band is from the base voice's.
    """

    names = ("mel", "contrast", "covariance", "high_band")

    band: Tensor
    noise: Tensor
    high_band_levels: Tensor
    patch_mean: Tensor
    whitening: Tensor
    covariance_error: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.mels = nn.ModuleList(_PowerMel(*resolution) for resolution in _RESOLUTIONS)
        _, (_, _, medium_bins), (_, _, fine_bins) = _RESOLUTIONS
        patch_size = 2 * medium_bins
        self.register_buffer("band", torch.tensor(SAMPLE_RATE / 2))
        self.register_buffer("noise", torch.zeros(NOISE_N_FFT // 2 + 1))
        self.register_buffer("high_band_levels", torch.zeros(fine_bins))
        self.register_buffer("patch_mean", torch.zeros(patch_size))
        self.register_buffer("whitening", torch.zeros(patch_size, patch_size))
        self.register_buffer("covariance_error", torch.zeros(patch_size, patch_size))

    @torch.no_grad()
    def fit(
        self,
        band: int,
        noise: Tensor,
        recordings: Iterable[AnalyzedRecording],
        base_speech: Sequence[AnalyzedRecording],
    ) -> None:
        """Measure the statistics that the losses need.

        Args:
            band: The frequency, in hertz, up to which the recordings have content.
            noise: The power spectral density of their background noise.
            recordings: Some training recordings.
            base_speech: A few sentences in the base voice.
        """
        self.band.fill_(band)
        self.noise.copy_(noise)
        patches = []
        for recording in recordings:
            mel = self.mels[1](recording.audio, self.noise)
            patches.append(self._cut_patches(mel, recording.is_pause))
        all_patches = torch.cat(patches).double()
        variances, directions = torch.linalg.eigh(all_patches.T.cov(correction=0))
        self.patch_mean.copy_(all_patches.mean(dim=0))
        self.whitening.copy_(directions / (variances + _VARIANCE_FLOOR).sqrt())

        levels = []
        for speech in base_speech:
            mel = self.mels[2](speech.audio, torch.zeros_like(noise))
            levels.append(self._measure_levels(mel, mel, speech.is_pause))
        self.high_band_levels.copy_(torch.stack(levels).mean(dim=0))

    def forward(self, speech: Tensor, recording: Tensor, is_pause: Tensor) -> dict[str, Tensor]:
        """Return each loss as a scalar, for two waveforms (samples,) and the pauses (frames,)."""
        with full_precision(speech):
            # Half of the noise is added to both as a floor, which hides its random variation.
            predicted = [mel(speech, 1.5 * self.noise) for mel in self.mels]
            target = [mel(recording, 0.5 * self.noise) for mel in self.mels]
            errors = []
            contrast_errors = []
            for index in range(len(self.mels)):
                bins = self._count_bins_in_band(index)
                predicted_band = predicted[index][:, :bins]
                target_band = target[index][:, :bins]
                errors.append((predicted_band - target_band).abs().mean())
                difference = _measure_contrast(predicted_band) - _measure_contrast(target_band)
                contrast_errors.append(difference.abs().mean())

            levels = self._measure_levels(predicted[2], target[2], is_pause)
            high_band_errors = (levels - self.high_band_levels)[self._count_bins_in_band(2) :]
            return {
                "mel": torch.stack(errors).mean(),
                "contrast": torch.stack(contrast_errors).mean(),
                "covariance": self._match_covariance(predicted[1], target[1], is_pause),
                "high_band": high_band_errors.square().sum() / len(levels),
            }

    def _count_bins_in_band(self, resolution: int) -> int:
        return int((self.mels[resolution].get_buffer("top_hz") <= self.band).sum())

    def _measure_levels(self, mel: Tensor, reference: Tensor, is_pause: Tensor) -> Tensor:
        """Return the mean of each bin of `mel`, relative to the top of the band in `reference`."""
        is_speech = _select_speech(is_pause, len(mel), _RESOLUTIONS[2][1])
        weights = is_speech / is_speech.sum().clamp(min=1)
        bins = self._count_bins_in_band(2)
        anchor = reference[:, round(bins * (1 - _ANCHOR_SHARE)) : bins].mean(dim=1, keepdim=True)
        return weights @ (mel - anchor)

    def _cut_patches(self, mel: Tensor, is_pause: Tensor) -> Tensor:
        """Return each pair of consecutive frames of speech as a row, with zeros above the band."""
        mel = mel * (torch.arange(mel.shape[1], device=mel.device) < self._count_bins_in_band(1))
        is_speech = _select_speech(is_pause, len(mel), _RESOLUTIONS[1][1])
        return torch.cat([mel[:-1], mel[1:]], dim=1)[is_speech[1:]]

    def _match_covariance(self, predicted: Tensor, target: Tensor, is_pause: Tensor) -> Tensor:
        """Return the squared error of the whitened covariance, over recent training utterances.

        One utterance is too short to estimate a covariance, so the error is a running average. The
        gradient is that of this utterance's share of it. In validation, the loss is zero.
        """
        if not self.training:
            return predicted.new_zeros(())
        covariances = []
        for mel in (predicted, target):
            patches = (self._cut_patches(mel, is_pause) - self.patch_mean) @ self.whitening
            covariances.append(patches.T @ patches / max(1, len(patches)))
        error = covariances[0] - covariances[1]
        self.covariance_error.lerp_(error.detach(), _COVARIANCE_MOMENTUM)
        running = self.covariance_error.clone()
        size = 2 * self._count_bins_in_band(1)
        return (running * (running + error - error.detach())).sum() / size


def _measure_contrast(mel: Tensor) -> Tensor:
    """Return the mean absolute difference of each bin to the next bin, and to the next frame."""
    return torch.cat([mel.diff(dim=1).abs().mean(dim=0), mel.diff(dim=0).abs().mean(dim=0)])


def _select_speech(is_pause: Tensor, n_frames: int, hop: int) -> Tensor:
    """Return which of `n_frames` frames with this `hop` are not in a pause."""
    positions = torch.arange(n_frames, device=is_pause.device) * hop // FRAME_LENGTH
    return ~is_pause[positions.clamp(max=len(is_pause) - 1)]
