"""The scorer of voices, which compares them with their bases and with the recordings."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import torch

from lt_tts.audio.files import Sound, UnusableAudio
from lt_tts.data.shards import read_utterance
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, format_list
from lt_tts.evaluation.bases import Base
from lt_tts.evaluation.findings import VOICE_SCALES, compare_with_base
from lt_tts.evaluation.report import (
    RECORDINGS,
    ScoredUtterance,
    Scorer,
    UnscorableUtterance,
    UtteranceResult,
)
from lt_tts.evaluation.scorers import score_transcript
from lt_tts.inference import Voice
from lt_tts.metrics import identity
from lt_tts.metrics.identity import IdentityScores, Reference, SpeakerProfile, sample_references
from lt_tts.metrics.voice_scores import VoiceMetrics
from lt_tts.metrics.whisper import WINDOW_SECONDS, Whisper

# Each profile takes about 8 MB, and a corpus can have thousands of speakers.
_CACHED_PROFILES = 32

# Why an utterance can lack each metric.
_MISSING_REASONS = {
    "identity": identity.REQUIREMENTS,
    "intonation": "The pitch of their recordings is flat, or could not be tracked.",
    "likeness": "It needs a recording of the speaker with another text.",
}


class Listener:
    """Counts the words and characters that Whisper gets wrong.

    Args:
        name: The Hub id or the folder of the Whisper model.
        language: The language of the texts. If None, it is detected in each recording.
        device: The device on which the model runs.
    """

    def __init__(self, name: str, language: str | None, device: torch.device) -> None:
        self.name = name
        self._whisper = Whisper(name, device)
        self._language = self._whisper.get_language_code(language) if language else None
        self._language_counts: Counter[str] = Counter()
        self._num_truncated = 0

    def score(self, text: str, sounds: Mapping[str, Sound]) -> dict[str, UtteranceResult]:
        """Transcribe each reading of `text`. One of them is the recording, under `RECORDINGS`."""
        # The language is detected in the recording, as unintelligible output could pass for any.
        language = self._language or self._whisper.detect_language(sounds[RECORDINGS])
        expected = self._whisper.normalize(text, language)
        if not expected:
            raise UnscorableUtterance("has no words in its transcript")
        self._language_counts[language] += 1

        results = {}
        for name, sound in sounds.items():
            if sound.seconds > WINDOW_SECONDS:
                self._num_truncated += 1
            heard = self._whisper.transcribe_normalized(sound, language, text)
            results[name] = score_transcript(expected, heard)
        return results

    def get_warnings(self) -> list[str]:
        """Report the detected languages, and outputs that were too long for Whisper."""
        warnings = []
        if not self._language:
            counts = self._language_counts.most_common()
            languages = format_list(f"{code} ({count})" for code, count in counts)
            warnings.append(
                f"Whisper detected these languages: {languages}. Use --language to set one."
            )
        if self._num_truncated:
            warnings.append(
                f"{self._num_truncated} synthesized utterances were longer than Whisper's limit of "
                f"{WINDOW_SECONDS} seconds."
            )
        return warnings


class VoiceScorer(Scorer):
    """Scores voices, their bases and the recordings in the same way.

    Args:
        voices: The voices, by name.
        bases: The voices with which they are compared.
        references: The utterances that show what each speaker sounds like.
        metrics: The metrics of how an utterance sounds.
        listener: What computes the error rates, or None to leave them out.
        speaker: The speaker for all utterances. If None, each utterance's own speaker is used.
        seed: The seed for synthesis.
        notes: Warnings about what could not be loaded, for the report.
    """

    def __init__(
        self,
        voices: Mapping[str, Voice],
        *,
        bases: Sequence[Base],
        references: Sequence[Utterance],
        metrics: VoiceMetrics,
        listener: Listener | None,
        speaker: str | None,
        seed: int,
        notes: Sequence[str],
    ) -> None:
        self._voices = voices
        self._bases = bases
        self._base_voices = {base.column: base.voice for base in bases if base.voice}
        self._metrics = metrics
        self._listener = listener
        self._speaker = speaker
        self._seed = seed
        self._notes = notes

        self._references: dict[str | None, list[Utterance]] = defaultdict(list)
        for utterance in sorted(references, key=lambda item: item.id):  # Validation does so too.
            self._references[utterance.speaker].append(utterance)
        self._get_profile = lru_cache(_CACHED_PROFILES)(self._build_profile)

        self._identity_scores: dict[str, IdentityScores] = defaultdict(IdentityScores)
        self._missing_counts: Counter[str] = Counter()
        self._failures: dict[str, list[str]] = defaultdict(list)
        self._substitute_speakers: dict[str, str] = {}

        self._sort_metric = "wer" if listener else metrics.names[0]
        self.description = "Each voice speaks each transcript"
        if listener:
            self.description += f", and {listener.name} transcribes the result"
        self.description += f". Utterances are sorted by {self._sort_metric}, worst first."

    def score(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        """Synthesize the transcript with each voice, and score the outputs and the recording."""
        text = utterance.text
        if not text:
            raise UnscorableUtterance("has no transcript")
        # The limit is Whisper's. It always applies, so that all metrics use the same utterances.
        if recording.seconds > WINDOW_SECONDS:
            raise UnscorableUtterance(f"is longer than the limit of {WINDOW_SECONDS} seconds")
        speakers = {name: self._choose_speaker(utterance, name) for name in self._voices}

        sounds = {}
        for name, voice in self._voices.items():
            sounds[name] = self._synthesize(name, voice, utterance, speakers[name])
        for name, voice in self._base_voices.items():
            speaker = self._choose_base_speaker(utterance, name)
            sounds[name] = self._synthesize(name, voice, utterance, speaker)
        sounds[RECORDINGS] = recording

        transcripts = self._listener.score(text, sounds) if self._listener else {}
        target = Reference(text, recording)
        get_profile = partial(self._get_profile, utterance.speaker)
        results = {}
        for name, sound in sounds.items():
            values = self._metrics(sound, target, get_profile)
            transcript = transcripts.get(name, UtteranceResult())
            sums_and_counts = {metric: (value, 1.0) for metric, value in values.items()}
            if "identity" in self._metrics.names:
                comparison = get_profile().compare(sound, text)
                if comparison:
                    self._identity_scores[name].add(utterance.id, utterance.speaker, comparison)
                    values["identity"] = comparison.match  # This is enough to sort by.
            results[name] = replace(
                transcript,
                sums_and_counts=sums_and_counts | transcript.sums_and_counts,
                error=self._compute_error(name, values, transcript),
                sound=sound,
            )
        return results

    def complete(self, scored: list[ScoredUtterance]) -> None:
        """Add `identity` as the first metric, and count the utterances that lack a metric."""
        for name, identity_scores in self._identity_scores.items():
            values = identity_scores.compute()
            for item in scored:
                if item.utterance.id in values:
                    result = item.results[name]
                    first = {"identity": (values[item.utterance.id], 1.0)}
                    item.results[name] = replace(
                        result, sums_and_counts=first | result.sums_and_counts
                    )
        for item in scored:
            present = item.results[RECORDINGS].metrics
            self._missing_counts.update(name for name in self._metrics.names if name not in present)

    def get_scales(self) -> dict[str, str]:
        """Return what each metric means, in plain words."""
        return VOICE_SCALES

    def summarize(self, scored: list[ScoredUtterance]) -> list[str]:
        """Say how each voice differs from its base."""
        findings = []
        for base in self._bases:
            for name in base.base_of:
                finding = compare_with_base(scored, name, base.column)
                if finding:
                    findings.append(finding)
        return findings

    def get_warnings(self) -> list[str]:
        """Report missing scores, texts that a voice could not speak, and Whisper's warnings."""
        warnings = list(self._notes)
        if self._listener:
            warnings += self._listener.get_warnings()
        for metric, count in sorted(self._missing_counts.items()):
            warnings.append(f"{count} utterances have no {metric}. {_MISSING_REASONS[metric]}")
        for name, errors in self._failures.items():
            warnings.append(
                f"{name} could not speak {len(errors)} utterances, which are scored as silence. "
                f"{errors[0]}"
            )
        for name, speaker in self._substitute_speakers.items():
            warnings.append(f"Where {name} lacks the speaker, it speaks as {speaker}.")
        return warnings

    def _compute_error(
        self, name: str, values: Mapping[str, float], transcript: UtteranceResult
    ) -> float:
        """Return the value by which utterances are sorted. A base's mistakes do not count."""
        if name in self._base_voices:
            return -math.inf
        if self._listener:
            return transcript.error
        if self._sort_metric not in values:
            return -math.inf
        value = values[self._sort_metric]
        return abs(math.log(value)) if self._sort_metric == "pace" else -value

    def _build_profile(self, speaker: str | None) -> SpeakerProfile:
        return SpeakerProfile(sample_references(self._references[speaker], _read_reference))

    def _choose_speaker(self, utterance: Utterance, voice_name: str) -> str | None:
        speakers = self._voices[voice_name].speakers
        if self._speaker is not None or len(speakers) == 1:
            return self._speaker
        if utterance.speaker not in speakers:
            raise UnscorableUtterance(
                f"has a speaker that {voice_name} lacks; --speaker chooses one for all"
            )
        return utterance.speaker

    def _choose_base_speaker(self, utterance: Utterance, base_name: str) -> str:
        """Return the wanted speaker if the base has it, and otherwise its first."""
        speakers = self._base_voices[base_name].speakers
        wanted = self._speaker or utterance.speaker
        if wanted is not None and wanted in speakers:
            return wanted
        if len(speakers) > 1:
            self._substitute_speakers[base_name] = speakers[0]
        return speakers[0]

    def _synthesize(
        self, name: str, voice: Voice, utterance: Utterance, speaker: str | None
    ) -> Sound:
        text = str(utterance.text)
        language = utterance.language if len(voice.languages) > 1 else None
        try:
            samples = voice.speak(text, speaker=speaker, language=language, seed=self._seed)
        except UserError as error:
            # The voice may know none of the symbols. Silence makes that count against it.
            self._failures[name].append(str(error))
            samples = np.zeros(voice.sample_rate // 10, np.float32)
        return Sound(samples, voice.sample_rate)


def _read_reference(utterance: Utterance) -> Reference | None:
    try:
        sound = read_utterance(utterance)
    except UnusableAudio:
        return None
    # A recording with no transcript is taken to say something of its own.
    return Reference(utterance.text or utterance.id, sound)
