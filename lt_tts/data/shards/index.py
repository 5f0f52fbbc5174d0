"""The index of a sharded corpus, through which any one sample is read in place."""

import io
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from lt_tts.audio.embedded import AudioSource, EmbeddedAudio
from lt_tts.audio.files import Sound, UnusableAudio, resample
from lt_tts.audio.scanning import read_span
from lt_tts.data.shards.decoding import decode, mix_down
from lt_tts.data.shards.listing import Use
from lt_tts.data.shards.reading import open_source, require_same_file
from lt_tts.data.shards.rendered_cuts import render_cut
from lt_tts.data.shards.samples import LOCATION_DTYPE, NUMBER_COLUMNS, Location, are_files_unchanged
from lt_tts.data.shards.table import Table
from lt_tts.data.utterance import Problem, Utterance
from lt_tts.errors import BadSampleError

# The resampler's filter reaches less far than this to either side of a sample.
_RESAMPLING_CONTEXT_SECONDS = 0.05


class ShardIndex:
    """The samples of a sharded corpus. Get one from `open_index`.

    It holds no Python object for each sample, and it is pickled as the path of its file.

    Args:
        path: The index's file.
        name: The path of the corpus, as messages show it.
        layout: The format of the corpus, such as "WebDataset".

    Attributes:
        rates: The sample rate of each sample, (samples,).
        lengths: The length of each at its own rate, (samples,).
        checksums: The uint64 hash of each one's audio, (samples,).
        ids: The id of each. No two are equal.
        texts: The transcript of each, or None.
        speakers: The speaker of each, or None.
        languages: The language of each, or None.
        key: A digest of the samples and their labels, which does not depend on where they are.
        folder: A folder for caches that are derived from this content. It may not exist yet.
        notes: Each guess that was made about the corpus, and how to override it.
    """

    def __init__(self, path: Path, name: str, layout: str) -> None:
        self.name = name
        self.layout = layout
        self.table = table = Table(path)
        self.key: str = table.header["key"]
        self.notes: list[str] = table.header["notes"]
        self.folder = path.with_suffix("")
        self.rates, self.lengths, self.checksums = (
            table.array(column, dtype) for column, dtype in NUMBER_COLUMNS.items()
        )
        self.ids = table.strings("ids")
        self.texts = table.strings("texts")
        self.speakers = table.strings("speakers")
        self.languages = table.strings("languages")
        self._names = table.strings("names")
        self._shards = table.array("shards", "<i4")
        self._shard_names = table.strings("shard_names")
        self._shard_paths = table.strings("shard_paths")
        self._locations = table.array("locations", LOCATION_DTYPE)
        self._details = table.strings("details")
        self._files = table.strings("files")
        self._stamps = table.array("stamps", "<u8")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.table.path, self.name, self.layout)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> "ShardUtterance":
        return ShardUtterance(
            self.ids[row],
            self._shard_paths[self._shards[row]],
            self.where(row),
            self.texts[row],
            self.speakers[row],
            language=self.languages[row],
            index=self,
            row=int(row),
        )

    def is_current(self) -> bool:
        """Return whether nothing has changed that the index was made from."""
        return are_files_unchanged(self.table)

    def where(self, row: int) -> str:
        """Return the names of a sample's shard and of the sample, as messages show them."""
        return f"{self._shard_names[self._shards[row]]}:{self._names[row]}"

    @property
    def problems(self) -> list[Problem]:
        """The samples that were found unusable when they were indexed. They have no rows."""
        places = self.table.strings("problem_places")
        return list(map(Problem, places, self.table.strings("problem_messages")))

    @property
    def test_rows(self) -> np.ndarray:
        """The rows of the shards that are named as a test split, beside others that are not."""
        return self._find_rows(Use.TEST)

    @property
    def validation_rows(self) -> np.ndarray:
        """The rows of the shards that are named as a validation split."""
        return self._find_rows(Use.VALIDATION)

    def lengths_at(self, rate: int) -> np.ndarray:
        """Return the length of each sample after resampling to `rate`, (samples,)."""
        return _convert_length(self.lengths, self.rates, rate)

    def read(self, row: int, rate: int, start: int = 0, length: int | None = None) -> np.ndarray:
        """Return a sample's audio in mono at `rate`, as float32 of shape (length,).

        Args:
            row: The sample.
            rate: The sample rate to convert to.
            start: The first value to return, at `rate`.
            length: The number of values. The default is all up to `lengths_at(rate)[row]`.

        Raises:
            BadSampleError: If this sample is unusable.
            UserError: If its shard has gone or has changed.
        """
        source_rate, frames = int(self.rates[row]), int(self.lengths[row])
        total = _convert_length(frames, source_rate, rate)
        end = total if length is None else min(total, start + length)

        # A part starts at an instant that both rates have a sample for, to match the whole.
        common_rate = math.gcd(source_rate, rate)
        context = 0 if rate == source_rate else _RESAMPLING_CONTEXT_SECONDS
        tick = max(0, (start - round(context * rate)) // (rate // common_rate))
        first = tick * source_rate // common_rate
        last = frames
        if end < total:
            last = min(frames, math.ceil((end / rate + context) * source_rate))
        try:
            block = self._read_frames(row, first, last - first)
            mono = mix_down(Path(), block, is_whole=end - start == total)
        except UnusableAudio as error:
            raise BadSampleError(Problem(self.where(row), f"the audio {error.reason}")) from error

        skipped = tick * rate // common_rate
        samples = resample(mono, source_rate, rate)[start - skipped : end - skipped]
        missing = end - start - len(samples)
        return np.pad(samples, (0, missing)) if missing else np.ascontiguousarray(samples)

    def open(self, row: int) -> AudioSource:
        """Return a sample as an audio file, which `scan` and `read_audio` accept."""
        location, stamp = self._locate(row)
        if location.checksum == self.checksums[row]:  # The sample is all of a stored audio file.
            return self._open_stored(row, location, stamp)
        wav = io.BytesIO()
        block = self._read_frames(row, 0, int(self.lengths[row]))
        soundfile.write(wav, block, int(self.rates[row]), "FLOAT", format="WAV")
        return EmbeddedAudio.from_bytes(self.where(row), wav.getvalue())

    def _read_frames(self, row: int, start: int, frames: int) -> np.ndarray:
        """Return frames of a sample, as float32 of shape (frames, channels)."""
        location, stamp = self._locate(row)
        details = location.details
        if "cut" in details:
            for version in details["files"]:
                require_same_file(*version)
            block = render_cut(details["cut"], location.start + start, frames)
        else:
            source = self._open_stored(row, location, stamp)
            block = decode(source, location.start + start, frames, location.is_plain)
        return block[:, details["channels"]] if "channels" in details else block

    def _open_stored(self, row: int, location: Location, stamp: int) -> AudioSource:
        return open_source(self._names[row], location, stamp)

    def _locate(self, row: int) -> tuple[Location, int]:
        """Return a sample's location, and the stamp that its file had when it was indexed."""
        file, offset, size, checksum, start, is_plain = self._locations[row].item()
        details = self._details[row]
        location = Location(self._files[file], offset, size, checksum, start, bool(is_plain))
        if details:
            location.details = json.loads(details)
        return location, int(self._stamps[file])

    def _find_rows(self, use: Use) -> np.ndarray:
        return np.flatnonzero((self.table.array("shard_uses", "u1") == use)[self._shards])


@dataclass(frozen=True, slots=True)
class ShardUtterance(Utterance):
    """An utterance of a sharded corpus. Its `file` is the shard, so read it with `find_audio`.

    Args:
        index: The index of its corpus.
        row: Its row there.
    """

    index: ShardIndex = field(kw_only=True, compare=False, repr=False)
    row: int = field(kw_only=True)


class IndexedUtterances(Sequence[Utterance]):
    """Some rows of an index, as utterances that are made only when they are asked for.

    Args:
        index: The index.
        rows: The rows, (utterances,).
    """

    def __init__(self, index: ShardIndex, rows: np.ndarray) -> None:
        self._index = index
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return self.take(position)
        return self._index[self._rows[position]]

    def take(self, selection: Any) -> "IndexedUtterances":
        """Return the utterances that a mask, a slice or an array of positions selects."""
        return IndexedUtterances(self._index, self._rows[selection])


def find_audio(utterance: Utterance) -> AudioSource:
    """Return the audio file to which an utterance's `span` applies, even if it is in a shard."""
    if isinstance(utterance, ShardUtterance):
        return utterance.index.open(utterance.row)
    return utterance.audio


def read_utterance(utterance: Utterance) -> Sound:
    """Read and check the audio of any utterance. Raise `UnusableAudio` if it has a defect."""
    return read_span(find_audio(utterance), utterance.span)


def _convert_length(length: Any, rate: Any, target_rate: int) -> Any:
    """Return the length that the resampler gives, which rounds to the nearest sample."""
    return (2 * length * target_rate + rate) // (2 * rate)
