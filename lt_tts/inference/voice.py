"""A trained voice."""

import logging
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.locale import locale_of
from lt_tts.errors import UserError, abridged, require_number, require_whole, suggestion
from lt_tts.inference.pairing import renderer
from lt_tts.inference.vocoder import Vocoder
from lt_tts.networks.voice import VoiceNetwork
from lt_tts.text.frontend import Sentence, TextFrontend

_RANGES = {"speed": (0.25, 4), "pitch": (0.5, 2), "noise": (0, 2), "duration_noise": (0, 2)}
_RANGES |= {"steps": (1, 200), "temperature": (0, 2)}

log = logging.getLogger(__name__)


class Voice:
    """Get one from `lt_tts.load`. It returns mono float32 arrays at `sample_rate`.

    Several threads may use it at once.
    """

    def __init__(
        self,
        network: VoiceNetwork,
        info: ModelInfo,
        device: torch.device,
        path: Path,
        vocoder: Vocoder | None,
    ) -> None:
        if vocoder and network.gives_audio:
            raise UserError(f"{path} gives audio by itself. Leave the vocoder out.")
        #: The checkpoint or exported folder that was opened.
        self.path = path
        self.speakers = list(info.speakers)
        #: The controls that this voice has, each with its default.
        self.controls = dict(network.controls)
        self.mel_config, self.sample_rate = info.mel_config, info.mel_config.sample_rate
        self._network, self._device = network.to(device), device
        self._frontend = TextFrontend.from_header(info.text, locale_of(info))
        self._render = None if network.gives_audio else renderer(self.mel_config, vocoder, device)

    def speak(
        self,
        text: str,
        *,
        speaker: str | None = None,
        speed: float = 1.0,
        pitch: float = 1.0,
        seed: int = 0,
        markdown: bool = False,
        **controls: float,
    ) -> np.ndarray:
        """Return the audio of `text`.

        Args:
            text: What to say.
            speaker: One of `speakers`. It is required if there are several.
            speed: A factor: 2 is twice as fast.
            pitch: A factor: 2 is an octave higher.
            seed: The same seed gives the same audio.
            markdown: Read `text` as Markdown, whose link targets, tags and code are not spoken.
            **controls: Any others of this voice's `controls`.
        """
        pieces = self._pieces(text, speaker, seed, markdown, speed=speed, pitch=pitch, **controls)
        return np.concatenate([audio for audio, _ in pieces])

    def stream(
        self,
        text: str,
        *,
        speaker: str | None = None,
        speed: float = 1.0,
        pitch: float = 1.0,
        seed: int = 0,
        markdown: bool = False,
        **controls: float,
    ) -> Iterator[np.ndarray]:
        """The audio of `speak`, a sentence at a time, each made only when it is asked for."""
        pieces = self._pieces(text, speaker, seed, markdown, speed=speed, pitch=pitch, **controls)
        return (audio for audio, _ in pieces)

    def _pieces(
        self,
        text: str,
        speaker: str | None,
        seed: int = 0,
        markdown: bool = False,
        **controls: float,
    ) -> Iterator[tuple[np.ndarray, Sentence]]:
        row, values = self._check(speaker, seed, **controls)
        sentences = self._frontend.read(text, markdown)
        first = next(sentences)  # so that text with nothing to say fails here, and not later

        def audio_of(sentence: Sentence) -> np.ndarray:
            gap = round(sentence.pause / controls.get("speed", 1) * self.sample_rate)
            return np.pad(self._say(sentence, row, values, seed), (gap, 0))

        return ((audio_of(sentence), sentence) for sentence in chain([first], sentences))

    def onnx_inputs(
        self,
        text: str,
        *,
        speaker: str | None = None,
        speed: float = 1.0,
        pitch: float = 1.0,
        markdown: bool = False,
        **controls: float,
    ) -> list[dict[str, np.ndarray]]:
        """What this voice's exported model.onnx takes, for each sentence of `text`."""
        row, values = self._check(speaker, 0, speed=speed, pitch=pitch, **controls)
        for name in self._network.fixed_in_onnx:
            if values.pop(name) != self.controls[name]:
                raise UserError(f"The graph's {name} is fixed, at {self.controls[name]}.")
        return [
            {name: tensor.numpy() for name, tensor in sentence.batch(row).items()}
            | {name: np.array([value], np.float32) for name, value in values.items()}
            for sentence in self._frontend.read(text, markdown)
        ]

    def _check(self, speaker: str | None, seed: int = 0, **given: Any) -> tuple[int, dict]:
        """The speaker's row, and a value for each of the network's controls."""
        require_whole("seed", seed, 0)
        for name, value in given.items():
            require_number(name, value, *_RANGES.get(name, (0, float("inf"))))
            if name == "steps":
                require_whole(name, value)
            if name not in self.controls and not (name in ("speed", "pitch") and value == 1):
                raise UserError(
                    f"This voice has no {name} control. Leave it out. It has: "
                    f"{abridged(self.controls) or 'none'}."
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
        row = 0 if speaker is None else self.speakers.index(speaker)
        return row, {name: given.get(name, default) for name, default in self.controls.items()}

    @torch.inference_mode()
    def _say(self, sentence: Sentence, row: int, controls: Mapping, seed: int) -> np.ndarray:
        batch = {name: values.to(self._device) for name, values in sentence.batch(row).items()}
        generator = torch.Generator().manual_seed(seed % 2**63)
        speech = self._network.synthesize(batch, generator, **controls)
        if speech.fault:
            log.warning(
                "Reading %r, the voice %s. Try another seed, or train it further.",
                *(sentence.text[:60], speech.fault),
            )
        if self._render:
            audio = self._render(speech.mel.T, generator)
        else:
            audio = speech.audio.float().cpu().numpy()
        return audio / np.float32(max(1.0, np.abs(audio).max()))
