"""A voice's predicted mels of a corpus, for training a vocoder on them (`data.mels_from`).

The voice is teacher-forced with each recording, so that its mels align with the audio.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from lt_tts.artifacts.checkpoint import weights_digest
from lt_tts.artifacts.models import find_model
from lt_tts.audio import MelConfig
from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.features import cache_features
from lt_tts.data.cache.store import Entry, Records, Store, Values, digest, lock_folder
from lt_tts.data.clips import Clips, CorpusAudio
from lt_tts.data.config import DataConfig, TextSettings
from lt_tts.data.datamodules import collate
from lt_tts.data.recordings import Recordings
from lt_tts.data.transcripts import Transcripts
from lt_tts.data.utterance import Corpus
from lt_tts.data.voice_corpus import Line, speaker_name
from lt_tts.engine.seeding import preserve_random_state, reseed
from lt_tts.errors import UserError, format_list
from lt_tts.inference.loading import load_network
from lt_tts.inference.vocoder import describe_mel_mismatches
from lt_tts.networks.acoustic import AcousticNetwork
from lt_tts.tasks.acoustic.data import MelDataset
from lt_tts.text.symbols import describe_symbol

_CACHE_VERSION = 1
_BATCH_SIZE = 16
_UNVOICED_PITCH_HERTZ = 150.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictedMels:
    """The cached predictions, indexed by clip.

    Args:
        values: The cache's values.
        records: The position of each clip's mels in `values`.
        n_mels: The number of mel bins.
        log_scale: Converts from the voice's logarithm base to the run's.
    """

    values: Values
    records: Records
    n_mels: int
    log_scale: float

    def __getitem__(self, clip: Clip) -> np.ndarray:
        """Return a clip's log-mels, (bins, frames)."""
        mel = self.values.rows(self.records[_cache_key(clip)], self.n_mels)
        return mel.T * np.float32(self.log_scale)


class MelPredictor:
    """Predicts a corpus's mels with the voice in `data.mels_from`.

    It is also the `UtteranceFilter` that drops the utterances that the voice cannot read.

    Args:
        config: The `data` section.
        trust: Whether the voice may import classes from outside lt_tts.
    """

    needs_text = True

    def __init__(self, config: DataConfig, trust: bool) -> None:
        voice = find_model(str(config.mels_from))
        if voice.info.kind != "voice":
            raise UserError(f"data.mels_from: {voice.path} is not a voice. Give one that is.")
        self._network = load_network(voice, trust)
        if not isinstance(self._network, AcousticNetwork):
            raise UserError(f"data.mels_from: {voice.path} gives audio, and needs no vocoder.")
        self.mel = voice.info.mel_config
        self.fingerprint = weights_digest(voice.checkpoint, "network")
        self._path = voice.path
        self._speakers = voice.info.speakers
        self._frontend = self._network.frontend_class.from_header(voice.info.text)

        # The transcripts are tokenized as the voice's own were.
        homographs = voice.info.text.get("homographs", False)
        tokenizer = replace(self._frontend.tokenizer, homographs=homographs)
        text = TextSettings(
            language=config.text.language if self._frontend.languages else tokenizer.language,
            phonemes=tokenizer.phonemes,
            as_written=tokenizer.as_written,
        )
        config = replace(config, text=text, durations=None)
        self._transcripts = Transcripts(config, tokenizer, voice.info.text)

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        """Check the mel settings and the transcripts before any audio is read."""
        mismatches = describe_mel_mismatches(self.mel, mel)
        if mismatches:
            raise UserError(
                f"data.mels_from: {self._path} makes other mels than this vocoder takes:\n"
                f"{mismatches}\n"
                "Leave out data.mel, and start from a vocoder with the voice's settings."
            )
        self._transcripts.begin(corpus, mel)

    def find_errors(self, corpus: Corpus, clips: Clips, audio: CorpusAudio) -> dict[Clip, str]:
        """Return a message for each clip whose text or speaker the voice cannot use."""
        if clips.has_shards:
            raise UserError(
                "data.mels_from stores the voice's mels of every clip, but shards are read in "
                "place, with nothing stored. Give a part of the corpus as a folder of audio files, "
                "or leave out data.mels_from."
            )
        problems = self._transcripts.find_errors(corpus, clips, audio)
        known_symbols = set(self._frontend.table.symbols)
        for clip in clips:
            if clip in problems:
                continue
            name = clip.utterance.id
            unknown_symbols = sorted(set(self._transcripts.tokens[clip].tokens) - known_symbols)
            if unknown_symbols:
                symbols = format_list(map(describe_symbol, unknown_symbols))
                problems[clip] = f"{name} holds symbols that the voice never saw: {symbols}."
            elif len(self._speakers) > 1 and speaker_name(clip) not in self._speakers:
                problems[clip] = f"{name} has a speaker whom the voice lacks."
        return problems

    def predict(self, recordings: Recordings, device: torch.device) -> PredictedMels:
        """Return the mels of every split, predicting those that are not yet in the cache."""
        clips_by_key = {_cache_key(clip): clip for clip in recordings.clips}
        clips = sorted(clips_by_key.values(), key=lambda clip: (clip.length, _cache_key(clip)))
        keys = np.array([_cache_key(clip) for clip in clips], np.uint64)
        examples = MelDataset(
            [self._make_line(clip) for clip in clips],
            cache_features(recordings.audio, recordings.clips, self.mel),
            self._frontend.table,
            _UNVOICED_PITCH_HERTZ,
        )

        folder = recordings.audio.folder
        settings_digest = digest(_CACHE_VERSION, self.fingerprint, recordings.audio.settings)
        with lock_folder(folder):
            store = Store(folder, f"predicted-{settings_digest}", keys)
            is_missing = ~store.records.has(keys)
            if is_missing.any():
                log.info("Predicting the mels of %d clips with %s.", is_missing.sum(), self._path)
            store.add(self._predict_missing(examples, is_missing, device))
            log_scale = self.mel.nats / recordings.mel.nats
            return PredictedMels(Values(store.path), store.records, self.mel.n_mels, log_scale)

    def _make_line(self, clip: Clip) -> Line:
        speaker = self._speakers.index(speaker_name(clip)) if len(self._speakers) > 1 else 0
        tokens = self._transcripts.tokens[clip].tokens
        return Line(clip, tokens, speaker, self.mel.frames_in(clip.length), None)

    def _predict_missing(
        self, examples: MelDataset, is_missing: np.ndarray, device: torch.device
    ) -> Iterator[Entry]:
        """Yield a cache entry for each missing example.

        The batches and their seeds are fixed, so an interrupted run ends with the same mels.
        """
        network = self._network.to(device)
        for start in range(0, len(examples), _BATCH_SIZE):
            indices = range(start, min(start + _BATCH_SIZE, len(examples)))
            if not is_missing[indices].any():
                continue
            batch = collate([examples[index] for index in indices])
            inputs = {key: value.to(device) for key, value in batch.items() if key != "id"}
            with torch.inference_mode(), preserve_random_state(device):
                reseed(start, device)  # Some networks keep their dropout in eval mode.
                mels = network(inputs).mel.cpu()
            if not mels.isfinite().all():
                raise UserError(f"data.mels_from: {self._path} predicts NaN. Try another.")
            for index, mel in zip(indices, mels.numpy(), strict=True):
                line = examples.lines[index]
                if is_missing[index]:
                    yield _cache_key(line.clip), [mel[: line.frames]], ()


def _cache_key(clip: Clip) -> int:
    return int(digest(clip.checksum, clip.utterance.text, clip.utterance.speaker), 16)
