"""A corpus made ready to train a voice: its symbols, its speakers and each utterance's line."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import network_class
from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.features import cache_features
from lt_tts.data.cache.packed import Packed
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.transcripts import Transcripts
from lt_tts.errors import UserError, abridged
from lt_tts.text.frontend import TextFrontend, scripts_in
from lt_tts.text.symbol_types import is_sound
from lt_tts.text.symbols import name_of

UNNAMED_SPEAKER = "default"

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Line:
    clip: Clip
    tokens: str  # with only the symbols that training has
    speaker: int
    frames: int
    durations: np.ndarray | None


class VoiceCorpus:
    """Symbols and speakers come from the training split, so that every one has been trained.

    Args:
        config: `TaskRequest.corpus`.
        inherited: `TaskRequest.inherited`, whose mel and text settings are the defaults.
        frontend_class: The network's `frontend_class`, if it declares its own.
    """

    def __init__(
        self,
        config: DataConfig,
        inherited: ModelInfo,
        frontend_class: type[TextFrontend] = TextFrontend,
    ) -> None:
        self._frontend_class = frontend_class
        earlier = frontend_class.from_header(inherited.text) if inherited.text else None
        self._texts = texts = Transcripts(
            config, (earlier.tokenizer if earlier else frontend_class.tokenizer_class())
        )
        self.recordings = Recordings.prepare(config, inherited.mel, texts)
        split = self.recordings.split
        self.frontend = self._frontend([clip.utterance.id for clip in split.train], earlier)
        if config._resumed_text:  # a corrected reading must not change the rows of a trained table
            table = frontend_class.load_table(config._resumed_text)
            self.frontend = replace(self.frontend, table=table)
        self.speakers = sorted({speaker_of(clip) for clip in split.train})
        symbols = len(self.frontend.table.symbols)
        log.info("%d symbols; speakers: %s.", symbols, abridged(self.speakers, 12))
        self.train = self._lines(split.train, "training")
        self.validation = self._lines(split.validation, "validation")
        self.test = self._lines(split.test, "test")
        del self._texts  # a large corpus's would be held for the whole run
        clips = chain(split.train, split.validation, split.test)
        self.features = cache_features(self.recordings.audio, clips, self.recordings.mel)
        if too_long := sum(line.frames > (config.batch_frames or np.inf) for line in self.train):
            log.warning("%d utterances exceed data.batch_frames; each is a batch alone.", too_long)

    def info(self, networks: Mapping[str, Any]) -> ModelInfo:
        """Describes a voice of this corpus. `networks` is `TaskRequest.networks`."""
        self._check_frontend_matches(networks)
        mel, text, speakers = self.recordings.mel, self.frontend.to_header(), self.speakers
        return ModelInfo(kind="voice", networks=networks, mel=mel, text=text, speakers=speakers)

    def usage(self) -> list[str]:
        """A `speak` command that works with a voice of this corpus, for `TaskSetup.usage`."""
        tokenizer, text = self.frontend.tokenizer, "Hello there."
        if not tokenizer.is_english or self.frontend.table.encode(tokenizer.tokenize(text)).unknown:
            shortest = min(self.train[:1000], key=lambda line: len(line.tokens))
            text = str(shortest.clip.utterance.text).lstrip("- ")
        speaker = ["--speaker", self.speakers[0]] if len(self.speakers) > 1 else []
        return ["speak", text, "-o", "speech.wav", *speaker]

    def identity(self) -> dict[str, dict[str, int | str]]:
        return self.recordings.identity(lambda utterance: (utterance.text, utterance.speaker))

    def _check_frontend_matches(self, networks: Mapping[str, Any]) -> None:
        """Refuse to train on other tokens than the network would be given at inference."""
        role = ModelInfo(networks=networks).role
        if role not in networks:
            return
        voice_class = network_class(f"model.{role}", networks[role], trust=True)
        declared = getattr(voice_class, "frontend_class", self._frontend_class)
        if declared is not self._frontend_class:
            raise UserError(
                f"model.{role} reads text with {declared.__name__}, but its corpus was tokenized "
                f"with {self._frontend_class.__name__}. In the task's spec, pass the network's "
                "frontend_class to VoiceCorpus as the third argument."
            )

    def _frontend(self, names: Sequence[str], earlier: TextFrontend | None) -> TextFrontend:
        tokenizer = self._texts.tokenizer
        tokens = [self._texts.tokens[name] for name in names]
        normalized = [self._texts.normalized[name] for name in names]
        scripts, longest = scripts_in(normalized), max(map(len, normalized))
        used = set[str]().union(*tokens)
        if not (tokenizer.phonemes or tokenizer.as_written) and (
            digits := sorted(filter(str.isdigit, used))
        ):
            log.warning(
                "The transcripts hold digits (%s), which are hard to learn. Write numbers as "
                "words, or set data.text.phonemes=true.",
                " ".join(digits),
            )
        if not earlier or earlier.tokenizer.phonemes != tokenizer.phonemes:
            table = self._frontend_class.build_table(tokenizer, used, None)
            return self._frontend_class(tokenizer, table, scripts, longest)
        scripts, longest = sorted({*scripts, *earlier.scripts}), max(longest, earlier.longest)
        table = self._frontend_class.build_table(tokenizer, used, earlier.table)
        return self._frontend_class(tokenizer, table, scripts, longest)

    def _lines(self, clips: Sequence[Clip], part: str) -> Packed[Line]:
        known = self.frontend.table.known
        speakers = {name: index for index, name in enumerate(self.speakers)}
        lines, strangers, unknown = [], [], set()
        for place, clip in enumerate(clips):
            name = clip.utterance.id
            tokens, durations = self._texts.tokens[name], self._texts.durations.get(name)
            if missing := set(tokens) - known:
                unknown |= missing
                tokens, durations = "".join(filter(known.__contains__, tokens)), None
            if speaker_of(clip) not in speakers or not any(map(is_sound, tokens)):
                strangers.append(name)
            elif durations is None and self._texts.durations:
                strangers.append(name)  # they were for the symbols that have gone
            else:
                frames = self.recordings.mel.frames_in(clip.length)
                given = None if durations is None else durations.astype(np.int32).tobytes()
                lines.append((place, tokens, speakers[speaker_of(clip)], frames, given))
        if unknown:
            names = abridged(map(name_of, sorted(unknown)))
            log.warning(
                "The %s split is scored without symbols that training lacks: %s.", part, names
            )
        if strangers:
            log.warning(
                "These %s utterances have a speaker or symbols that training lacks, and are not "
                "scored: %s.",
                *(part, abridged(strangers)),
            )
        return Packed(lines, partial(_line, clips))


def _line(
    clips: Sequence[Clip], place: int, tokens: str, speaker: int, frames: int, given: bytes | None
) -> Line:
    durations = None if given is None else np.frombuffer(given, np.int32)
    return Line(clips[place], tokens, speaker, frames, durations)


def speaker_of(clip: Clip) -> str:
    return clip.utterance.speaker or UNNAMED_SPEAKER
