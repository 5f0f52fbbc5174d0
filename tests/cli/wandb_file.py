"""Reading an offline wandb run back from its file."""

import json
import struct
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

# The file is a LevelDB log: a header, then chunks that never cross a block's edge.
_FILE_HEADER, _CHUNK_HEADER, _BLOCK = 7, 7, 32_768
_WHOLE, _LAST = 1, 4


def _records(path):
    content, at, pieces = path.read_bytes(), _FILE_HEADER, b""
    while at + _CHUNK_HEADER <= len(content):
        if (room := _BLOCK - at % _BLOCK) < _CHUNK_HEADER:
            at += room
            continue
        _checksum, length, kind = struct.unpack_from("<IHB", content, at)
        pieces += content[at + _CHUNK_HEADER :][:length]
        at += _CHUNK_HEADER + length
        if kind in (_WHOLE, _LAST):
            yield Record.FromString(pieces)
            pieces = b""


def _values(items):
    return {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}


class OfflineRun:
    def __init__(self, path):
        records = list(_records(path))
        self.files = path.parent / "files"
        self.run = next(record.run for record in records if record.HasField("run"))
        self.rows = [_values(r.history.item) for r in records if r.HasField("history")]
        self.artifacts = [r.artifact for r in records if r.artifact.type == "model"]
        self.config = _values(item for record in records for item in record.config.update)
        environments = (r.environment for r in records if r.environment.program)
        self.command = next(([each.program, *each.args] for each in environments), None)

    def series(self, name):
        return {row["trainer/global_step"]: row[name] for row in self.rows if name in row}


def offline_runs(folder):
    return [OfflineRun(path) for path in sorted(Path(folder).glob("wandb/offline-run-*/*.wandb"))]
