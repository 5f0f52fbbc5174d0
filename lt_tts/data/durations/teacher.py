"""Durations that a trained voice, such as a Tacotron 2, extracts in a teacher-forced pass."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.registry import registered_networks
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.store import digest, lock_folder
from lt_tts.data.cache.tokens import Tokens
from lt_tts.data.clips import CorpusAudio
from lt_tts.errors import BadSampleError, UserError, format_list
from lt_tts.files import write_text
from lt_tts.inference.loading import load_network
from lt_tts.text.symbols import END, START, classify_symbols, describe_symbol
from lt_tts.text.tokenizer import Tokenizer

_CACHE_VERSION = 1
_BATCH_SIZE = 16
# The mel settings that decide how many frames a recording has.
_FRAMING_KEYS = ("sample_rate", "hop_length", "centered")

log = logging.getLogger(__name__)


class TeacherDurations:
    """A source of durations that runs a trained voice over the corpus, and caches the results.

    Args:
        model: The run folder, checkpoint or export of a voice that has `teaches_durations`.
        mel: This run's mel settings. They must give the same frames as the teacher's.
        tokenizer: This run's tokenizer. It must have the same settings as the teacher's.
    """

    def __init__(self, model: Path, mel: MelConfig, tokenizer: Tokenizer) -> None:
        self._model = find_model(model)
        self._mel = mel
        info = self._model.info
        network_name = info.networks.get("network", {}).get("name")
        teacher_class: Any = registered_networks().get(network_name)
        if not getattr(teacher_class, "teaches_durations", False):
            raise UserError(
                f"data.durations: {self._model.path} is not a Tacotron 2 or another voice that can "
                "teach durations. Give one that is, or leave data.durations out to learn them."
            )
        self._frontend = teacher_class.frontend_class.from_header(info.text)
        self._teacher_mel = info.mel_config
        self._symbol_ids = {
            symbol: index for index, symbol in enumerate(self._frontend.table.symbols)
        }

        # The teacher can align either reading of a homograph.
        settings = {key: value for key, value in vars(tokenizer).items() if key != "homographs"}
        overrides = [
            *_list_overrides("text", settings, vars(self._frontend.tokenizer)),
            *_list_overrides("mel", _get_framing(mel), _get_framing(self._teacher_mel)),
        ]
        if overrides:
            raise UserError(
                f"data.durations: {self._model.path} uses different symbols or frames from this "
                f"run. To use it, set {' '.join(overrides)}"
            )

    def __call__(
        self, clips: Sequence[Clip], audio: CorpusAudio, texts: Tokens
    ) -> list[np.ndarray | str]:
        """Return, for each clip, the frames of each of its symbols or the reason there are none."""
        model_path = self._model.path
        status = model_path.stat()
        teacher = (str(model_path.resolve()), status.st_size, status.st_mtime_ns)
        inputs = [(clip.checksum, clip.utterance.speaker, texts[clip].tokens) for clip in clips]
        key = digest(_CACHE_VERSION, teacher, audio.settings, inputs)
        path = audio.folder / f"durations-{key}.json"
        with lock_folder(path.parent):
            if not path.exists():
                log.info("Reading the durations of %d clips from %s.", len(clips), model_path)
                write_text(path, json.dumps(self._extract_all(clips, audio, texts)))
            results = json.loads(path.read_text("utf-8"))
        return [result if isinstance(result, str) else np.array(result) for result in results]

    def _extract_all(
        self, clips: Sequence[Clip], audio: CorpusAudio, texts: Tokens
    ) -> list[list[int] | str]:
        results: dict[Clip, list[int] | str] = {}
        symbols_by_clip = {}
        # Sorting by length keeps the padding in each batch small.
        for clip in sorted(clips, key=lambda clip: clip.length):
            symbols = [START, *texts[clip].tokens, END]
            unknown = sorted(set(symbols) - set(self._symbol_ids))
            if unknown:
                names = format_list(map(describe_symbol, unknown))
                results[clip] = f"holds symbols that the teacher never saw: {names}."
            else:
                symbols_by_clip[clip] = symbols

        network = load_network(self._model, trust=False)
        transform = MelTransform(self._teacher_mel)
        usable_clips = list(symbols_by_clip)
        for start in range(0, len(usable_clips), _BATCH_SIZE):
            batch_clips = []
            mels = []
            for clip in usable_clips[start : start + _BATCH_SIZE]:
                try:
                    mels.append(transform(torch.tensor(audio[clip])).T)
                    batch_clips.append(clip)
                except BadSampleError as error:
                    results[clip] = f"cannot be used: {error.problem.message}"
            if not batch_clips:
                continue
            batch_symbols = [symbols_by_clip[clip] for clip in batch_clips]
            batch = self._build_batch(batch_clips, batch_symbols, mels)
            with torch.inference_mode():
                rows = network.extract_durations(batch)
            for clip, symbols, row in zip(batch_clips, batch_symbols, rows, strict=True):
                results[clip] = row if isinstance(row, str) else row[: len(symbols)]
        return [results[clip] for clip in clips]

    def _build_batch(
        self, clips: Sequence[Clip], texts: Sequence[Sequence[str]], mels: list[Tensor]
    ) -> dict[str, Tensor]:
        """Collate a batch for the teacher. A speaker that it does not know becomes its first."""
        speakers = self._model.info.speakers
        ids = []
        symbol_types = []
        speaker_ids = []
        for clip, symbols in zip(clips, texts, strict=True):
            ids.append(torch.tensor([self._symbol_ids[symbol] for symbol in symbols]))
            symbol_types.append(torch.tensor(classify_symbols(symbols)))
            speaker = clip.utterance.speaker
            speaker_ids.append(speakers.index(speaker) if speaker in speakers else 0)
        return {
            "symbols": pad_sequence(ids, batch_first=True),
            "timing": pad_sequence(symbol_types, batch_first=True),
            "mel": pad_sequence(mels, batch_first=True),
            "frames": torch.tensor([self._mel.frames_in(clip.length) for clip in clips]),
            "speaker": torch.tensor(speaker_ids),
        }


def _get_framing(mel: MelConfig) -> dict[str, Any]:
    return {key: getattr(mel, key) for key in _FRAMING_KEYS}


def _list_overrides(
    section: str, current: Mapping[str, Any], required: Mapping[str, Any]
) -> list[str]:
    """Return the command-line overrides that change `current` to `required` in `data.<section>`."""
    overrides = []
    for key, value in current.items():
        if value != required[key]:
            text = "null" if required[key] is None else str(required[key]).lower()
            overrides.append(f"data.{section}.{key}={text}")
    return overrides
