"""Corpora that are read in place: WebDataset, Parquet, Lhotse cuts and Shar, and a user's Dataset.

`open_index` reads each shard once, and records where the audio of every sample is, with its length
and labels. Any sample can then be read by itself, so no decoded copy is needed, and the order of
training is free.
"""

from lt_tts.data.shards.index import ShardIndex, ShardUtterance, find_audio, read_utterance
from lt_tts.data.shards.listing import is_sharded
from lt_tts.data.shards.opening import open_index, read_sharded_corpus
from lt_tts.errors import BadSampleError

__all__ = [
    "BadSampleError",
    "ShardIndex",
    "ShardUtterance",
    "find_audio",
    "is_sharded",
    "open_index",
    "read_sharded_corpus",
    "read_utterance",
]
