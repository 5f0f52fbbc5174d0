"""A corpus made ready for training: read, checked, cached and split."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, takewhile
from typing import Any, Protocol

import numpy as np
import torch

from lt_tts.audio.mel import MelStatistics, MelTransform, measure_statistics
from lt_tts.audio.mel_config import MelConfig, for_synthesis
from lt_tts.data.cache.audio import (
    AudioPreprocessing,
    CachedAudio,
    Clip,
    cache_audio,
    fingerprint,
    folder_for,
)
from lt_tts.data.cache.file_index import index_files
from lt_tts.data.cache.packed import Packed
from lt_tts.data.cache.store import digest_of_each
from lt_tts.data.checks import (
    drop_repeated_ids,
    in_order,
    judge,
    list_problems,
    require_enough,
)
from lt_tts.data.config import DataConfig
from lt_tts.data.readers import read_corpus
from lt_tts.data.split import (
    Split,
    own_test_ids,
    read_test_ids,
    split_clips,
    warn_of_copies,
    without_copies,
)
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import construct

_PROBLEMS_SHOWN = 20
_SECONDS_FOR_STATISTICS = 900

log = logging.getLogger(__name__)


class UtteranceFilter(Protocol):
    """What a model asks of an utterance, beyond the check that all get."""

    #: If not, text is of no account, and long recordings are cut into pieces.
    needs_text: bool

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        """Called before any slow work, so that bad settings fail at once."""

    def faults(self, corpus: Corpus, clips: Sequence[Clip], audio: CachedAudio) -> dict[Clip, str]:
        """`clips` are those of the corpus's utterances."""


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
        utterance_filter: UtteranceFilter | None = None,
        usual_mel: Callable[[int], MelConfig] = for_synthesis,
    ) -> "Recordings":
        needs_text = utterance_filter is not None and utterance_filter.needs_text
        if config.path is None:
            log.info("No data.path was given, so this run uses the embedded demo corpus.")
        paths = config.corpus_paths
        corpus = read_corpus(*paths, columns=config.columns, speaker_folders=config.speaker_folders)
        drop_repeated_ids(corpus)
        require_enough(corpus, config.max_left_out)
        test, validation = (read_test_ids(p, corpus.utterances) for p in config.held_out_lists)
        folder = folder_for(paths, config.cache_path)
        files = index_files(corpus, folder)
        require_enough(corpus, config.max_left_out)
        mel = config.mel_config(files.rates, inherited_mel, usual_mel)
        construct("data.mel", MelTransform, {"config": mel})  # fails before the slow part
        if utterance_filter:
            utterance_filter.begin(corpus, mel)
        rate = mel.sample_rate
        settings = AudioPreprocessing(rate, config.trim_db, config.loudness)
        audio, clips, scans = cache_audio(corpus, files.checksums, settings, folder)
        max_seconds = config.max_seconds if needs_text else None
        kept = judge(corpus, scans, rate, max_seconds, any_band=False)
        clips = clips.take(np.array(kept, bool))
        require_enough(corpus, config.max_left_out)
        if utterance_filter and (faults := utterance_filter.faults(corpus, clips, audio)):
            corpus.problems += [Problem(c.utterance.where, fault) for c, fault in faults.items()]
            kept = [clip not in faults for clip in clips]
            clips, corpus.utterances = clips.take(kept), list(compress(corpus.utterances, kept))
            require_enough(corpus, config.max_left_out)
        split = _split(config, corpus, clips, test, validation, None if needs_text else rate)
        warn_of_copies(split)
        log.info(
            "Corpus: %s (%s), %.1f minutes at %d Hz: %d training, %d validation, %d test clips.",
            *(corpus.name, corpus.layout, sum(clip.length for clip in clips) / rate / 60),
            *(rate, len(split.train), len(split.validation), len(split.test)),
        )
        for other, count in sorted(files.rates.items()):
            if other != rate:
                log.info("%d of the files are resampled from %d Hz.", count, other)
        _report(corpus.problems)
        return cls(audio, split, mel)

    def identity(
        self, label: Callable[[Utterance], object] | None = None
    ) -> dict[str, dict[str, int | str]]:
        """Equal for the same recordings split and labelled the same way, wherever they are."""
        identity: dict[str, dict[str, int | str]] = {}
        for part, clips in vars(self.split).items():
            identity[part] = {"utterances": len(clips), "fingerprint": fingerprint(clips)}
            if label:
                identity[part]["transcripts"] = digest_of_each(label(c.utterance) for c in clips)
        return identity

    def checksums(self) -> dict[str, torch.Tensor]:
        """Of each part's audio, so that an evaluation can tell what a model has heard."""
        return {
            part: torch.from_numpy(
                np.unique(np.fromiter((clip.checksum for clip in clips), np.uint64)).view(np.int64)
            )
            for part, clips in vars(self.split).items()
        }

    def mel_statistics(self) -> MelStatistics:
        """The split is in the order of the ids' hashes, so its beginning is a fair sample."""
        starts = accumulate((clip.length for clip in self.split.train), initial=0)
        enough = _SECONDS_FOR_STATISTICS * self.mel.sample_rate
        sample = takewhile(
            lambda pair: pair[0] < enough, zip(starts, self.split.train, strict=False)
        )
        return measure_statistics(self.mel, (torch.tensor(self.audio[clip]) for _, clip in sample))


def _split(
    config: DataConfig,
    corpus: Corpus,
    clips: Packed[Clip],
    test_ids: set[str],
    validation_ids: set[str],
    cut_at_rate: int | None,
) -> Split:
    if config._resumed_split:
        # A run that began with test recordings or copies in its training split keeps that split.
        split = split_clips(clips, config.validation_size, test_ids, cut_at_rate, validation_ids)
        if _is_same(split, config._resumed_split):
            return split
    if not test_ids:
        test_ids = own_test_ids(config.corpus_paths, corpus.utterances) - validation_ids
        if test_ids:
            log.info(
                "The test split is the corpus's own: %d utterances, such as %s. data.test_ids "
                "chooses others.",
                len(test_ids),
                next(each.where for each in corpus.utterances if each.id in test_ids),
            )
    split = split_clips(clips, config.validation_size, test_ids, cut_at_rate, validation_ids)
    return without_copies(split, is_validation_named=bool(validation_ids))


def _is_same(split: Split, identity: Mapping[str, Any]) -> bool:
    return all(
        identity.get(part, {}).get("fingerprint") == fingerprint(clips)
        for part, clips in vars(split).items()
    )


def _report(problems: Sequence[Problem]) -> None:
    for left_out, heading in ((True, "Left out of the corpus"), (False, "Used, despite problems")):
        if chosen := in_order(problem for problem in problems if problem.left_out == left_out):
            shown = list_problems(chosen, "train.log", _PROBLEMS_SHOWN)
            log.warning("%s (%d):\n%s", heading, len(chosen), shown)
            if rest := chosen[_PROBLEMS_SHOWN:]:
                log.info(
                    "%s", "\n  ".join(["The rest:", *map(str, rest)]), extra={"file_only": True}
                )
