"""A trained voice."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from lt_tts.audio import MelConfig
from lt_tts.errors import UserError, abridged, require_number, require_whole, suggestion
from lt_tts.inference.pairing import Renderer
from lt_tts.networks.acoustic.base import AcousticNetwork
from lt_tts.text.reader import Sentence, TextReader

_SECONDS_BETWEEN_SENTENCES = 0.2

log = logging.getLogger(__name__)


class Voice:
    """Get one from `lt_tts.load`. It returns mono float32 arrays at `sample_rate`."""

    def __init__(
        self,
        network: AcousticNetwork,
        reader: TextReader,
        speakers: Sequence[str],
        mel: MelConfig,
        render: Renderer,
        device: torch.device,
        path: Path,
    ) -> None:
        #: The checkpoint or exported folder that was opened.
        self.path = path
        self.speakers = list(speakers)
        self.mel_config, self.sample_rate = mel, mel.sample_rate
        self._network, self._reader, self._render = network.to(device), reader, render
        self._device = device

    def speak(
        self,
        text: str,
        *,
        speaker: str | None = None,
        speed: float = 1.0,
        pitch: float = 1.0,
        seed: int = 0,
    ) -> np.ndarray:
        """`speed` and `pitch` are factors: 2 is twice as fast, or an octave higher."""
        pieces = self.stream(text, speaker=speaker, speed=speed, pitch=pitch, seed=seed)
        return np.concatenate(list(pieces))

    def stream(
        self,
        text: str,
        *,
        speaker: str | None = None,
        speed: float = 1.0,
        pitch: float = 1.0,
        seed: int = 0,
    ) -> Iterator[np.ndarray]:
        """The audio of `speak`, a sentence at a time, each made only when it is asked for."""
        self._check(speaker, speed, pitch, seed)
        sentences = self._reader.read(text)
        first = next(sentences)  # so that text with nothing to say fails here, and not later
        gap = np.zeros(round(_SECONDS_BETWEEN_SENTENCES / speed * self.sample_rate), np.float32)

        def pieces() -> Iterator[np.ndarray]:
            yield self._say(first, speaker, speed, pitch, seed)
            for sentence in sentences:
                yield np.concatenate([gap, self._say(sentence, speaker, speed, pitch, seed)])

        return pieces()

    def onnx_inputs(
        self, text: str, *, speaker: str | None = None, speed: float = 1.0, pitch: float = 1.0
    ) -> list[dict[str, np.ndarray]]:
        """What this voice's exported model.onnx takes, for each sentence of `text`."""
        self._check(speaker, speed, pitch, 0)
        factors = {"speed": speed} | ({"pitch": pitch} if self._network.controls_pitch else {})
        return [
            {name: values.numpy() for name, values in self._inputs(sentence, speaker).items()}
            | {name: np.array([factor], np.float32) for name, factor in factors.items()}
            for sentence in self._reader.read(text)
        ]

    def _inputs(self, sentence: Sentence, speaker: str | None) -> dict[str, torch.Tensor]:
        row = 0 if speaker is None else self.speakers.index(speaker)
        values = {
            "symbols": sentence.encoded.ids,
            "timing": sentence.encoded.timing,
            "speaker": row,
        }
        return {name: torch.tensor([value]) for name, value in values.items()}

    def _check(self, speaker: str | None, speed: float, pitch: float, seed: int) -> None:
        require_number("speed", speed, 0.25, 4)
        require_number("pitch, a factor on the frequency,", pitch, 0.5, 2)
        require_whole("seed", seed, 0)
        if pitch != 1 and not self._network.controls_pitch:
            raise UserError(
                "This voice predicts no pitch, so it cannot change it. Leave pitch out, or train "
                "model=fastspeech2 or experiment=cpu_voice."
            )
        if speaker is None and len(self.speakers) > 1:
            raise UserError(
                f"This voice has several speakers. Choose one with --speaker (speaker= in Python): "
                f"{abridged(self.speakers, 20)}."
            )
        if speaker is not None and speaker not in self.speakers:
            raise UserError(
                f"This voice has no speaker {speaker!r}. {suggestion(speaker, self.speakers)}"
            )

    @torch.inference_mode()
    def _say(
        self, sentence: Sentence, speaker: str | None, speed: float, pitch: float, seed: int
    ) -> np.ndarray:
        symbols, timing, row = (
            v.to(self._device) for v in self._inputs(sentence, speaker).values()
        )
        accelerators = [] if self._device.type == "cpu" else [self._device]
        with torch.random.fork_rng(accelerators, device_type=self._device.type):
            seed_all = torch.manual_seed if accelerators else torch.default_generator.manual_seed
            seed_all(seed % 2**63)
            speech = self._network.speak(symbols, timing, row, speed, pitch)
            audio = self._render(speech.mel.T)
        if speech.fault:
            log.warning(
                "Reading %r, the voice %s. Try another seed, or train it further.",
                *(sentence.text[:60], speech.fault),
            )
        return audio / np.float32(max(1.0, np.abs(audio).max()))
