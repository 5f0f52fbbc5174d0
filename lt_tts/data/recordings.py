"""Preparing a corpus for training: reading, checking, caching and splitting it."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Protocol

import numpy as np
import torch

from lt_tts.audio.mel import MelTransform, measure_statistics
from lt_tts.audio.mel_config import MelConfig, MelStatistics, synthesis_mel_config
from lt_tts.data.cache.audio import (
    AudioPreprocessing,
    CachedAudio,
    Clip,
    cache_audio,
    corpus_cache_folder,
    fingerprint,
)
from lt_tts.data.cache.file_index import index_files
from lt_tts.data.cache.packed import Packed
from lt_tts.data.cache.store import digest_iterable
from lt_tts.data.checks import (
    check_utterances,
    drop_repeated_ids,
    format_problems,
    require_enough_utterances,
    sort_problems,
)
from lt_tts.data.config import DataConfig
from lt_tts.data.leaving_out import LEFT_OUT_KEY, choose_clips_to_leave_out
from lt_tts.data.readers import read_corpus
from lt_tts.data.repeated_texts import separate_takes
from lt_tts.data.split import (
    Split,
    detect_test_ids,
    read_test_ids,
    remove_leaked_copies,
    split_clips,
    warn_about_leaked_copies,
)
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import construct

#: `lt-tts evaluate` needs this many utterances to say how a clone differs from its base.
MIN_CLONE_VALIDATION_SIZE = 5

_MAX_PROBLEMS_SHOWN = 20
_STATISTICS_SECONDS = 900

log = logging.getLogger(__name__)


class UtteranceFilter(Protocol):
    """A model's own requirements for utterances, in addition to the checks that all models get."""

    #: Whether the model uses transcripts. If not, they are ignored and long recordings are cut up.
    needs_text: bool

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        """Validate the settings. This is called before any slow work, so that errors come early."""

    def find_errors(
        self, corpus: Corpus, clips: Sequence[Clip], audio: CachedAudio
    ) -> dict[Clip, str]:
        """Return a message for each unusable clip. `clips` has one for each of the utterances."""


@dataclass(frozen=True)
class Recordings:
    """A corpus that is ready for training. Create one with `Recordings.prepare`.

    Args:
        audio: The cached samples of every clip.
        split: The training, validation and test clips.
        mel: The mel settings, whose sample rate is that of `audio`.
        left_out: The checksum of each clip that `data.leave_out_faults` excluded, by its id.
    """

    audio: CachedAudio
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
        paths = config.corpus_paths
        corpus = read_corpus(*paths, columns=config.columns, speaker_folders=config.speaker_folders)
        drop_repeated_ids(corpus)
        require_enough_utterances(corpus, config.max_left_out)
        test_list, validation_list = config.held_out_lists
        test_ids = read_test_ids(test_list, corpus.utterances)
        validation_ids = read_test_ids(validation_list, corpus.utterances)

        folder = corpus_cache_folder(paths, config.cache_path)
        files = index_files(corpus, folder)
        require_enough_utterances(corpus, config.max_left_out)

        mel = config.mel_config(files.rates, inherited_mel, default_mel)
        # Building the transform reports invalid mel settings before any audio is decoded.
        construct("data.mel", MelTransform, {"config": mel})
        if utterance_filter:
            utterance_filter.begin(corpus, mel)

        rate = mel.sample_rate
        preprocessing = AudioPreprocessing(rate, config.trim_db, config.loudness)
        audio, clips, scans = cache_audio(corpus, files.checksums, preprocessing, folder)
        max_seconds = config.max_seconds if needs_text else None
        keep = check_utterances(corpus, scans, rate, max_seconds, report_all_upsampling=False)
        clips = clips.take(np.array(keep, bool))
        require_enough_utterances(corpus, config.max_left_out)

        if utterance_filter:
            clips = _drop_clips(corpus, clips, utterance_filter.find_errors(corpus, clips, audio))
            require_enough_utterances(corpus, config.max_left_out)

        left_out = choose_clips_to_leave_out(config, corpus, clips, test_ids, validation_ids)
        if left_out:
            keep = [left_out.get(clip.utterance.id) != clip.checksum for clip in clips]
            corpus.utterances = list(compress(corpus.utterances, keep))
            clips = clips.take(keep)

        cut_at_rate = None if needs_text else rate
        split = _choose_split(config, corpus, clips, test_ids, validation_ids, cut_at_rate)
        warn_about_leaked_copies(split)
        log.info(
            "Corpus: %s (%s), %.1f minutes at %d Hz: %d training, %d validation, %d test clips.",
            corpus.name,
            corpus.layout,
            sum(clip.length for clip in clips) / rate / 60,
            rate,
            len(split.train),
            len(split.validation),
            len(split.test),
        )
        for file_rate, count in sorted(files.rates.items()):
            if file_rate != rate:
                log.info("%d of the files are resampled from %d Hz.", count, file_rate)
        _log_problems(corpus.problems)
        return cls(audio, split, mel, left_out)

    def identity(
        self, label: Callable[[Utterance], object] | None = None
    ) -> dict[str, dict[str, Any]]:
        """Return the size and fingerprints of each split, which a checkpoint stores.

        The result depends on the recordings and their ids, but not on where the files are.

        Args:
            label: Returns the labels of an utterance, which then get a fingerprint too.
        """
        identity: dict[str, dict[str, Any]] = {}
        for name, clips in vars(self.split).items():
            identity[name] = {"utterances": len(clips), "fingerprint": fingerprint(clips)}
            if label:
                labels = (label(clip.utterance) for clip in clips)
                identity[name]["transcripts"] = digest_iterable(labels)
        if self.left_out:
            identity["train"][LEFT_OUT_KEY] = dict(self.left_out)
        return identity

    def checksums(self) -> dict[str, torch.Tensor]:
        """Return the audio checksums of each split, so that an evaluation can detect seen data."""
        checksums = {}
        for name, clips in vars(self.split).items():
            distinct = np.unique(np.fromiter((clip.checksum for clip in clips), np.uint64))
            checksums[name] = torch.from_numpy(distinct.view(np.int64))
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
            yield torch.tensor(self.audio[clip])
            remaining -= clip.length


def _drop_clips(corpus: Corpus, clips: Packed[Clip], errors: Mapping[Clip, str]) -> Packed[Clip]:
    """Replace the utterances that have errors with problems, and return the remaining clips."""
    if not errors:
        return clips
    corpus.problems += [Problem(clip.utterance.where, error) for clip, error in errors.items()]
    keep = [clip not in errors for clip in clips]
    corpus.utterances = list(compress(corpus.utterances, keep))
    return clips.take(keep)


def _choose_split(
    config: DataConfig,
    corpus: Corpus,
    clips: Packed[Clip],
    test_ids: set[str],
    validation_ids: set[str],
    cut_at_rate: int | None,
) -> Split:
    if config._resumed_split:
        # A run that started with test recordings or copies in its training split keeps that split.
        split = split_clips(clips, config.validation_size, test_ids, cut_at_rate, validation_ids)
        if _matches_identity(split, config._resumed_split):
            return split
    if not test_ids:
        test_ids = detect_test_ids(config.corpus_paths, corpus.utterances) - validation_ids
        if test_ids:
            example = next(utterance for utterance in corpus.utterances if utterance.id in test_ids)
            log.info(
                "The test split is the corpus's own: %d utterances, such as %s. Set data.test_ids "
                "to choose others.",
                len(test_ids),
                example.where,
            )
    # A resumed clone may have started with the split that other tasks get.
    splits = []
    for is_clone in dict.fromkeys([config._is_clone, False]):
        minimum = MIN_CLONE_VALIDATION_SIZE if is_clone else 1
        split = split_clips(
            clips, config.validation_size, test_ids, cut_at_rate, validation_ids, minimum
        )
        if is_clone and not validation_ids:
            split = separate_takes(split)
        split = remove_leaked_copies(split, has_explicit_validation=bool(validation_ids))
        if not config._resumed_split or _matches_identity(split, config._resumed_split):
            return split
        splits.append(split)
    return splits[0]


def _matches_identity(split: Split, identity: Mapping[str, Any]) -> bool:
    return all(
        identity.get(name, {}).get("fingerprint") == fingerprint(clips)
        for name, clips in vars(split).items()
    )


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
