"""Preparing a corpus for training: reading, checking, caching and splitting it."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from typing import Any, Protocol

import numpy as np
import torch

from lt_tts.audio.mel import MelTransform, measure_statistics
from lt_tts.audio.mel_config import MelConfig, MelStatistics, synthesis_mel_config
from lt_tts.data.cache.audio import AudioPreprocessing, Clip, corpus_cache_folder
from lt_tts.data.cache.store import digest_arrays, digest_iterable
from lt_tts.data.checks import (
    check_utterances,
    format_problems,
    require_enough_utterances,
    sort_problems,
)
from lt_tts.data.clips import Clips, CorpusAudio
from lt_tts.data.config import DataConfig
from lt_tts.data.leaving_out import LEFT_OUT_KEY, choose_clips_to_leave_out
from lt_tts.data.parts.base import Part
from lt_tts.data.parts.corpus import SHARDED_KEY, LazyCorpus, open_corpus
from lt_tts.data.parts.files import FilePart
from lt_tts.data.parts.shards import ShardPart
from lt_tts.data.split import Split, read_test_ids, warn_about_leaked_copies
from lt_tts.data.split_choice import HeldOut, choose_split
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import BadSampleError, construct

_MAX_PROBLEMS_SHOWN = 20
_STATISTICS_SECONDS = 900
# This many training clips of shards are decoded in advance, since calibration and samples use them.
# Those that are unusable leave the split, so the number cannot change.
_VERIFIED_CLIPS = 512

log = logging.getLogger(__name__)


class UtteranceFilter(Protocol):
    """A model's own requirements for utterances, in addition to the checks that all models get."""

    #: Whether the model uses transcripts. If not, they are ignored and long recordings are cut up.
    needs_text: bool

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        """Validate the settings. This is called before any slow work, so that errors come early.

        Of shards, `corpus` has only a sample of the utterances, which includes every language.
        """

    def find_errors(self, corpus: Corpus, clips: Clips, audio: CorpusAudio) -> dict[Clip, str]:
        """Return a message for each unusable clip. `clips` has one for each of the utterances."""


@dataclass(frozen=True)
class Recordings:
    """A corpus that is ready for training. Create one with `Recordings.prepare`.

    Args:
        audio: The samples of every clip, from the cache or from its shard.
        split: The training, validation and test clips.
        mel: The mel settings, whose sample rate is that of `audio`.
        left_out: The checksum of each clip that `data.leave_out_faults` excluded, by its id.
    """

    audio: CorpusAudio
    split: Split
    mel: MelConfig
    left_out: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def prepare(
        cls,
        config: DataConfig,
        inherited_mel: MelConfig | None = None,
        utterance_filter: UtteranceFilter | None = None,
        default_mel: Callable[[int], MelConfig] = synthesis_mel_config,
    ) -> "Recordings":
        """Read, check, cache and split a corpus, and log what was left out.

        Args:
            config: The `data` section of the config.
            inherited_mel: The mel settings of the model that is being fine-tuned, if any.
            utterance_filter: The model's own requirements for utterances.
            default_mel: Returns the default mel settings for a sample rate.
        """
        needs_text = utterance_filter is not None and utterance_filter.needs_text
        if config.path is None:
            log.info("No data.path was given, so this run uses the embedded demo corpus.")

        # Each step can drop utterances. Checking after each lets a bad corpus fail early.
        corpus = open_corpus(config.source)
        require_enough_utterances(corpus, config.max_left_out)
        test_list, validation_list = config.held_out_lists
        test_ids = read_test_ids(test_list, corpus.utterances)
        validation_ids = read_test_ids(validation_list, corpus.utterances)

        corpus.drop_unusable_audio(lambda part, rows: part.identify_audio(rows))
        require_enough_utterances(corpus, config.max_left_out)

        rates = _count_rates(corpus)
        mel = config.mel_config(rates, inherited_mel, default_mel)
        # Building the transform reports invalid mel settings before any audio is decoded.
        construct("data.mel", MelTransform, {"config": mel})
        if utterance_filter:
            utterance_filter.begin(corpus.sample(), mel)

        rate = mel.sample_rate
        preprocessing = AudioPreprocessing(rate, config.trim_db, config.loudness)
        corpus.drop_unusable_audio(lambda part, rows: part.load_audio(rows, preprocessing))
        folder = corpus_cache_folder(config.corpus_paths, config.cache_path)
        audio = CorpusAudio(corpus.utterances.parts, preprocessing, folder)
        _check_utterances(corpus, rate, config.max_seconds if needs_text else None)
        require_enough_utterances(corpus, config.max_left_out)

        if utterance_filter:
            clips = Clips.from_utterances(corpus.utterances, rate)
            errors = utterance_filter.find_errors(corpus, clips, audio)
            corpus.problems += [Problem(clip.utterance.where, errors[clip]) for clip in errors]
            corpus.keep(~corpus.utterances.has_value("id", [clip.utterance.id for clip in errors]))
            require_enough_utterances(corpus, config.max_left_out)

        if config._is_clone:  # A clone reads all of its clips before it trains.
            corpus.drop_unusable_audio(partial(_find_bad_samples, "all"))
            require_enough_utterances(corpus, config.max_left_out)
        own_test_ids = set() if test_ids else corpus.find_own_test_ids(config.corpus_paths)
        own_test_ids -= validation_ids
        held_out = HeldOut(test_ids, validation_ids, own_test_ids, corpus.find_own_validation_ids())
        left_out = _leave_out_faults(config, corpus, rate, test_ids | validation_ids | own_test_ids)

        split = _choose_verified_split(config, corpus, held_out, rate, cut=not needs_text)
        warn_about_leaked_copies(split)
        if own_test_ids and len(split.test):
            log.info(
                "The test split is the corpus's own: %d utterances, such as %s. Set data.test_ids "
                "to choose others.",
                len(own_test_ids),
                split.test[0].utterance.where,
            )
        log.info(
            "Corpus: %s (%s), %.1f minutes at %d Hz: %d training, %d validation, %d test clips.",
            corpus.name,
            corpus.layout,
            corpus.utterances.gather(lambda part: part.lengths).sum() / rate / 60,
            rate,
            len(split.train),
            len(split.validation),
            len(split.test),
        )
        for file_rate, file_count in sorted(rates.items()):
            if file_rate != rate:
                log.info("%d of the files are resampled from %d Hz.", file_count, file_rate)
        _log_problems(corpus.problems)
        return cls(audio, split, mel, left_out)

    @property
    def clips(self) -> Clips:
        """The clips of all three splits."""
        return self.split.train.join(self.split.validation).join(self.split.test)

    def identity(
        self, label: Callable[[Utterance], object] | None = None
    ) -> dict[str, dict[str, Any]]:
        """Return the size and fingerprints of each split, which a checkpoint stores.

        The result depends on the recordings and their ids, but not on where the files are.

        Args:
            label: Returns the labels of an utterance, which then get a fingerprint too. With
                shards, that fingerprint covers the text, the speaker and the language.
        """
        identity: dict[str, dict[str, Any]] = {}
        for name, clips in vars(self.split).items():
            identity[name] = {"utterances": len(clips), "fingerprint": clips.fingerprint()}
            if label and clips.has_shards:
                hashes = map(clips.utterances.hashes, ("text", "speaker", "language"))
                identity[name]["transcripts"] = digest_iterable(map(digest_arrays, hashes))
            elif label:
                labels = (label(clip.utterance) for clip in clips)
                identity[name]["transcripts"] = digest_iterable(labels)
        if self.split.train.has_shards:
            identity["train"][SHARDED_KEY] = True
        if self.left_out:
            identity["train"][LEFT_OUT_KEY] = dict(self.left_out)
        return identity

    def checksums(self) -> dict[str, torch.Tensor]:
        """Return the audio checksums of each split, so that an evaluation can detect seen data."""
        checksums = {}
        for name, clips in vars(self.split).items():
            checksums[name] = torch.from_numpy(np.unique(clips.checksums).view(np.int64))
        if self.left_out:
            distinct = np.unique(np.fromiter(self.left_out.values(), np.uint64))
            checksums[LEFT_OUT_KEY] = torch.from_numpy(distinct.view(np.int64))
        return checksums

    def mel_statistics(self) -> MelStatistics:
        """Measure the mel statistics on a sample of the training audio."""
        return measure_statistics(self.mel, self._sample_training_audio())

    def _sample_training_audio(self) -> Iterator[torch.Tensor]:
        # The split is ordered by the hashes of the ids, so its first clips are a random sample.
        remaining = _STATISTICS_SECONDS * self.mel.sample_rate
        for clip in self.split.train:
            if remaining <= 0:
                return
            with suppress(BadSampleError):  # The loader counts it, once it gets there.
                yield torch.tensor(self.audio[clip])
                remaining -= clip.length


def _count_rates(corpus: LazyCorpus) -> Counter[int]:
    """Return the number of utterances at each sample rate, in the order of their first use."""
    all_rates = corpus.utterances.gather(lambda part: part.rates)
    rates, first_uses, counts = np.unique(all_rates, return_index=True, return_counts=True)
    return Counter({int(rates[i]): int(counts[i]) for i in np.argsort(first_uses)})


def _check_utterances(corpus: LazyCorpus, rate: int, max_seconds: float | None) -> None:
    """Drop the utterances that a model cannot learn from, and add warnings about the others."""
    is_kept = np.ones(len(corpus.utterances), bool)
    file_indices = []
    scans = []
    for part, indices, rows in corpus.utterances.by_part():
        if isinstance(part, FilePart):
            file_indices += indices.tolist()
            scans.append(part.scans(rows))
        elif isinstance(part, ShardPart):
            corpus.problems += part.check_rates()
            if max_seconds is not None:
                is_kept[indices], problems = part.check_texts(rows, max_seconds)
                corpus.problems += problems

    # The files are checked together, since their speakers and speaking rates are compared.
    files = Corpus("", "", list(corpus.utterances.take(file_indices)), corpus.problems)
    is_kept[file_indices] = check_utterances(
        files, chain(*scans), rate, max_seconds, report_all_upsampling=False
    )
    corpus.keep(is_kept)


def _leave_out_faults(
    config: DataConfig, corpus: LazyCorpus, rate: int, held_out_ids: set[str]
) -> dict[str, int]:
    """Drop the clips that `data.leave_out_faults` excludes, and return their checksums by id."""
    clips = Clips.from_utterances(corpus.utterances, rate)
    left_out = choose_clips_to_leave_out(config, corpus, clips, held_out_ids)
    is_left_out = corpus.utterances.has_value("id", left_out)
    for index in np.flatnonzero(is_left_out):
        is_left_out[index] = left_out[clips[index].utterance.id] == clips[index].checksum
    corpus.keep(~is_left_out)
    return left_out


def _find_bad_samples(name: str, part: Part, rows: np.ndarray) -> dict[int, Problem]:
    """Decode these rows of shards. The unusable files of other parts have been dropped already."""
    return part.find_bad_samples(rows, f"decoded-{name}") if isinstance(part, ShardPart) else {}


def _choose_verified_split(
    config: DataConfig, corpus: LazyCorpus, held_out: HeldOut, rate: int, cut: bool
) -> Split:
    """Split the corpus so that only the training loader can meet a bad sample, which it skips."""
    is_verified = np.zeros(sum(map(len, corpus.utterances.parts)), bool)
    for attempt in count():
        clips = Clips.from_utterances(corpus.utterances, rate)
        split = choose_split(config, clips.cut_long() if cut else clips, held_out)
        if not clips.has_shards or config._is_clone:
            break
        used = split.train.take(slice(_VERIFIED_CLIPS)).join(split.validation).join(split.test)
        numbers = used.utterances.numbers
        is_new = np.isin(corpus.utterances.numbers, numbers[~is_verified[numbers]])
        is_verified[numbers] = True
        size = len(corpus.utterances)
        corpus.drop_unusable_audio(partial(_find_bad_samples, str(attempt)), is_new)
        if len(corpus.utterances) == size:
            break
        require_enough_utterances(corpus, config.max_left_out)
    return split


def _log_problems(problems: Sequence[Problem]) -> None:
    """Show the first problems in the terminal, and write the others only to the log file."""
    for left_out, heading in ((True, "Left out of the corpus"), (False, "Used, despite problems")):
        group = sort_problems(problem for problem in problems if problem.left_out == left_out)
        if not group:
            continue
        details = format_problems(group, "train.log", _MAX_PROBLEMS_SHOWN)
        log.warning("%s (%d):\n%s", heading, len(group), details)
        if len(group) > _MAX_PROBLEMS_SHOWN:
            others = "\n  ".join(map(str, group[_MAX_PROBLEMS_SHOWN:]))
            log.info("The rest:\n  %s", others, extra={"file_only": True})
