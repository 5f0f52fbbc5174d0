"""A trained speech recognizer."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lt_tts.artifacts.info import ModelInfo
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.files import Sound
from lt_tts.errors import UserError, require_whole
from lt_tts.inference.inputs import Array, audio_blocks, check_is_stream, compute_mel, to_waveform
from lt_tts.inference.streaming import stream_mels, stream_resampled
from lt_tts.networks.recognition import EncoderDecoderNetwork, Search, TransducerNetwork
from lt_tts.text.alphabet import Alphabet

# Input that is this many times as long as any training recording gets a warning.
_LONG_INPUT_FACTOR = 2
# Long audio is cut in the middle of the quietest stretch of this duration.
_PAUSE_SECONDS = 0.3

log = logging.getLogger(__name__)


class Recognizer:
    """A recognizer, as returned by `lt_tts.load`. It takes float audio of shape (samples,).

    The `beam` argument of its methods is the number of hypotheses that the search keeps; with 1,
    the search is greedy. `language` is for a multilingual model, such as Whisper. By default, it is
    the language that the model was trained on, or is detected if there were several.
    """

    #: The checkpoint or exported folder that was opened.
    path: Path
    #: The sample rate to which audio is converted.
    sample_rate: int

    def transcribe(
        self, audio: Array, sample_rate: int, *, beam: int = 1, language: str | None = None
    ) -> str:
        """Return the transcript of `audio`."""
        transcript = ""
        for partial in self.transcribe_stream([audio], sample_rate, beam=beam, language=language):
            transcript = partial
        return transcript

    def transcribe_stream(
        self,
        chunks: Iterable[Array],
        sample_rate: int,
        *,
        beam: int = 1,
        language: str | None = None,
    ) -> Iterator[str]:
        """Yield the whole transcript so far as chunks arrive. The last equals `transcribe`'s."""
        raise NotImplementedError

    def _check_language(self, language: str | None) -> None:
        """Raise a `UserError` if the model cannot be told to write `language`."""
        raise NotImplementedError

    def _compare(self, sound: Sound, text: str, language: str | None, beam: int) -> tuple[str, str]:
        """Return `text` and the transcript of `sound`, in the form in which errors are counted."""
        raise NotImplementedError


def build_recognizer(network: Any, info: ModelInfo, device: torch.device, path: Path) -> Recognizer:
    """Return the recognizer that suits a loaded network."""
    if isinstance(network, EncoderDecoderNetwork):
        return WindowRecognizer(network, info.text.get("language"), device, path)
    mel = MelTransform(info.mel_config, info.mel_statistics)
    alphabet = Alphabet.from_header(info.text)
    return TransducerRecognizer(network, alphabet, info.longest_seconds, mel, device, path)


class TransducerRecognizer(Recognizer):
    """A recognizer that decodes audio as it arrives. Its transcripts are in lower case.

    Args:
        network: The trained network.
        alphabet: Converts symbol ids to text.
        longest_seconds: The duration of the longest training recording.
        mel: The transform that the network was trained with.
        device: The device to compute on.
        path: The checkpoint or exported folder that was opened.
    """

    def __init__(
        self,
        network: TransducerNetwork,
        alphabet: Alphabet,
        longest_seconds: float,
        mel: MelTransform,
        device: torch.device,
        path: Path,
    ) -> None:
        self.path = path
        self.mel_config: MelConfig = mel.config
        self.sample_rate = mel.config.sample_rate
        #: The symbol of each of the joint network's outputs. The first is the blank.
        self.symbols = list(alphabet.symbols)
        self._network = network.to(device)
        self._mel = mel.to(device)
        self._alphabet = alphabet
        self._longest_seconds = longest_seconds
        self._has_warned = False

    def transcribe_stream(
        self,
        chunks: Iterable[Array],
        sample_rate: int,
        *,
        beam: int = 1,
        language: str | None = None,
    ) -> Iterator[str]:
        self._check_language(language)
        blocks = audio_blocks(chunks, sample_rate, self._mel)
        mels = self._group_into_steps(stream_mels(blocks, self._mel))
        return self._decode(mels, self._network.create_search(beam))

    def mel(self, audio: Array, sample_rate: int) -> np.ndarray:
        """Return log-mels (bins, frames) with their closing silence, as encoder.onnx takes them."""
        mel = compute_mel(audio, sample_rate, self._mel)
        return torch.cat([mel, self._closing_silence(mel.shape[1])], dim=1).numpy(force=True)

    def _check_language(self, language: str | None) -> None:
        if language is not None:
            raise UserError("This recognizer cannot be told a language. Leave that out.")

    def _compare(self, sound: Sound, text: str, language: str | None, beam: int) -> tuple[str, str]:
        hypothesis = self.transcribe(sound.samples, sound.rate, beam=beam)
        return self._alphabet.transcript(text, language), hypothesis

    def _decode(self, mels: Iterable[Tensor], search: Search) -> Iterator[str]:
        state = self._network.initial_state(1)
        for mel in mels:
            encoded, state = self._network.encode_chunk(mel.T[None], state)
            search.advance(encoded[0])
            yield self._alphabet.decode(search.best)

    def _group_into_steps(self, mels: Iterable[Tensor]) -> Iterator[Tensor]:
        """Regroup the frames into whole encoder steps, and append the closing silence."""
        stride = self._network.stride
        buffer = self._network.silence.new_zeros(self.mel_config.n_mels, 0)
        total_frames = 0
        for mel in mels:
            buffer = torch.cat([buffer, mel], dim=1)
            total_frames += mel.shape[1]
            self._warn_if_long(total_frames * self.mel_config.hop_length / self.sample_rate)
            ready_frames = buffer.shape[1] // stride * stride
            if ready_frames:
                yield buffer[:, :ready_frames]
                buffer = buffer[:, ready_frames:]
        if not total_frames:
            raise UserError("The audio is empty.")
        buffer = torch.cat([buffer, self._closing_silence(total_frames)], dim=1)
        if buffer.numel():
            yield buffer

    def _closing_silence(self, frames: int) -> Tensor:
        silent_frames = self._network.closing_frames(frames)
        return self._network.silence.expand(self.mel_config.n_mels, silent_frames)

    def _warn_if_long(self, seconds: float) -> None:
        if seconds > _LONG_INPUT_FACTOR * self._longest_seconds + 1 and not self._has_warned:
            self._has_warned = True
            log.warning(
                "This recognizer learned from recordings of at most %.1f seconds, and may drop "
                "words from much longer ones. Cut them at their pauses.",
                self._longest_seconds,
            )


class WindowRecognizer(Recognizer):
    """A recognizer that cuts long audio at pauses, and transcribes each part by itself.

    Args:
        network: The trained network.
        language: The language that it was trained on, or None if there were several.
        device: The device to compute on.
        path: The checkpoint or exported folder that was opened.
    """

    def __init__(
        self, network: EncoderDecoderNetwork, language: str | None, device: torch.device, path: Path
    ) -> None:
        self.path = path
        self.sample_rate = network.sample_rate
        network.merge_adapters()
        self._network = network.to(device)
        self._language = language

    def transcribe_stream(
        self,
        chunks: Iterable[Array],
        sample_rate: int,
        *,
        beam: int = 1,
        language: str | None = None,
    ) -> Iterator[str]:
        require_whole("sample_rate", sample_rate)
        check_is_stream(chunks)
        self._check_language(language)
        return (text for text, _ in self._decode(chunks, sample_rate, language, beam))

    def _check_language(self, language: str | None) -> None:
        if language is not None:
            self._network.get_language_code(language)

    def _compare(self, sound: Sound, text: str, language: str | None, beam: int) -> tuple[str, str]:
        try:
            self._check_language(language)
        except UserError:
            if not self._language:
                raise
            language = None  # A language that the model lacks is trained under another's code.
        *_, (hypothesis, code) = self._decode([sound.samples], sound.rate, language, beam)
        return self._network.normalize(text, code), self._network.normalize(hypothesis, code)

    def _decode(
        self, chunks: Iterable[Array], sample_rate: int, language: str | None, beam: int
    ) -> Iterator[tuple[str, str]]:
        """Yield the transcript so far after each window, and its language's code if it has one."""
        language = language or self._language
        code = self._network.get_language_code(language) if language else ""
        blocks = stream_resampled(map(to_waveform, chunks), sample_rate, self.sample_rate)
        transcript = ""
        for window in _cut_at_pauses(blocks, self._network.window_seconds, self.sample_rate):
            if window.any():  # A decoder invents words for digital silence.
                text, code = self._network.transcribe(window, language, beam)
                transcript = f"{transcript} {text}".strip()
            yield transcript, code


def _cut_at_pauses(
    blocks: Iterable[np.ndarray], max_seconds: float, rate: int
) -> Iterator[np.ndarray]:
    """Regroup audio into windows, each of which ends at the quietest point of its second half."""
    size = round(max_seconds * rate)
    pause = round(_PAUSE_SECONDS * rate)
    pending: list[np.ndarray] = []
    length = 0
    for block in blocks:
        pending.append(block)
        length += len(block)
        if length <= size:
            continue
        samples = np.concatenate(pending)
        while len(samples) > size:
            energy = np.square(samples[size // 2 : size], dtype=np.float64).cumsum()
            end = size // 2 + int(np.argmin(energy[pause:] - energy[:-pause])) + pause // 2
            yield samples[:end]
            samples = samples[end:]
        pending = [samples]
        length = len(samples)
    if not length:
        raise UserError("The audio is empty.")
    yield np.concatenate(pending)
