"""Durations read off a trained voice's attention in a teacher-forced pass."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.registry import registered_networks
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.data.cache.audio import CachedAudio, Clip
from lt_tts.data.cache.store import digest, locked
from lt_tts.data.durations.source import Texts
from lt_tts.errors import UserError, abridged
from lt_tts.files import write_text
from lt_tts.inference.loading import network_of
from lt_tts.text.symbol_types import symbol_types_of
from lt_tts.text.symbols import END, START, name_of
from lt_tts.text.tokenizer import Tokenizer

_VERSION = 1
_BATCH_SIZE = 16

log = logging.getLogger(__name__)


class TeacherDurations:
    def __init__(self, model: Path, mel: MelConfig, tokenizer: Tokenizer) -> None:
        self._found, self._mel = find_model(model), mel
        info, path = self._found.info, self._found.path
        name = info.networks.get("network", {}).get("name")
        teacher_class: Any = registered_networks().get(name)
        if not getattr(teacher_class, "teaches_durations", False):
            raise UserError(
                f"data.durations: {path} is not a Tacotron 2 or another voice that can teach "
                "durations. Give one that is, or leave data.durations out to learn them."
            )
        self._frontend = teacher_class.frontend_class.from_header(info.text)
        self._own_mel = info.mel_config
        theirs = vars(self._frontend.tokenizer) | vars(self._own_mel)
        ours = vars(tokenizer) | vars(mel)
        sections = dict.fromkeys(vars(tokenizer), "text") | dict.fromkeys(
            ("sample_rate", "hop_length", "centered"), "mel"
        )
        if needed := [
            f"data.{section}.{key}={'null' if theirs[key] is None else str(theirs[key]).lower()}"
            for key, section in sections.items()
            if theirs[key] != ours[key]
        ]:
            raise UserError(
                f"data.durations: {path} counts other symbols or frames than this run. To use it, "
                f"set {' '.join(needed)}"
            )

    def __call__(
        self, clips: Sequence[Clip], audio: CachedAudio, texts: Texts
    ) -> list[np.ndarray | str]:
        status = self._found.path.stat()
        inputs = [(c.checksum, c.utterance.speaker, texts.tokens[c.utterance.id]) for c in clips]
        teacher = str(self._found.path.resolve()), status.st_size, status.st_mtime_ns
        key = digest(_VERSION, teacher, audio.settings, inputs)
        path = audio.path.with_name(f"durations-{key}.json")
        with locked(path.parent):
            if not path.exists():
                log.info("Reading the durations of %d clips off %s.", len(clips), self._found.path)
                write_text(path, json.dumps(self._read_all(clips, audio, texts)))
            results = json.loads(path.read_text("utf-8"))
        return [result if isinstance(result, str) else np.array(result) for result in results]

    def _read_all(
        self, clips: Sequence[Clip], audio: CachedAudio, texts: Texts
    ) -> list[list[int] | str]:
        network = network_of(self._found, trust=False)
        transform, speakers = MelTransform(self._own_mel), self._found.info.speakers
        ids = {symbol: index for index, symbol in enumerate(self._frontend.table.symbols)}
        results: dict[Clip, list[int] | str] = {}
        examples = {}
        for clip in sorted(clips, key=lambda clip: clip.length):
            symbols = [START, *texts.tokens[clip.utterance.id], END]
            if unknown := sorted(set(symbols) - set(ids)):
                listed = abridged(map(name_of, unknown))
                results[clip] = f"holds symbols that the teacher never saw: {listed}."
            else:
                examples[clip] = symbols
        waiting = list(examples)
        for start in range(0, len(waiting), _BATCH_SIZE):
            group = waiting[start : start + _BATCH_SIZE]
            frames = [self._mel.frames_in(clip.length) for clip in group]
            columns = {
                "symbols": [torch.tensor([ids[s] for s in examples[clip]]) for clip in group],
                "timing": [torch.tensor(symbol_types_of(examples[clip])) for clip in group],
                "mel": [transform(torch.tensor(audio[clip])).T for clip in group],
            }
            batch = {key: pad_sequence(rows, batch_first=True) for key, rows in columns.items()}
            names = [clip.utterance.speaker for clip in group]
            known = [speakers.index(name) if name in speakers else 0 for name in names]
            batch |= {"frames": torch.tensor(frames), "speaker": torch.tensor(known)}
            with torch.inference_mode():
                durations = network.extract_durations(batch)
            for clip, row in zip(group, durations, strict=True):
                results[clip] = row if isinstance(row, str) else row[: len(examples[clip])]
        return [results[clip] for clip in clips]
