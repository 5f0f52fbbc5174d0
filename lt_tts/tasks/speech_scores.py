"""Perceptual metrics for a voice: scores of its speech of held-out texts."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.text import word_error_rate

from lt_tts.artifacts.locale import voice_locale
from lt_tts.audio.files import Sound
from lt_tts.audio.levels import limit_peak
from lt_tts.data.clips import MAX_SHARDED_REFERENCES
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.engine.module import EngineModule
from lt_tts.errors import BadSampleError, UserError
from lt_tts.metrics import identity
from lt_tts.metrics.identity import IdentityScores, Reference, SpeakerProfile, sample_references
from lt_tts.metrics.voice_scores import (
    DELIVERY_METRICS,
    VOICE_METRICS,
    VoiceMetrics,
    load_metric_model,
)
from lt_tts.metrics.whisper import DEFAULT_MODEL, Whisper
from lt_tts.nn.frames import full_precision
from lt_tts.settings import ScoresConfig
from lt_tts.tasks.spec import TaskRequest
from lt_tts.text.frontend import Sentence
from lt_tts.text.locales import UNDETERMINED

log = logging.getLogger(__name__)

#: By metric name: a sum and the count to divide it by.
SumsAndCounts = dict[str, tuple[float, float]]


def _list_score_names() -> list[str]:
    names = []
    for name in VOICE_METRICS:
        names.append(name)
        if name not in DELIVERY_METRICS:
            names.append(f"recorded_{name}")
    return names


#: The metrics that `SpeechScores` logs.
SCORE_NAMES = _list_score_names()
#: Whether each of them is best at its "min" or its "max". `pace` has no entry: it is best at 1.
SCORE_MODES = {
    name: "min" if name.endswith("wer") else "max" for name in SCORE_NAMES if name != "pace"
}


class _IdentityPass:
    """The identity scores of one pass over a split, as sums and counts that add up over batches.

    Identity depends on all utterances together. Each new one therefore contributes the amount by
    which it changes the total so far. Under DDP, the result is the mean of each rank's estimate.

    Args:
        key: What tells this pass from others.
    """

    def __init__(self, key: object) -> None:
        self.key = key
        self.ids: set[str] = set()
        self._scores = {"identity": IdentityScores(), "recorded_identity": IdentityScores()}

    def add(
        self, line: Line, sound: Sound, target: Reference, profile: SpeakerProfile
    ) -> SumsAndCounts:
        """Add the voice's `sound` of `line` and its recording, and return their contributions."""
        utterance_id = line.clip.utterance.id
        self.ids.add(utterance_id)
        contributions = {}
        for name, audio in (("identity", sound), ("recorded_identity", target.sound)):
            comparison = profile.compare(audio, target.text)
            if comparison is None:
                continue
            before = self._scores[name].compute()
            self._scores[name].add(utterance_id, line.speaker, comparison)
            after = self._scores[name].compute()
            if len(after) > len(before):
                change = sum(after.values()) - sum(before.values())
                contributions[name] = (change, float(len(after) - len(before)))
        return contributions


class SpeechScores:
    """Scores a voice's speech during validation and testing.

    Each metric comes with `recorded_<name>`, the same metric on the corpus's own recordings.
    `intonation` and `pace` do not, because theirs is always 1.

    Args:
        config: Which metrics to compute, on how many utterances, and with which models.
        corpus: Provides the texts, their recordings, and other recordings of each speaker.
    """

    def __init__(self, config: ScoresConfig, corpus: VoiceCorpus) -> None:
        self._config = config
        self._corpus = corpus
        lines = [*corpus.validation[: config.count], *corpus.test[: config.count]]
        self._lines = {line.clip.utterance.id: line for line in lines}
        # A corpus that is evaluated on its own gets as many as it would if it were the only one.
        self._corpus_lines = {
            line.clip.utterance.id: line
            for split in (corpus.validation, corpus.test)
            for position in np.unique(split.corpora)
            for line in split.take(split.corpora == position)[: config.count]
        }
        self._sentences: dict[str, list[Sentence]] = {}
        self._identity_pass = _IdentityPass(None)
        self._recording_scores: dict[str, SumsAndCounts] = {}
        # The models are loaded when they are first needed, on that rank's own device.
        self._get_models = cache(self._load_models)
        self._get_profile = cache(self._build_profile)
        self._scores_identity = config.names is None or "identity" in config.names
        if self._scores_identity and corpus.validation and not self._can_validate_identity():
            log.warning("Validation will have no identity score. %s", identity.REQUIREMENTS)

    @classmethod
    def from_request(cls, request: TaskRequest, corpus: VoiceCorpus) -> "SpeechScores | None":
        """Build the scorer that the config asks for, or return None if it asks for no metric.

        The metric that ranks the checkpoints is always computed.
        """
        config = request.scores
        monitored = str(request.checkpoint.monitor).rpartition("/")[2]
        if monitored == "pace":
            raise UserError(
                "checkpoint.monitor cannot be val/pace, which is best at 1 and not at its highest "
                "or lowest. Choose another, such as val/identity."
            )
        if monitored in VOICE_METRICS:
            names = list(dict.fromkeys([*(config.names or ()), monitored]))
            config = config.model_copy(update={"names": names})
        if config.names == []:
            return None
        return cls(config, corpus)

    def __call__(
        self, module: EngineModule, batch: Mapping[str, Any], speak: Callable[[Any], Tensor]
    ) -> dict[str, tuple[Tensor, float]]:
        """Return each metric's sum and count over those utterances of `batch` that are scored.

        Args:
            module: The module that is being validated.
            batch: A batch with `id` and `symbols`.
            speak: Turns a batch of one utterance into audio, (samples,). It draws any noise from
                the global random generator.
        """
        lifecycle = getattr(module, "_lifecycle", None)
        is_corpus_pass = lifecycle and lifecycle.corpus_evaluation.current
        lines = self._corpus_lines if is_corpus_pass else self._lines
        rows = [row for row, name in enumerate(batch["id"]) if name in lines]
        totals: dict[str, np.ndarray] = {}
        if module._trainer and module._trainer.sanity_checking:
            rows = rows[:1]
            if self._scores_identity and self._can_validate_identity():
                # One utterance has no identity, but the check must see that it will be logged.
                totals["identity"] = np.array([np.nan, 1])

        for row in rows:
            line = lines[batch["id"][row]]
            sound = self._speak(line, module, speak)
            with full_precision(batch["symbols"]):
                scores = self._score(sound, line, module.device)
                scores |= self._score_recording(line, module.device)
                if self._scores_identity:
                    scores |= self._score_identity(sound, line, lifecycle and lifecycle.evaluation)
            for name, sum_and_count in scores.items():
                totals[name] = totals.get(name, 0) + np.array(sum_and_count, float)
        return {
            name: (torch.tensor(total), float(count)) for name, (total, count) in totals.items()
        }

    def _speak(self, line: Line, module: EngineModule, speak: Callable[[Any], Tensor]) -> Sound:
        """Speak a line's text as `Voice.speak` does, so that `lt-tts evaluate` hears the same."""
        utterance = line.clip.utterance
        if utterance.id not in self._sentences:
            locale = voice_locale(module.model_info) if module.model_info else None
            frontend = replace(self._corpus.frontend, locale=locale)
            if frontend.languages:
                frontend = frontend.in_language(str(self._corpus.languages[utterance]))
            try:
                sentences = list(frontend.read(str(utterance.text)))
            except UserError:
                # Training accepts some texts that speaking refuses, and a score must not end a run.
                sentences = [Sentence(line.tokens, frontend.table.encode(line.tokens), 0, 1)]
            self._sentences[utterance.id] = sentences

        rate = self._corpus.recordings.mel.sample_rate
        pieces = []
        for sentence in self._sentences[utterance.id]:
            example = sentence.batch(line.speaker)
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                audio = speak({name: value.to(module.device) for name, value in example.items()})
            samples = limit_peak(audio.float().cpu().numpy())
            pieces.append(np.pad(samples, (round(sentence.pause * rate), 0)))
        return Sound(np.concatenate(pieces), rate)

    def _load_models(self, device: torch.device) -> tuple[VoiceMetrics, Whisper | None]:
        config = self._config
        sound_scores = VoiceMetrics(
            config.names, device, config.quality_model, config.speaker_model
        )
        whisper = load_metric_model(
            "wer",
            config.names,
            config.whisper,
            lambda: Whisper(config.whisper or DEFAULT_MODEL, device),
        )
        return sound_scores, whisper

    def _build_profile(self, speaker: int) -> SpeakerProfile:
        lines = self._list_references(speaker)
        lines.sort(key=lambda line: line.clip.utterance.id)  # `evaluate` draws from this order too.
        return SpeakerProfile(sample_references(lines, self._read_usable_reference))

    def _list_references(self, speaker: int) -> list[Line]:
        """Return a speaker's training lines. Of shards, those with the lowest hashes are enough."""
        train = self._corpus.train
        limit = MAX_SHARDED_REFERENCES if train.clips.has_shards else None
        return train.take(train.speakers == speaker)[:limit]

    def _can_validate_identity(self) -> bool:
        """Return whether any speaker has enough texts, without reading any audio."""
        scored = _count_texts_by_speaker(self._corpus.validation[: self._config.count])
        return any(
            count >= identity.MIN_SCORED_TEXTS
            and len({line.tokens for line in self._list_references(speaker)})
            >= identity.MIN_REFERENCE_TEXTS
            for speaker, count in scored.items()
        )

    def _score_identity(self, sound: Sound, line: Line, key: object) -> SumsAndCounts:
        utterance_id = line.clip.utterance.id
        # Outside a Trainer, only a repeated utterance shows that another pass has begun.
        if key is not self._identity_pass.key or utterance_id in self._identity_pass.ids:
            self._identity_pass = _IdentityPass(key)
        profile = self._get_profile(line.speaker)
        return self._identity_pass.add(line, sound, self._read_reference(line), profile)

    def _score(self, sound: Sound, line: Line, device: torch.device) -> SumsAndCounts:
        sound_scores, whisper = self._get_models(device)
        target = self._read_reference(line)
        values = sound_scores(sound, target, partial(self._get_profile, line.speaker))
        scores: SumsAndCounts = {name: (value, 1) for name, value in values.items()}
        if whisper:
            text = target.text
            corpus = self._corpus
            language = corpus.languages[line.clip.utterance] or corpus.frontend.tokenizer.language
            if language and language != UNDETERMINED:
                code = whisper.get_language_code(language)
            else:
                code = whisper.detect_language(target.sound)
            expected = whisper.normalize(text, code)
            word_count = len(expected.split())
            if word_count:
                error_rate = float(
                    word_error_rate(whisper.transcribe_normalized(sound, code, text), expected)
                )
                scores["wer"] = (error_rate * word_count, word_count)
        return scores

    def _score_recording(self, line: Line, device: torch.device) -> SumsAndCounts:
        """Score the line's own recording. The result never changes, so it is computed once."""
        key = line.clip.utterance.id
        if key not in self._recording_scores:
            scores = self._score(self._read_reference(line).sound, line, device)
            self._recording_scores[key] = {
                f"recorded_{name}": sum_and_count
                for name, sum_and_count in scores.items()
                if name not in DELIVERY_METRICS
            }
        return self._recording_scores[key]

    def _read_usable_reference(self, line: Line) -> Reference | None:
        try:
            return self._read_reference(line)
        except BadSampleError:  # The training loader counts it, once it gets there.
            return None

    def _read_reference(self, line: Line) -> Reference:
        recordings = self._corpus.recordings
        sound = Sound(np.array(recordings.audio[line.clip]), recordings.mel.sample_rate)
        return Reference(str(line.clip.utterance.text), sound)


def _count_texts_by_speaker(lines: Sequence[Line]) -> Counter[int]:
    pairs = {(line.speaker, line.tokens) for line in lines}
    return Counter(speaker for speaker, _ in pairs)
