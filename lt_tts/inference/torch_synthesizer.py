"""Synthesis with a voice's PyTorch network."""

import itertools
import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.griffin_lim import griffin_lim
from lt_tts.controls import Control
from lt_tts.inference.synthesizer import Synthesizer
from lt_tts.inference.vocoder import Vocoder, check_vocoder_fits
from lt_tts.networks.voice import Speech, VoiceNetwork
from lt_tts.runtime import release_freed_memory
from lt_tts.text.frontend import Sentence

# In pieces, a vocoder converts this many frames at a time, which is one or two seconds.
_PIECE_FRAMES = 128
# Memory that has been released takes time to get back, so this is not done after every sentence.
_SENTENCES_PER_RELEASE = 8

log = logging.getLogger(__name__)


class TorchSynthesizer:
    """A `Synthesizer` that runs a `VoiceNetwork`, and Griffin-Lim or a vocoder if it predicts mels.

    Args:
        network: The trained network.
        mel_config: The settings of the network's mel spectrograms.
        device: The device to compute on.
    """

    def __init__(self, network: VoiceNetwork, mel_config: MelConfig, device: torch.device) -> None:
        self.network = network.to(device)
        self.gives_audio = network.gives_audio
        self.frontend_class = network.frontend_class
        self.controls = network.controls
        self.fixed_in_onnx = network.fixed_in_onnx
        self._mel_config = mel_config
        self._device = device
        self._sentence_numbers = itertools.count()
        self._vocoder: Vocoder | None = None
        self._mel_transform = None if self.gives_audio else MelTransform(mel_config).to(device)

    def control_spec(self, name: str) -> Control | None:
        return self.network.control_spec(name)

    def use_vocoder(self, vocoder: Vocoder) -> None:
        check_vocoder_fits(self._mel_config, vocoder)
        self._vocoder = vocoder

    def share_weights(self, other: Synthesizer) -> None:
        if not isinstance(other, TorchSynthesizer) or self._device != other._device:
            return
        candidates = dict(other.network.named_parameters())
        for name, parameter in self.network.named_parameters():
            twin = candidates.get(name)
            if twin is not None and twin.dtype == parameter.dtype and twin.equal(parameter):
                parameter.data = twin.data

    def synthesize(
        self,
        sentence: Sentence,
        speaker_id: int,
        controls: Mapping[str, Any],
        seed: int,
        in_pieces: bool,
    ) -> Iterator[np.ndarray]:
        generator = torch.Generator().manual_seed(seed % 2**63)
        speech = self._run_network(sentence, speaker_id, controls, generator)
        if self.gives_audio:
            yield speech.audio.float().cpu().numpy()
        else:
            yield from self._mel_to_audio(speech.mel.T, generator, in_pieces)
        if in_pieces and next(self._sentence_numbers) % _SENTENCES_PER_RELEASE == 0:
            # Tensors of ever new sizes fragment the heap of a server, which would keep growing.
            release_freed_memory()

    @torch.inference_mode()
    def _run_network(
        self,
        sentence: Sentence,
        speaker_id: int,
        controls: Mapping[str, Any],
        generator: torch.Generator,
    ) -> Speech:
        batch = {name: value.to(self._device) for name, value in sentence.batch(speaker_id).items()}
        speech = self.network.synthesize(batch, generator, **controls)
        if speech.fault:
            log.warning(
                "Reading %r, the voice %s. Try another seed, or train it further.",
                sentence.text[:60],
                speech.fault,
            )
        return speech

    @torch.inference_mode()
    def _mel_to_audio(
        self, mel: Tensor, generator: torch.Generator, in_pieces: bool
    ) -> Iterator[np.ndarray]:
        """Convert log-mels of shape (bins, frames) to samples."""
        if self._vocoder is None:
            assert self._mel_transform is not None
            yield griffin_lim(mel, self._mel_transform, generator=generator).cpu().numpy()
            return
        mel = mel * (self._mel_config.nats / self._vocoder.mel_config.nats)
        seed = int(torch.randint(2**31, (), generator=generator))
        if in_pieces:
            yield from self._vocoder.decode_stream(mel.split(_PIECE_FRAMES, dim=1), seed=seed)
        else:
            yield self._vocoder.decode(mel, seed=seed)
