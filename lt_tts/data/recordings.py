"""A corpus made ready for training: read, checked, cached and split."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch

from lt_tts.audio.mel import MelStatistics, MelTransform, measure_statistics
from lt_tts.audio.mel_config import MelConfig
from lt_tts.data.cache import CachedAudio, Clip, cache_audio, fingerprint
from lt_tts.data.check import check_listing, list_problems, require_enough
from lt_tts.data.config import DataConfig
from lt_tts.data.readers import read_corpus
from lt_tts.data.split import Split, split_clips
from lt_tts.data.utterance import Corpus, Problem
from lt_tts.errors import construct

log = logging.getLogger(__name__)


class Screen(Protocol):
    """What a task asks of an utterance, beyond readable audio."""

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        """Called before any slow work, so that bad settings fail at once."""

    def faults(self, clips: Sequence[Clip], audio: CachedAudio) -> dict[Clip, str]: ...


@dataclass(frozen=True)
class Recordings:
    audio: CachedAudio
    split: Split
    mel: MelConfig

    @classmethod
    def prepare(
        cls,
        config: DataConfig,
        inherited_mel: MelConfig | None = None,
        screen: Screen | None = None,
    ) -> "Recordings":
        if config.path is None:
            log.info("No data.path was given, so this run uses the embedded demo corpus.")
        corpus = read_corpus(config.corpus_path)
        rates = check_listing(corpus)
        require_enough(corpus, config.max_left_out)
        mel = config.mel_config(rates, inherited_mel)
        construct("data.mel", MelTransform, {"config": mel})  # fails before the slow part
        if screen:
            screen.begin(corpus, mel)
        audio, clips = cache_audio(corpus, mel.sample_rate, config.cache_path)
        require_enough(corpus, config.max_left_out)
        assert audio is not None
        if screen:
            faults = screen.faults(clips, audio)
            corpus.problems += [Problem(c.utterance.where, fault) for c, fault in faults.items()]
            if faults:
                corpus.where_all_are_listed = ""
            clips = [clip for clip in clips if clip not in faults]
            corpus.utterances = [clip.utterance for clip in clips]
            require_enough(corpus, config.max_left_out)
        split = split_clips(clips, config.validation_size, config.test_ids_path)
        log.info(
            "Corpus: %s (%s), %.1f minutes at %d Hz: %d training, %d validation, %d test clips.",
            *(corpus.path, corpus.layout, sum(c.length for c in clips) / mel.sample_rate / 60),
            *(mel.sample_rate, len(split.train), len(split.validation), len(split.test)),
        )
        for rate, count in sorted(rates.items()):
            if rate != mel.sample_rate:
                log.info("%d of the files are resampled from %d Hz.", count, rate)
        if corpus.problems:
            log.warning(
                "Left out of the corpus:\n%s", list_problems(corpus, most=200 if screen else 10)
            )
        return cls(audio, split, mel)

    def identity(self) -> dict[str, dict[str, int | str]]:
        """Equal for the same recordings split the same way, wherever they are stored."""
        return {
            part: {"utterances": len(clips), "fingerprint": fingerprint(clips)}
            for part, clips in vars(self.split).items()
        }

    def mel_statistics(self) -> MelStatistics:
        minute = 60 * self.mel.sample_rate  # long files go in pieces, to bound the memory
        pieces = (
            torch.tensor(self.audio[clip][start : start + minute])
            for clip in self.split.train
            for start in range(0, clip.length, minute)
        )
        return measure_statistics(self.mel, pieces)
