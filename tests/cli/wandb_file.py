"""Reading an offline wandb run back from its file."""

import json
import struct
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

# The file is a LevelDB log: a header, and then chunks that never cross the edge of a block.
_FILE_HEADER_BYTES = 7
_CHUNK_HEADER_BYTES = 7
_BLOCK_BYTES = 32_768
# A chunk of either of these types completes a record.
_FULL_CHUNK = 1
_LAST_CHUNK = 4


def _read_records(path):
    content = path.read_bytes()
    offset = _FILE_HEADER_BYTES
    record = b""
    while offset + _CHUNK_HEADER_BYTES <= len(content):
        left_in_block = _BLOCK_BYTES - offset % _BLOCK_BYTES
        if left_in_block < _CHUNK_HEADER_BYTES:  # The rest of the block is padding.
            offset += left_in_block
            continue
        _checksum, length, chunk_type = struct.unpack_from("<IHB", content, offset)
        offset += _CHUNK_HEADER_BYTES
        record += content[offset : offset + length]
        offset += length
        if chunk_type in (_FULL_CHUNK, _LAST_CHUNK):
            yield Record.FromString(record)
            record = b""


def _parse_items(items):
    return {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}


class OfflineRun:
    """What one start of a run has logged to wandb."""

    def __init__(self, path):
        records = list(_read_records(path))
        self.files = path.parent / "files"
        self.run = next(record.run for record in records if record.HasField("run"))
        self.rows = []
        self.artifacts = []
        self.config = {}
        self.command = None
        for record in records:
            self.config |= _parse_items(record.config.update)
            if record.HasField("history"):
                self.rows.append(_parse_items(record.history.item))
            if record.artifact.type == "model":
                self.artifacts.append(record.artifact)
            if record.environment.program and self.command is None:
                self.command = [record.environment.program, *record.environment.args]

    def series(self, name):
        """Return the logged values of one metric, by step."""
        return {row["trainer/global_step"]: row[name] for row in self.rows if name in row}


def offline_runs(folder):
    """Return the offline wandb runs in a run folder, oldest first."""
    return [OfflineRun(path) for path in sorted(Path(folder).glob("wandb/offline-run-*/*.wandb"))]
