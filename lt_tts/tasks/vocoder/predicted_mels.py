"""The mels that a voice predicts for recordings while it is shown them, so that the two align."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain

import numpy as np
import torch

from lt_tts.artifacts.checkpoint import weights_digest
from lt_tts.artifacts.models import find_model
from lt_tts.audio import MelConfig
from lt_tts.data.batching.utterances import collate
from lt_tts.data.cache.audio import CachedAudio, Clip
from lt_tts.data.cache.features import cache_features
from lt_tts.data.cache.store import Entry, Records, Store, Values, digest, locked
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.transcripts import Transcripts
from lt_tts.data.utterance import Corpus
from lt_tts.data.voice_corpus import Line, speaker_of
from lt_tts.engine.seeding import preserved_random_state, reseed
from lt_tts.errors import UserError, abridged
from lt_tts.inference.loading import network_of
from lt_tts.inference.pairing import mel_mismatches
from lt_tts.networks.acoustic import AcousticNetwork
from lt_tts.tasks.acoustic.data import Examples
from lt_tts.text.frontend import TextFrontend
from lt_tts.text.symbols import name_of

_VERSION = 1
_BATCH_SIZE = 16
_HERTZ_IF_UNVOICED = 150.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictedMels:
    values: Values
    records: Records
    n_mels: int
    factor: float  # to the run's own base of logarithms

    def __getitem__(self, clip: Clip) -> np.ndarray:
        """(bins, frames)."""
        return self.values.rows(self.records[_key(clip)], self.n_mels).T * np.float32(self.factor)


class MelPredictor:
    """An `UtteranceFilter` that drops what the voice cannot read, and predicts the rest."""

    needs_text = True

    def __init__(self, config: DataConfig, trust: bool) -> None:
        self._found = found = find_model(str(config.mels_from))
        if found.info.kind != "voice":
            raise UserError(f"data.mels_from: {found.path} is not a voice. Give one that is.")
        self._network = network_of(found, trust)
        if not isinstance(self._network, AcousticNetwork):
            raise UserError(f"data.mels_from: {found.path} gives audio, and needs no vocoder.")
        self.mel, self._speakers = found.info.mel_config, found.info.speakers
        self.fingerprint = weights_digest(found.checkpoint, "network")
        self._frontend = TextFrontend.from_header(found.info.text)
        tokenizer = self._frontend.tokenizer
        self._texts = Transcripts(
            replace(config, text=asdict(tokenizer) | {"lexicon": None}, durations=None), tokenizer
        )

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        if rows := mel_mismatches(self.mel, mel):
            raise UserError(
                f"data.mels_from: {self._found.path} makes other mels than this vocoder takes:\n"
                f"{rows}\nLeave out data.mel, and start from a vocoder with the voice's settings."
            )
        self._texts.begin(corpus, mel)

    def faults(self, corpus: Corpus, clips: Sequence[Clip], audio: CachedAudio) -> dict[Clip, str]:
        faults, known = self._texts.faults(corpus, clips, audio), set(self._frontend.table.symbols)
        for clip in clips:
            name = clip.utterance.id
            if unknown := sorted(set(self._texts.tokens[name]) - known):
                listed = abridged(map(name_of, unknown))
                faults.setdefault(clip, f"{name} holds symbols that the voice never saw: {listed}.")
            elif len(self._speakers) > 1 and speaker_of(clip) not in self._speakers:
                faults.setdefault(clip, f"{name} has a speaker whom the voice lacks.")
        return faults

    def predict(self, recordings: Recordings, device: torch.device) -> PredictedMels:
        clips = list({_key(c): c for c in chain(*vars(recordings.split).values())}.values())
        clips.sort(key=lambda clip: (clip.length, _key(clip)))
        keys = np.array([_key(clip) for clip in clips], np.uint64)
        examples = Examples(
            [self._line(clip) for clip in clips],
            cache_features(recordings.audio, clips, self.mel),
            self._frontend.table,
            _HERTZ_IF_UNVOICED,
        )
        folder = recordings.audio.path.parent
        with locked(folder):
            name = f"predicted-{digest(_VERSION, self.fingerprint, recordings.audio.settings)}"
            store = Store(folder, name, keys)
            if (missing := ~store.records.has(keys)).any():
                log.info(
                    "Predicting the mels of %d clips with %s.", missing.sum(), self._found.path
                )
            store.add(self._entries(examples, missing, device))
            factor = self.mel.nats / recordings.mel.nats
            return PredictedMels(Values(store.path), store.records, self.mel.n_mels, factor)

    def _line(self, clip: Clip) -> Line:
        speaker = self._speakers.index(speaker_of(clip)) if len(self._speakers) > 1 else 0
        tokens = self._texts.tokens[clip.utterance.id]
        return Line(clip, tokens, speaker, self.mel.frames_in(clip.length), None)

    def _entries(
        self, examples: Examples, missing: np.ndarray, device: torch.device
    ) -> Iterator[Entry]:
        """Batches and their seeds are fixed, so a build that was killed ends with the same mels."""
        network = self._network.to(device)
        for start in range(0, len(examples), _BATCH_SIZE):
            places = range(start, min(start + _BATCH_SIZE, len(examples)))
            if not missing[places].any():
                continue
            batch = collate([examples[place] for place in places])
            with torch.inference_mode(), preserved_random_state(device):
                reseed(start, device)  # Tacotron 2 keeps its dropout
                mels = network({k: v.to(device) for k, v in batch.items() if k != "id"}).mel.cpu()
            if not mels.isfinite().all():
                raise UserError(f"data.mels_from: {self._found.path} predicts NaN. Try another.")
            for place, mel in zip(places, mels.numpy(), strict=True):
                line = examples.lines[place]
                if missing[place]:
                    yield _key(line.clip), [mel[: line.frames]], ()


def _key(clip: Clip) -> int:
    return int(digest(clip.checksum, clip.utterance.text, clip.utterance.speaker), 16)
