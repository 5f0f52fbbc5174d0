"""Preparing a corpus for training a voice: its symbol table, speakers, tokens and features."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import median_low
from typing import Any

import numpy as np

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import find_network_class
from lt_tts.audio.scanning import scan
from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.features import cache_features
from lt_tts.data.cache.packed import Packed
from lt_tts.data.clips import Clips
from lt_tts.data.config import DataConfig
from lt_tts.data.lines import Line, Lines
from lt_tts.data.recordings import Recordings
from lt_tts.data.shards import find_audio
from lt_tts.data.transcripts import Transcripts
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, format_list
from lt_tts.text.frontend import TextFrontend, scripts_in
from lt_tts.text.symbols import describe_symbol, is_sound

UNNAMED_SPEAKER = "default"

log = logging.getLogger(__name__)


class VoiceCorpus:
    """A corpus that is read, checked, split, tokenized and cached for training a voice.

    The symbols and speakers come only from the training split, so that all of them are trained.

    Args:
        config: The `data` section of the config, from `TaskRequest.corpus`.
        inherited: `TaskRequest.inherited`, whose mel and text settings are the defaults.
        frontend_class: The network's `frontend_class`, if it declares its own.

    Attributes:
        recordings: The audio, the split and the mel settings.
        frontend: The tokenizer and the symbol table.
        languages: The language of each utterance, as `languages[utterance]`, or None for the
            tokenizer's own.
        speakers: The sorted names of the speakers.
        train: A `Line` for each training utterance.
        validation: A `Line` for each validation utterance that the voice can be scored on.
        test: A `Line` for each test utterance that the voice can be scored on.
        features: The mels, (frames, bins), and pitch, (frames,), as `features[line.clip]`.
    """

    def __init__(
        self,
        config: DataConfig,
        inherited: ModelInfo,
        frontend_class: type[TextFrontend] = TextFrontend,
    ) -> None:
        self._frontend_class = frontend_class
        base_frontend = frontend_class.from_header(inherited.text) if inherited.text else None
        tokenizer = base_frontend.tokenizer if base_frontend else frontend_class.tokenizer_class()
        transcripts = Transcripts(config, tokenizer, inherited.text)
        self.recordings = Recordings.prepare(config, inherited.mel, transcripts)
        self.languages = transcripts.languages
        split = self.recordings.split

        self.frontend = self._build_frontend(split.train, transcripts, base_frontend)
        if config._resumed_text:
            # A change to the text rules must not change the rows of a trained embedding table.
            table = frontend_class.load_table(config._resumed_text)
            self.frontend = replace(self.frontend, table=table)
        names, _ = split.train.utterances.group_by("speaker")
        self.speakers = sorted({name or UNNAMED_SPEAKER for name in names})
        symbol_count = len(self.frontend.table.symbols)
        log.info("%d symbols; speakers: %s.", symbol_count, format_list(self.speakers, 12))

        self.train = self._build_lines(split.train, transcripts, "training")
        self.validation = self._build_lines(split.validation, transcripts, "validation")
        self.test = self._build_lines(split.test, transcripts, "test")
        mel = self.recordings.mel
        self.features = cache_features(self.recordings.audio, self.recordings.clips, mel)

        if config.batch_frames:
            long_count = np.count_nonzero(self.train.frames > config.batch_frames)
            if long_count:
                log.warning(
                    "%d utterances exceed data.batch_frames, so each gets its own batch.",
                    long_count,
                )

    def info(self, networks: Mapping[str, Any]) -> ModelInfo:
        """Describe a voice that is trained on this corpus. `networks` is `TaskRequest.networks`."""
        self._check_frontend_matches(networks)
        return ModelInfo(
            kind="voice",
            networks=networks,
            mel=self.recordings.mel,
            text=self.frontend.to_header(),
            speakers=self.speakers,
        )

    def usage(self) -> list[str]:
        """Return a `speak` command that suits a voice of this corpus, for `TaskSetup.usage`."""
        tokenizer = self.frontend.for_speaker(self.speakers[0]).tokenizer
        text = "Hello there."
        if not tokenizer.is_english or self.frontend.table.encode(tokenizer.tokenize(text)).unknown:
            lines = self.train[:1000]
            in_language = [
                line for line in lines if self.languages[line.clip.utterance] == tokenizer.language
            ]
            shortest = min(in_language or lines, key=lambda line: len(line.tokens))
            # A leading hyphen would make the text look like a flag.
            text = str(shortest.clip.utterance.text).lstrip("- ")
        command = ["speak", text, "-o", "speech.wav"]
        if len(self.speakers) > 1:
            command += ["--speaker", self.speakers[0]]
        return command

    def identity(self) -> dict[str, dict[str, Any]]:
        """Return the fingerprints of each split's audio, texts and speakers, for a checkpoint."""
        identity = self.recordings.identity(lambda utterance: (utterance.text, utterance.speaker))
        self.languages.add_to_identity(identity, self.recordings.split)
        return identity

    def _check_frontend_matches(self, networks: Mapping[str, Any]) -> None:
        """Raise an error if training would use different tokens than inference will."""
        role = ModelInfo(networks=networks).role
        if role not in networks:
            return
        voice_class = find_network_class(f"model.{role}", networks[role], trust=True)
        declared = getattr(voice_class, "frontend_class", self._frontend_class)
        if declared is not self._frontend_class:
            raise UserError(
                f"model.{role} reads text with {declared.__name__}, but its corpus was tokenized "
                f"with {self._frontend_class.__name__}. In the task's spec, pass the network's "
                "frontend_class to VoiceCorpus as the third argument."
            )

    def _build_frontend(
        self, clips: Clips, transcripts: Transcripts, base: TextFrontend | None
    ) -> TextFrontend:
        """Build a frontend for the training clips, extending the base one if it is compatible."""
        tokenizer = transcripts.tokenizer
        characters = transcripts.tokens.find_characters(clips)
        symbols = set(characters.tokens)

        digits = sorted(symbol for symbol in symbols if symbol.isdigit())
        if digits and not tokenizer.phonemes and not tokenizer.as_written:
            log.warning(
                "The transcripts contain digits (%s), which are hard to learn. Write numbers as "
                "words, or set data.text.phonemes=true.",
                " ".join(digits),
            )

        scripts = scripts_in([characters.normalized])
        max_length = int(transcripts.tokens.column(clips, "text_length").max())
        base_table = None
        if base and base.tokenizer.phonemes == tokenizer.phonemes:
            scripts = sorted({*scripts, *base.scripts})
            max_length = max(max_length, base.longest)
            base_table = base.table
        table = self._frontend_class.build_table(tokenizer, symbols, base_table)
        frontend = self._frontend_class(tokenizer, table, scripts, max_length)
        if not self.languages.is_multilingual:
            return frontend
        own_languages = self.languages.find_speaker_languages(clips.utterances)
        return replace(
            frontend,
            languages=self.languages.languages,
            speaker_languages={
                name or UNNAMED_SPEAKER: code for name, code in own_languages.items()
            },
        )

    def _build_lines(self, clips: Clips, transcripts: Transcripts, split_name: str) -> Lines:
        """Build the lines of a split, without the symbols and speakers that training lacks."""
        speaker_indices = {name: index for index, name in enumerate(self.speakers)}
        names, name_indices = clips.utterances.group_by("speaker")
        indices = [speaker_indices.get(name or UNNAMED_SPEAKER, -1) for name in names]
        speakers = np.array(indices, np.int32)[name_indices]
        is_skipped = speakers < 0

        tokens = transcripts.tokens
        known_symbols = self.frontend.table.known
        unknown_symbols: set[str] = set()
        # The table has all the symbols of the training split, unless it is that of a resumed run.
        is_training = clips is self.recordings.split.train
        if not (is_training and set(tokens.find_characters(clips).tokens) <= known_symbols):
            for index, clip in enumerate(clips):
                symbols = set(tokens[clip].tokens)
                if not symbols <= known_symbols:
                    unknown_symbols |= symbols - known_symbols
                    # Any durations no longer match the tokens.
                    has_sound = any(map(is_sound, symbols & known_symbols))
                    is_skipped[index] |= bool(transcripts.durations) or not has_sound
        skipped_ids = [clip.utterance.id for clip in clips.take(is_skipped)]

        if unknown_symbols:
            log.warning(
                "The %s split is scored without symbols that training lacks: %s.",
                split_name,
                format_list(map(describe_symbol, sorted(unknown_symbols))),
            )
        if skipped_ids:
            log.warning(
                "These %s utterances have a speaker or symbols that training lacks, and are not "
                "scored: %s.",
                split_name,
                format_list(skipped_ids),
            )
        durations = None
        if transcripts.durations:
            arrays = (transcripts.durations[clip.utterance.id] for clip in clips)
            durations = Packed(((array.astype(np.int32).tobytes(),) for array in arrays), bytes)
        lines = Lines(clips, speakers, tokens, known_symbols, self.recordings.mel, durations)
        return lines.take(~is_skipped) if skipped_ids else lines


def take_first_seconds(lines: Sequence[Line], seconds: float, sample_rate: int) -> list[Line]:
    """Return the first lines, up to and including the one that brings their total to `seconds`.

    A split is sorted by a hash of the ids, so its first lines are a random sample.
    """
    selected = []
    total_samples = 0
    for line in lines:
        if total_samples >= seconds * sample_rate:
            break
        selected.append(line)
        total_samples += line.clip.length
    return selected


def measure_source_rate(utterances: Iterable[Utterance]) -> int:
    """Return the sample rate at which most of the recordings were made, before any upsampling.

    A voice must not learn the silence above their band, such as a telephone's.
    """
    rates = []
    for utterance in utterances:
        summary = scan(find_audio(utterance), utterance.span)
        rates.append(summary.upsampled_from or summary.rate)
    return median_low(rates)


def speaker_name(clip: Clip) -> str:
    """Return the name of a clip's speaker, or `UNNAMED_SPEAKER` if the corpus gives none."""
    return clip.utterance.speaker or UNNAMED_SPEAKER
