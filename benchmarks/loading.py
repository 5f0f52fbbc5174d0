"""Measure how fast sharded corpora load, beside Lhotse's own loader, and how long indexing takes.

    python -m benchmarks.loading [--data CORPUS] [--utterances 256]

The recordings of a corpus are written in each format by that format's own library. Both sides then
decode every utterance once, and pad them in batches, in one thread. With mels, both apply the same
transform. lt_tts reads in a random order. Lhotse reads Shar from start to end through its shuffle
buffer, which is its fastest way. The files are in the page cache, and the time is CPU time.
"""

import argparse
import io
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import lhotse
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
import torch
import webdataset
from lhotse.dataset import DynamicCutSampler
from lhotse.dataset.collation import collate_audio
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from lt_tts.audio import MelTransform
from lt_tts.audio.mel_config import synthesis_mel_config
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.data.shards import ShardIndex, open_index, read_utterance
from lt_tts.terminal import format_table

BATCH_SIZE = 16
SHARDS = 8
ROWS_PER_GROUP = 100
CUTS_PER_RECORDING = 50
# Indexing is so fast that it is timed on this many copies of each corpus.
INDEXED_COPIES = 8
TEXT = "The text of an utterance is about as long as this one."

#: A batch's padded audio, (batch, samples), and its lengths.
Batch = tuple[torch.Tensor, torch.Tensor]


def make_clips(corpus: Path, count: int) -> tuple[list[np.ndarray], int]:
    """Return `count` distinct clips and their rate. A small corpus is repeated at other volumes."""
    sounds = [read_utterance(item) for item in read_corpus(corpus).utterances[:count]]
    rate = sounds[0].rate
    clips = []
    for number in range(count):
        repeat, position = divmod(number, len(sounds))
        clips.append(sounds[position].at_rate(rate) * 0.995**repeat)
    return clips, rate


def encode(clip: np.ndarray, rate: int, codec: str) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, clip, rate, format=codec.upper())
    return file.getvalue()


def write_webdataset(folder: Path, files: list[bytes]) -> None:
    size = -(-len(files) // SHARDS)
    with webdataset.ShardWriter(f"{folder}/%06d.tar", maxcount=size, verbose=0) as writer:
        for number, content in enumerate(files):
            writer.write({"__key__": f"u{number}", "flac": content, "json": {"text": TEXT}})


def write_parquet(folder: Path, files: list[bytes], **options: object) -> None:
    rows = [
        {"audio": {"bytes": content, "path": f"u{number}.flac"}, "text": TEXT}
        for number, content in enumerate(files)
    ]
    for shard in range(SHARDS):
        table = pa.Table.from_pylist(rows[shard::SHARDS])
        path = folder / f"train-{shard:05}-of-{SHARDS:05}.parquet"
        pq.write_table(table, path, row_group_size=ROWS_PER_GROUP, **options)


def write_cuts(folder: Path, clips: list[np.ndarray], rate: int, per_recording: int = 1) -> None:
    cuts = []
    for first in range(0, len(clips), per_recording):
        group = clips[first : first + per_recording]
        path = folder / f"r{first}.flac"
        soundfile.write(path, np.concatenate(group), rate)
        recording = lhotse.Recording.from_file(path)
        start = 0
        for number, clip in enumerate(group, first):
            name, seconds = f"u{number}", len(clip) / rate
            supervision = lhotse.SupervisionSegment(name, recording.id, 0, seconds, text=TEXT)
            cuts.append(
                lhotse.MonoCut(name, start / rate, seconds, 0, [supervision], recording=recording)
            )
            start += len(clip)
    lhotse.CutSet.from_cuts(cuts).to_file(folder / "cuts.jsonl.gz")


def write_shar(folder: Path, cuts_folder: Path, codec: str) -> None:
    cuts = read_cuts(cuts_folder).to_eager()
    cuts.to_shar(folder, {"recording": codec}, shard_size=-(-len(cuts) // SHARDS))


def read_cuts(folder: Path) -> lhotse.CutSet:
    if (folder / "cuts.jsonl.gz").exists():
        return lhotse.CutSet.from_file(folder / "cuts.jsonl.gz")
    return lhotse.CutSet.from_shar(in_dir=folder, shuffle_shards=True)


class IndexedAudio(torch.utils.data.Dataset):
    def __init__(self, index: ShardIndex, rate: int) -> None:
        self.index = index
        self.rate = rate

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, str]:
        return torch.from_numpy(self.index.read(row, self.rate)), self.index[row].text


def pad(examples: list[tuple[torch.Tensor, str]]) -> Batch:
    clips = [audio for audio, _ in examples]
    return pad_sequence(clips, batch_first=True), torch.tensor(list(map(len, clips)))


def load_with_lt_tts(index: ShardIndex, rate: int) -> Iterator[Batch]:
    yield from DataLoader(IndexedAudio(index, rate), BATCH_SIZE, shuffle=True, collate_fn=pad)


class CutAudio(torch.utils.data.Dataset):
    def __getitem__(self, cuts: lhotse.CutSet) -> Batch:
        return collate_audio(cuts)


def load_with_lhotse(folder: Path) -> Iterator[Batch]:
    sampler = DynamicCutSampler(read_cuts(folder), max_cuts=BATCH_SIZE, shuffle=True)
    yield from DataLoader(CutAudio(), batch_size=None, sampler=sampler)


def load_with_bare_lhotse(folder: Path) -> Iterator[Batch]:
    """Call only `load_audio`, in the stored order, without Lhotse's sampler or its collation."""
    examples = []
    for cut in read_cuts(folder):
        examples.append((torch.from_numpy(cut.load_audio()[0]), cut.supervisions[0].text))
        if len(examples) == BATCH_SIZE:
            yield pad(examples)
            examples = []
    if examples:
        yield pad(examples)


def count_bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def measure(load: Callable[[], Iterator[Batch]], rate: int, mel: MelTransform | None) -> float:
    """Return the hours of audio that one pass loads in an hour of CPU time."""
    samples = 0
    start = time.process_time()
    for audio, lengths in load():
        samples += int(lengths.sum())
        if mel:
            for clip, length in zip(audio, lengths.tolist(), strict=True):
                mel(clip[None, :length])
    return samples / rate / (time.process_time() - start)


def time_indexing(folder: Path, processes: int) -> float:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:processes])
    try:
        with tempfile.TemporaryDirectory(dir=folder.parent) as cache:
            start = time.perf_counter()
            open_index(folder, Path(cache))
            return time.perf_counter() - start
    finally:
        os.sched_setaffinity(0, cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=DEMO_CORPUS)
    parser.add_argument("--utterances", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=2, help="the best of this many is reported")
    options = parser.parse_args()
    torch.set_num_threads(1)

    clips, rate = make_clips(options.data, options.utterances)
    files = [encode(clip, rate, "flac") for clip in clips]
    mel = MelTransform(synthesis_mel_config(rate))
    print(f"{len(clips)} utterances, {sum(map(len, clips)) / rate / 3600:.2f} hours at {rate} Hz")

    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        writers = {
            "WebDataset": partial(write_webdataset, files=files),
            "Parquet": partial(
                write_parquet, files=files, compression="none", use_dictionary=False
            ),
            "Parquet (Snappy)": partial(write_parquet, files=files, compression="snappy"),
            "Cuts": partial(write_cuts, clips=clips, rate=rate),
            "Cuts (spans)": partial(
                write_cuts, clips=clips, rate=rate, per_recording=CUTS_PER_RECORDING
            ),
            "Shar": partial(write_shar, cuts_folder=root / "Cuts", codec="flac"),
            "Shar (MP3)": partial(write_shar, cuts_folder=root / "Cuts", codec="mp3"),
        }
        speeds = []
        costs = []
        for name, write in writers.items():
            folder = root / name
            folder.mkdir()
            write(folder)
            index = open_index(folder, root / "cache")
            assert len(index) == len(clips), index.problems
            ours = partial(load_with_lt_tts, index, rate)
            loaders = [ours]
            if name.startswith(("Cuts", "Shar")):
                loaders += [
                    partial(load_with_lhotse, folder),
                    partial(load_with_bare_lhotse, folder),
                ]

            row = [name]
            for transform in (None, mel):
                # The loaders take turns, so that a disturbance does not favor one.
                runs = [
                    [measure(load, rate, transform) for load in loaders]
                    for _ in range(options.repeats)
                ]
                best = [f"{speed:,.0f}" for speed in np.max(runs, axis=0)]
                row += best + ["-"] * (3 - len(best))
            speeds.append(row)

            before = count_bytes_read()
            measure(ours, rate, None)
            read = (count_bytes_read() - before) / len(clips) / 1000
            stored = sum(file.stat().st_size for file in folder.iterdir()) / len(clips) / 1000
            copies = root / f"{name} copies"
            for copy in range(INDEXED_COPIES):
                shutil.copytree(folder, copies / str(copy), copy_function=os.link)
            indexing = [f"{time_indexing(copies, processes):.2f}" for processes in (1, 2)]
            costs.append([name, f"{stored:.0f}", f"{read:.0f}", *indexing])

    print("\nHours of audio for each core-hour. Lhotse reads only its own formats.")
    sides = ["lt_tts", "Lhotse", "load_audio"]
    print(format_table(["Format", *sides, *(f"{side}+mels" for side in sides)], speeds))
    count = INDEXED_COPIES * len(clips)
    print(f"\nKilobytes for each utterance, and seconds to index {count} with 1 and 2 processes.")
    print(format_table(["Format", "Stored", "Read", "Index (1)", "Index (2)"], costs))


if __name__ == "__main__":
    main()
