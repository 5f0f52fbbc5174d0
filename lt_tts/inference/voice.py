"""A trained voice, which turns text into audio."""

import itertools
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.locale import voice_locale
from lt_tts.audio import MelTransform
from lt_tts.audio.griffin_lim import griffin_lim
from lt_tts.audio.levels import limit_peak
from lt_tts.errors import UserError, format_list, require_whole, suggest_choice
from lt_tts.inference.vocoder import Vocoder, check_vocoder_fits
from lt_tts.networks.voice import STANDARD_CONTROLS, Control, VoiceNetwork
from lt_tts.text.frontend import Sentence

log = logging.getLogger(__name__)


class Voice:
    """A text-to-speech model, as returned by `lt_tts.load`.

    It returns mono float32 arrays at `sample_rate`. Several threads may use it at once.

    Args:
        network: The trained network.
        info: The description of the model.
        device: The device to compute on.
        path: The checkpoint or exported folder that was opened.
        vocoder: The vocoder for a network that predicts mels, or None for Griffin-Lim.
    """

    def __init__(
        self,
        network: VoiceNetwork,
        info: ModelInfo,
        device: torch.device,
        path: Path,
        vocoder: Vocoder | None,
    ) -> None:
        self.path = path
        self.speakers = list(info.speakers)
        #: The controls that this voice has, each with its default.
        self.controls = dict(network.controls)
        #: Whether the network produces audio by itself, and so takes no vocoder.
        self.gives_audio = network.gives_audio
        self.mel_config = info.mel_config
        self.sample_rate = info.mel_config.sample_rate
        self.frontend = network.frontend_class.from_header(info.text, voice_locale(info))
        self._network = network.to(device)
        self._device = device
        self._vocoder: Vocoder | None = None
        self._mel_transform = None if self.gives_audio else MelTransform(self.mel_config).to(device)
        if vocoder:
            self.use_vocoder(vocoder)

    def use_vocoder(self, vocoder: Vocoder) -> None:
        """Convert this voice's mels to audio with `vocoder` instead of Griffin-Lim."""
        if self.gives_audio:
            raise UserError(f"{self.path} gives audio by itself. Leave the vocoder out.")
        check_vocoder_fits(self.mel_config, vocoder)
        self._vocoder = vocoder

    def add_lexicon(self, entries: Mapping[str, str]) -> None:
        """Add pronunciations, which take priority over those that the voice was trained with."""
        self.frontend = self.frontend.with_lexicon(entries)

    def share_weights(self, other: "Voice") -> None:
        """Save memory by using `other`'s copy of each weight that is equal in the two voices."""
        if self._device != other._device:
            return
        candidates = dict(other._network.named_parameters())
        for name, parameter in self._network.named_parameters():
            twin = candidates.get(name)
            if twin is not None and twin.dtype == parameter.dtype and twin.equal(parameter):
                parameter.data = twin.data

    def speak(
        self,
        text: str,
        *,
        speaker: str | None = None,
        speed: float | None = None,
        pitch: float | None = None,
        seed: int = 0,
        markdown: bool = False,
        **controls: float,
    ) -> np.ndarray:
        """Return the audio of `text`, of shape (samples,).

        Args:
            text: What to say.
            speaker: One of `speakers`. It is required if there are several.
            speed: A factor: 2 is twice as fast.
            pitch: A factor: 2 is an octave higher.
            seed: The same seed gives the same audio.
            markdown: Read `text` as Markdown, whose link targets, tags and code are not spoken.
            **controls: Values for any other of this voice's `controls`.
        """
        sentences = self.stream_sentences(
            text, speaker, seed, markdown, {"speed": speed, "pitch": pitch, **controls}
        )
        return np.concatenate([audio for audio, _ in sentences])

    def stream(
        self,
        text: str,
        *,
        speaker: str | None = None,
        speed: float | None = None,
        pitch: float | None = None,
        seed: int = 0,
        markdown: bool = False,
        **controls: float,
    ) -> Iterator[np.ndarray]:
        """Yield the audio of `speak` one sentence at a time, synthesizing each on demand."""
        sentences = self.stream_sentences(
            text, speaker, seed, markdown, {"speed": speed, "pitch": pitch, **controls}
        )
        return (audio for audio, _ in sentences)

    def stream_sentences(
        self, text: str, speaker: str | None, seed: int, markdown: bool, controls: Mapping[str, Any]
    ) -> Iterator[tuple[np.ndarray, Sentence]]:
        """Yield the audio of each sentence, including the pause before it, with the sentence.

        Invalid options, and text that has nothing to say, raise an error before the first item is
        requested.
        """
        require_whole("seed", seed, 0)
        control_values = self._resolve_controls(controls)
        speaker_id = self._resolve_speaker(speaker)
        sentences = self.frontend.read(text, markdown)
        first_sentence = next(sentences)

        def synthesize_all() -> Iterator[tuple[np.ndarray, Sentence]]:
            for sentence in itertools.chain([first_sentence], sentences):
                audio = self._synthesize(sentence, speaker_id, control_values, seed)
                pause_seconds = sentence.pause / control_values.get("speed", 1)
                yield np.pad(audio, (round(pause_seconds * self.sample_rate), 0)), sentence

        return synthesize_all()

    def onnx_inputs(
        self,
        text: str,
        *,
        speaker: str | None = None,
        speed: float | None = None,
        pitch: float | None = None,
        markdown: bool = False,
        **controls: float,
    ) -> list[dict[str, np.ndarray]]:
        """Return the inputs of this voice's exported model.onnx, for each sentence of `text`."""
        control_values = self._resolve_controls({"speed": speed, "pitch": pitch, **controls})
        speaker_id = self._resolve_speaker(speaker)
        for name in self._network.fixed_in_onnx:
            if control_values.pop(name) != self.controls[name]:
                raise UserError(f"The graph's {name} is fixed, at {self.controls[name]}.")

        all_inputs = []
        for sentence in self.frontend.read(text, markdown):
            inputs = {name: tensor.numpy() for name, tensor in sentence.batch(speaker_id).items()}
            for name, value in control_values.items():
                inputs[name] = np.array([value], np.float32)
            all_inputs.append(inputs)
        return all_inputs

    def check_options(self, speaker: str | None, seed: int = 0, **controls: Any) -> None:
        """Raise the `UserError` that `speak` would raise for these options, without speaking."""
        require_whole("seed", seed, 0)
        self._resolve_controls(controls)
        self._resolve_speaker(speaker)

    def control_spec(self, name: str) -> Control:
        """Return the description and the valid values of the control `name`."""
        return self._network.control_spec(name) or Control("")

    def _resolve_controls(self, requested: Mapping[str, Any]) -> dict[str, Any]:
        """Return a value for each of the network's controls. None stands for the default."""
        values = dict(self.controls)
        for name, value in requested.items():
            if value is None:
                continue
            self.control_spec(name).validate(name, value)
            if name in values:
                values[name] = value
                continue
            # Clients send a speed of 1 to every voice, and it asks for no change.
            is_neutral = name in STANDARD_CONTROLS and value == 1
            if not is_neutral:
                raise UserError(
                    f"This voice has no {name} control. Leave it out. It has: "
                    f"{format_list(self.controls) or 'none'}."
                )
        return values

    def _resolve_speaker(self, speaker: str | None) -> int:
        if speaker is None:
            if len(self.speakers) > 1:
                raise UserError(
                    "This voice has several speakers. Choose one with --speaker (speaker= in "
                    f"Python): {format_list(self.speakers, 20)}."
                )
            return 0
        if speaker not in self.speakers:
            raise UserError(
                f"This voice has no speaker {speaker!r}. {suggest_choice(speaker, self.speakers)}"
            )
        return self.speakers.index(speaker)

    @torch.inference_mode()
    def _synthesize(
        self, sentence: Sentence, speaker_id: int, controls: Mapping[str, Any], seed: int
    ) -> np.ndarray:
        batch = {name: value.to(self._device) for name, value in sentence.batch(speaker_id).items()}
        generator = torch.Generator().manual_seed(seed % 2**63)
        speech = self._network.synthesize(batch, generator, **controls)
        if speech.fault:
            log.warning(
                "Reading %r, the voice %s. Try another seed, or train it further.",
                sentence.text[:60],
                speech.fault,
            )
        if self.gives_audio:
            audio = speech.audio.float().cpu().numpy()
        else:
            audio = self._mel_to_audio(speech.mel.T, generator)
        return limit_peak(audio)

    def _mel_to_audio(self, mel: Tensor, generator: torch.Generator) -> np.ndarray:
        """Convert log-mels of shape (bins, frames) to samples."""
        if self._vocoder is None:
            assert self._mel_transform is not None
            return griffin_lim(mel, self._mel_transform, generator=generator).cpu().numpy()
        log_base_factor = self.mel_config.nats / self._vocoder.mel_config.nats
        seed = int(torch.randint(2**31, (), generator=generator))
        return self._vocoder.decode(mel * log_base_factor, seed=seed)
