"""A corpus made ready to train a voice: its symbols, its speakers and each utterance's line."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from lt_tts.audio import MelConfig
from lt_tts.data.cache import Clip
from lt_tts.data.config import DataConfig
from lt_tts.data.features import cache_features
from lt_tts.data.packed import Packed
from lt_tts.data.recordings import Recordings
from lt_tts.data.transcripts import Transcripts
from lt_tts.errors import abridged
from lt_tts.text.reader import TextReader, scripts_in
from lt_tts.text.symbols import SymbolTable, name_of
from lt_tts.text.timing import is_sound

UNNAMED_SPEAKER = "default"

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Line:
    clip: Clip
    spelled: str  # with only the symbols that training has
    speaker: int
    frames: int
    durations: np.ndarray | None


class VoiceCorpus:
    """Symbols and speakers come from the training split, so that every one has been trained."""

    def __init__(
        self, config: DataConfig, inherited_mel: MelConfig | None, earlier: TextReader | None
    ) -> None:
        self._texts = texts = Transcripts(config, earlier.spelling if earlier else None)
        self.recordings = Recordings.prepare(config, inherited_mel, texts)
        split = self.recordings.split
        self.reader = self._reader([clip.utterance.id for clip in split.train], earlier)
        self.speakers = sorted({speaker_of(clip) for clip in split.train})
        symbols = len(self.reader.table.symbols)
        log.info("%d symbols; speakers: %s.", symbols, abridged(self.speakers, 12))
        self.train = self._lines(split.train, "training")
        self.validation = self._lines(split.validation, "validation")
        self.test = self._lines(split.test, "test")
        del self._texts  # a large corpus's would be held for the whole run
        clips = chain(split.train, split.validation, split.test)
        self.features = cache_features(self.recordings.audio, clips, self.recordings.mel)
        if too_long := sum(line.frames > (config.batch_frames or np.inf) for line in self.train):
            log.warning("%d utterances exceed data.batch_frames; each is a batch alone.", too_long)

    def identity(self) -> dict[str, dict[str, int | str]]:
        return self.recordings.identity(lambda utterance: (utterance.text, utterance.speaker))

    def _reader(self, names: Sequence[str], earlier: TextReader | None) -> TextReader:
        spelling = self._texts.spelling
        spelled = [self._texts.spelled[name] for name in names]
        normalized = [self._texts.normalized[name] for name in names]
        scripts, longest = scripts_in(normalized), max(map(len, normalized))
        used = set[str]().union(*spelled)
        if not spelling.phonemes and (digits := sorted(filter(str.isdigit, used))):
            log.warning(
                "The transcripts hold digits (%s), which are hard to learn. Write numbers as "
                "words, or set data.text.phonemes=true.",
                " ".join(digits),
            )
        if earlier and earlier.spelling.phonemes == spelling.phonemes:
            # A short corpus may lack symbols that the model being fine-tuned can already say.
            used |= {symbol for symbol in earlier.table.symbols if len(symbol) == 1}
            scripts, longest = sorted({*scripts, *earlier.scripts}), max(longest, earlier.longest)
        return TextReader(spelling, SymbolTable.of(used), scripts, longest)

    def _lines(self, clips: Sequence[Clip], part: str) -> Packed[Line]:
        known = set(self.reader.table.symbols)
        speakers = {name: index for index, name in enumerate(self.speakers)}
        lines, strangers, unknown = [], [], set()
        for place, clip in enumerate(clips):
            name = clip.utterance.id
            spelled, durations = self._texts.spelled[name], self._texts.durations.get(name)
            if missing := set(spelled) - known:
                unknown |= missing
                spelled, durations = "".join(filter(known.__contains__, spelled)), None
            if speaker_of(clip) not in speakers or not any(map(is_sound, spelled)):
                strangers.append(name)
            elif durations is None and self._texts.durations:
                strangers.append(name)  # they were for the symbols that have gone
            else:
                frames = self.recordings.mel.frames_in(clip.length)
                given = None if durations is None else durations.astype(np.int32).tobytes()
                lines.append((place, spelled, speakers[speaker_of(clip)], frames, given))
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
    clips: Sequence[Clip], place: int, spelled: str, speaker: int, frames: int, given: bytes | None
) -> Line:
    durations = None if given is None else np.frombuffer(given, np.int32)
    return Line(clips[place], spelled, speaker, frames, durations)


def speaker_of(clip: Clip) -> str:
    return clip.utterance.speaker or UNNAMED_SPEAKER
