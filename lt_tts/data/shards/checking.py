"""Decoding and measuring every sample of a sharded corpus, for `lt-tts check`."""

from collections.abc import Iterator, Sequence
from functools import partial

from lt_tts.audio.files import UnusableAudio
from lt_tts.audio.scanning import Scan, scan
from lt_tts.data.parallel import map_in_processes
from lt_tts.data.shards.index import ShardIndex

_ROWS_PER_JOB = 256


def scan_samples(index: ShardIndex) -> Iterator[Scan | str]:
    """Yield the measurements of each row in order, or the reason why its audio is unusable."""
    rows = range(len(index))
    jobs = [rows[start : start + _ROWS_PER_JOB] for start in rows[::_ROWS_PER_JOB]]
    for results in map_in_processes(partial(_scan_rows, index), jobs):
        yield from results


def _scan_rows(index: ShardIndex, rows: Sequence[int]) -> list[Scan | str]:
    results: list[Scan | str] = []
    for row in rows:
        try:
            results.append(scan(index.open(row)))
        except UnusableAudio as error:
            results.append(error.reason)
    return results
