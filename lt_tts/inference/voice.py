"""A trained voice, which turns text into audio."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.locale import voice_locale
from lt_tts.audio.leveling import Leveler, check_loudness
from lt_tts.audio.levels import limit_peak
from lt_tts.controls import STANDARD_CONTROLS, Control
from lt_tts.errors import UserError, format_list, require_whole, suggest_choice
from lt_tts.inference.synthesizer import Synthesizer
from lt_tts.text.frontend import Sentence, TextFrontend, read_passages
from lt_tts.text.ssml import Passage

if TYPE_CHECKING:
    from lt_tts.inference.vocoder import Vocoder


@dataclass(frozen=True)
class _Reader:
    """The voice, the speaker and the values of the controls with which a passage is read."""

    voice: "Voice"
    speaker_id: int
    controls: Mapping[str, Any]

    @property
    def frontend(self) -> TextFrontend:
        return self.voice.frontend.for_speaker(self.voice.speakers[self.speaker_id])


# The reader for each pair of a passage's `voice` and `rate`.
_Readers = dict[tuple[str | None, float], _Reader]


class Voice:
    """A text-to-speech model, as returned by `lt_tts.load`.

    It returns mono float32 arrays at `sample_rate`. Several threads may use it at once.

    Args:
        synthesizer: Computes the audio of a sentence.
        info: The description of the model.
        path: The checkpoint or exported folder that was opened.
        vocoder: The vocoder for a network that predicts mels, or None for Griffin-Lim.
    """

    def __init__(
        self, synthesizer: Synthesizer, info: ModelInfo, path: Path, vocoder: "Vocoder | None"
    ) -> None:
        self.path = path
        self.speakers = list(info.speakers)
        #: The controls that this voice has, each with its default.
        self.controls = dict(synthesizer.controls)
        #: Whether the network produces audio by itself, and so takes no vocoder.
        self.gives_audio = synthesizer.gives_audio
        self.mel_config = info.mel_config
        self.sample_rate = info.mel_config.sample_rate
        self.frontend = synthesizer.frontend_class.from_header(info.text, voice_locale(info))
        self._synthesizer = synthesizer
        self._find_voice: Callable[[str], tuple[Voice, str]] | None = None
        if vocoder:
            self.use_vocoder(vocoder)

    @property
    def languages(self) -> list[str]:
        """The espeak-ng codes of the languages that the voice was trained on, if they are known."""
        frontend = self.frontend
        return list(frontend.languages or filter(None, [frontend.tokenizer.language]))

    def in_language(self, language: str | None) -> Self:
        """Return a view of this voice in which every speaker reads `language`.

        It shares the weights. With None, the result is this voice itself.
        """
        if language is None:
            return self
        voice = copy(self)
        voice.frontend = self.frontend.in_language(language)
        return voice

    def use_vocoder(self, vocoder: "Vocoder") -> None:
        """Convert this voice's mels to audio with `vocoder` instead of Griffin-Lim."""
        if self.gives_audio:
            raise UserError(f"{self.path} gives audio by itself. Leave the vocoder out.")
        self._synthesizer.use_vocoder(vocoder)

    def use_voices(self, find: Callable[[str], tuple["Voice", str]]) -> None:
        """Let `<voice name="...">` name other voices, in addition to this voice's speakers.

        Args:
            find: Returns the voice and its speaker for a name, or raises a `UserError`.
        """
        self._find_voice = find

    def add_lexicon(self, entries: Mapping[str, str]) -> None:
        """Add pronunciations, which take priority over those that the voice was trained with."""
        self.frontend = self.frontend.with_lexicon(entries)

    def share_weights(self, other: "Voice") -> None:
        """Save memory by using `other`'s copy of each weight that is equal in the two voices."""
        self._synthesizer.share_weights(other._synthesizer)

    def speak(
        self,
        text: str,
        *,
        speaker: str | None = None,
        language: str | None = None,
        speed: float | None = None,
        pitch: float | None = None,
        seed: int = 0,
        markdown: bool = False,
        loudness: float | None = None,
        **controls: float,
    ) -> np.ndarray:
        """Return the audio of `text`, of shape (samples,).

        Args:
            text: What to say. SSML's tags may direct it.
            speaker: One of `speakers`. It is required if there are several.
            language: One of `languages`. The default is the speaker's own.
            speed: A factor: 2 is twice as fast.
            pitch: A factor: 2 is an octave higher.
            seed: The same seed gives the same audio.
            markdown: Read `text` as Markdown, whose link targets, tags and code are not spoken.
            loudness: The level in LUFS, such as -18. None keeps the network's own level.
            **controls: Values for any other of this voice's `controls`.
        """
        sentences = self.in_language(language).stream_sentences(
            text, speaker, seed, markdown, {"speed": speed, "pitch": pitch, **controls}, loudness
        )
        return np.concatenate([audio for audio, _ in sentences])

    def stream(
        self,
        text: str,
        *,
        speaker: str | None = None,
        language: str | None = None,
        speed: float | None = None,
        pitch: float | None = None,
        seed: int = 0,
        markdown: bool = False,
        loudness: float | None = None,
        **controls: float,
    ) -> Iterator[np.ndarray]:
        """Yield the audio of `speak` one sentence at a time, synthesizing each on demand."""
        sentences = self.in_language(language).stream_sentences(
            text, speaker, seed, markdown, {"speed": speed, "pitch": pitch, **controls}, loudness
        )
        return (audio for audio, _ in sentences)

    def stream_sentences(
        self,
        text: str,
        speaker: str | None,
        seed: int,
        markdown: bool,
        controls: Mapping[str, Any],
        loudness: float | None = None,
        in_pieces: bool = False,
    ) -> Iterator[tuple[np.ndarray, Sentence]]:
        """Yield the audio of each sentence, including the pause before it, with the sentence.

        The sentence's `pause` is the length of that pause. Invalid options or tags, and text that
        has nothing to say, raise an error before the first item is requested. With `in_pieces`, a
        sentence may come as several items, each of which is yielded as soon as it is ready.
        """
        require_whole("seed", seed, 0)
        if loudness is not None:
            check_loudness(loudness)
        readers, sentences = self._read(text, speaker, markdown, controls)
        first_sentence = next(sentences)
        sentences = itertools.chain([first_sentence], sentences)
        return self._synthesize(sentences, readers, seed, loudness, in_pieces)

    def read(
        self, text: str, speaker: str | None = None, markdown: bool = False, **controls: Any
    ) -> Iterator[Sentence]:
        """Yield the sentences that `speak` would say, with their phonemes, without speaking."""
        _, sentences = self._read(text, speaker or self.speakers[0], markdown, controls)
        return sentences

    def onnx_inputs(
        self,
        text: str,
        *,
        speaker: str | None = None,
        language: str | None = None,
        speed: float | None = None,
        pitch: float | None = None,
        markdown: bool = False,
        **controls: float,
    ) -> list[dict[str, np.ndarray]]:
        """Return the inputs of this voice's exported model.onnx, for each sentence of `text`."""
        control_values = self._resolve_controls({"speed": speed, "pitch": pitch, **controls})
        speaker_id = self._resolve_speaker(speaker)
        for name in self._synthesizer.fixed_in_onnx:
            if control_values.pop(name) != self.controls[name]:
                raise UserError(f"The graph's {name} is fixed, at {self.controls[name]}.")

        frontend = self.in_language(language).frontend.for_speaker(self.speakers[speaker_id])
        all_inputs = []
        for sentence in frontend.read(text, markdown):
            inputs = sentence.arrays(speaker_id)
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
        return self._synthesizer.control_spec(name) or Control("")

    def _read(
        self, text: str, speaker: str | None, markdown: bool, controls: Mapping[str, Any]
    ) -> tuple[_Readers, Iterator[Sentence]]:
        """Return who reads the passages of `text`, and its sentences, which are encoded lazily."""
        control_values = self._resolve_controls(controls)
        main = _Reader(self, self._resolve_speaker(speaker), control_values)
        passages = self.frontend.split(text, markdown)
        readers: _Readers = {(None, 1.0): main}
        for passage in passages:
            if (passage.voice, passage.rate) not in readers:
                readers[passage.voice, passage.rate] = self._choose_reader(passage, main, controls)
        frontends = {name: reader.frontend for (name, _), reader in readers.items()}
        return readers, read_passages(text, passages, frontends, main.controls.get("speed", 1))

    def _choose_reader(
        self, passage: Passage, main: _Reader, requested: Mapping[str, Any]
    ) -> _Reader:
        reader = main
        if passage.voice in self.speakers:
            reader = replace(main, speaker_id=self._resolve_speaker(passage.voice))
        elif passage.voice is not None:
            if self._find_voice is None:
                raise UserError(
                    f"<voice> names {passage.voice[:80]!r}, which is not a speaker of this voice. "
                    f"{suggest_choice(passage.voice[:80], self.speakers)}"
                )
            voice, speaker = self._find_voice(passage.voice)
            # Of the controls, only the speed means the same for the whole text.
            controls = voice._resolve_controls({"speed": requested.get("speed")})
            reader = _Reader(voice, voice._resolve_speaker(speaker), controls)
        if passage.rate == 1:
            return reader
        speed = reader.controls.get("speed", 1) * passage.rate
        try:
            controls = reader.voice._resolve_controls({**reader.controls, "speed": speed})
        except UserError as error:
            raise UserError(f"In the <prosody> around {passage.written[:40]!r}: {error}") from error
        return replace(reader, controls=controls)

    def _synthesize(
        self,
        sentences: Iterable[Sentence],
        readers: _Readers,
        seed: int,
        loudness: float | None,
        in_pieces: bool,
    ) -> Iterator[tuple[np.ndarray, Sentence]]:
        levelers: dict[str | None, Leveler] = {}
        for sentence in sentences:
            name = sentence.passage.voice
            reader = readers[name, sentence.passage.rate]
            if not sentence.follows_break:
                sentence = replace(sentence, pause=sentence.pause / reader.controls.get("speed", 1))
            pause_samples = round(sentence.pause * self.sample_rate)
            if not sentence.text:
                yield np.zeros(pause_samples, np.float32), sentence
                continue

            # Only the leveler can keep a sentence from clipping before all of it is known.
            is_piecewise = in_pieces and loudness is not None
            pieces = reader.voice._synthesizer.synthesize(
                sentence, reader.speaker_id, reader.controls, seed, is_piecewise
            )
            if reader.voice.sample_rate != self.sample_rate:
                pieces = _resample(pieces, reader.voice.sample_rate, self.sample_rate)
            if loudness is not None:
                if name not in levelers:
                    levelers[name] = Leveler(loudness, self.sample_rate)
                pieces = levelers[name].level(pieces)
            if not is_piecewise:
                pieces = iter([limit_peak(np.concatenate(list(pieces)))])
            for piece in pieces:
                yield np.pad(piece, (pause_samples, 0)), sentence
                pause_samples = 0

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


def _resample(pieces: Iterable[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    """Convert the consecutive pieces of one sentence to another sample rate."""
    import soxr

    resampler = soxr.ResampleStream(rate, new_rate, num_channels=1)
    for piece in pieces:
        yield resampler.resample_chunk(piece)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
