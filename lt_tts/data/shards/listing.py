"""Finding the shards that a path stands for, and noticing the ones that are missing."""

import glob
import gzip
import json
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from pathlib import Path

from lt_tts.audio.files import RECORDING_SUFFIXES, walk
from lt_tts.data.readers.detect import find_standard_list
from lt_tts.data.readers.finder import decode_file_name, normalize_path
from lt_tts.data.readers.patterns import is_pattern, root_folder
from lt_tts.errors import UserError, format_list, import_extra, require_path

#: The suffix of the file that stands for a user's `Dataset`.
DATASET_SUFFIX = ".dataset"

_COMPRESSED_TARS = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
_MANIFEST_SUFFIXES = (".jsonl.gz", ".jsonl", ".json.gz", ".json")
_CUT_TYPE = re.compile(rb'"type":\s*"(?:Mono|Multi|Mixed|Padding)?Cut"')
_MAX_FIRST_LINE_BYTES = 1 << 24
_REMOTE_PATH = re.compile(r"pipe:|[a-z][a-z0-9]+:/")
# A folder of shards may also have a few recordings, as examples, which are small beside them.
_MAX_EXAMPLE_RECORDINGS = 20
_MIN_SIZE_RATIO = 10

_COUNTED_NAME = re.compile(r"(?P<before>.*?)(?P<number>\d+)(?P<after>-of-(?P<count>\d+)).*")
_NUMBERED_NAME = re.compile(r"(?P<before>.*?)(?P<number>\d+)(?P<after>\D*)")


class Format(Enum):
    """A way of storing a corpus. The values are what messages call it."""

    CUTS = "Lhotse cuts"
    TAR = "WebDataset"
    PARQUET = "Parquet"
    DATASET = "a Dataset"


class Use(IntEnum):
    """The split that a shard's name assigns it to."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2


_USE_WORDS = {
    Use.TRAIN: {"train", "training"},
    Use.TEST: {"test", "testing"},
    Use.VALIDATION: {"dev", "val", "valid", "validation"},
}


@dataclass(frozen=True)
class Shard:
    """One file of a corpus.

    Args:
        path: Its absolute path.
        name: Its path within the corpus, as messages show it.
        use: The split that it belongs to.
    """

    path: Path
    name: str
    use: Use


@dataclass(frozen=True)
class Listing:
    """The shards of a corpus, in the order of their names, and remarks about what else is there."""

    format: Format
    shards: list[Shard]
    notes: list[str] = field(default_factory=list)


def is_sharded(path: Path) -> bool:
    """Return whether one entry of `data.path` is a corpus that is read in place.

    A folder is one if it has Lhotse cuts, or shards in place of recordings, and no standard list.
    """
    if is_pattern(path):
        return True
    if not os.path.isdir(path):  # noqa: PTH112
        return path.name.endswith((".jsonl.gz", DATASET_SUFFIX)) or _find_format(path) is not None

    shards: list[Path] = []
    recordings: list[Path] = []
    for folder, subfolders, names in walk(path):
        standard_list = find_standard_list(folder, subfolders, names)
        if standard_list and _find_format(standard_list) is not Format.CUTS:
            return False
        for name in names:
            if name.lower().endswith(RECORDING_SUFFIXES):
                if len(recordings) <= _MAX_EXAMPLE_RECORDINGS:
                    recordings.append(folder / name)
            elif not name.endswith(".txt") and (found := _find_format(folder / name)):
                if found is Format.CUTS and folder == path:
                    return True
                shards.append(folder / name)
        if len(recordings) > _MAX_EXAMPLE_RECORDINGS:
            return False
    return bool(shards) and _total_size(shards) >= _MIN_SIZE_RATIO * _total_size(recordings)


def list_shards(path: Path) -> Listing:
    """List the shards of a path for which `is_sharded` is true, and fail if any is missing."""
    if _REMOTE_PATH.match(str(path)):
        raise UserError(
            f"{path} is not on this machine. Shards are read in place, so download or mount them, "
            "and give that path."
        )
    if path.suffix == DATASET_SUFFIX and path.is_file():
        return _list_datasets(normalize_path(path))

    by_format: defaultdict[Format | None, list[Path]] = defaultdict(list)
    for file in sorted(set(map(normalize_path, _expand(path)))):
        by_format[_find_format(file)].append(file)
    formats = [candidate for candidate in Format if by_format[candidate]]
    if not formats:
        raise UserError(
            f"{path} holds no shards. Give WebDataset .tar files, .parquet files, or Lhotse cuts. "
            "To make cuts of Lhotse's recordings and supervisions, run `lhotse cut simple`."
        )
    chosen = formats[0]
    files = by_format[chosen]
    notes = []
    if chosen is Format.CUTS:
        _require_cuts_of_shar(by_format[Format.TAR], files)
    elif len(formats) > 1:
        notes.append(
            f"{path} has tars and Parquet files, and only the tars are read. To read the others, "
            "give a pattern that ends in *.parquet."
        )
    if chosen is Format.TAR:
        files = _require_uncompressed(files)
    # Braces and brackets choose some shards on purpose.
    if path.is_dir() or (is_pattern(path) and not re.search(r"[\[{]", str(path))):
        notes += _check_series(files)

    root = normalize_path(root_folder(path))
    names = [_name_shard(file, root) for file in files]
    return Listing(chosen, list(map(Shard, files, names, _find_uses(names))), notes)


def shar_audio_path(cuts: Path) -> Path:
    """Return the tar in which Lhotse Shar keeps the audio of one manifest of cuts."""
    suffix = cuts.name.partition(".json")[0].removeprefix("cuts")
    return cuts.with_name(f"recording{suffix}.tar")


def _list_datasets(path: Path) -> Listing:
    """List the shards of the WebDatasets that a file stands for, or else each dataset as one."""
    try:
        content = json.loads(path.read_bytes())
        if "datasets" in content:
            splits = content["datasets"]
            shards = [Shard(path, f"data.{split}", Use[split.upper()]) for split in splits]
            return Listing(Format.DATASET, shards)
        uses = [
            (Path(file), Use[split.upper()])
            for split, files in content["shards"].items()
            for file in files
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not a corpus. Give a folder, a list or shards.") from error
    root = os.path.commonpath([file.parent for file, _ in uses])
    return Listing(Format.TAR, [Shard(file, _name_shard(file, root), use) for file, use in uses])


def _name_shard(file: Path, root: Path | str) -> str:
    return decode_file_name(Path(os.path.relpath(file, root)).as_posix())


def _expand(path: Path) -> list[Path]:
    """Return the files that a file, a folder or a pattern stands for."""
    paths = [path]
    if is_pattern(path):
        patterns = [str(path)]
        if "{" in str(path):
            braceexpand = import_extra("braceexpand", "shards", "A brace pattern")
            try:
                patterns = list(braceexpand.braceexpand(str(path), escape=False))
            except braceexpand.UnbalancedBracesError as error:
                raise UserError(f"The braces in {path} do not match. Close them.") from error
        matches = {pattern: glob.glob(pattern, recursive=True) for pattern in patterns}  # noqa: PTH207
        if missing := [pattern for pattern, found in matches.items() if not found]:
            raise UserError(
                f"There is no shard at {format_list(missing, 3)}. Put it there, or fix the pattern."
            )
        paths = [Path(match) for found in matches.values() for match in found]

    files = []
    for item in paths:
        require_path("shard", item)
        if item.is_dir():
            files += [folder / name for folder, _, names in walk(item) for name in names]
        else:
            files.append(item)
    return files


def _find_format(file: Path) -> Format | None:
    name = file.name.lower()
    if name.endswith((".tar", *_COMPRESSED_TARS)):
        return Format.TAR
    if name.endswith(".parquet"):
        return Format.PARQUET
    if name.endswith(_MANIFEST_SUFFIXES) and _has_cuts(file):
        return Format.CUTS
    return None


def _has_cuts(file: Path) -> bool:
    is_compressed = file.suffix.lower() == ".gz"
    is_named = bool(re.search(r"(?<![a-z])cuts(?![a-z])", file.name.lower()))
    if is_compressed and is_named:
        return True  # Even a damaged one must be reported, and not passed over.
    has_lines = ".jsonl" in file.name.lower()
    if not (has_lines or is_named) or not os.path.isfile(file):  # noqa: PTH113
        return False
    try:
        with gzip.open(file) if is_compressed else file.open("rb") as content:
            read = content.readline if has_lines else content.read
            return bool(_CUT_TYPE.search(read(_MAX_FIRST_LINE_BYTES)))
    except (OSError, EOFError, zlib.error):
        return False


def _total_size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files if file.exists())


def _require_uncompressed(tars: Sequence[Path]) -> list[Path]:
    """Return the plain tars, and fail if a compressed one has not been unpacked beside itself."""
    plain = {tar for tar in tars if tar.suffix.lower() == ".tar"}
    for tar in tars:
        unpacked = tar.with_suffix(".tar" if tar.suffix.lower() == ".tgz" else "")
        if tar not in plain and unpacked not in plain:
            raise compressed_tar_error(tar)
    return sorted(plain)


def compressed_tar_error(tar: Path) -> UserError:
    """Return the error for a tar that cannot be read in place, because it is compressed."""
    return UserError(
        f"{tar} is compressed, so one sample cannot be read without all those before it. "
        "Decompress each shard to a plain .tar, as `gunzip *.tar.gz` does. Encoded audio takes "
        "hardly more space that way. If it is an archive of a corpus folder, extract it."
    )


def _require_cuts_of_shar(tars: Iterable[Path], manifests: Iterable[Path]) -> None:
    expected = set(map(shar_audio_path, manifests))
    for tar in tars:
        if re.fullmatch(r"recording\.\d+\.tar", tar.name) and tar not in expected:
            raise UserError(f"The cuts of {tar} are missing. Copy that manifest again.")


def _check_series(files: Iterable[Path]) -> list[str]:
    """Fail if a numbered series of shards has a gap. Return notes on those that are mostly gaps."""
    series: defaultdict[tuple[Path, str, str, int], list[str]] = defaultdict(list)
    for file in files:
        match = _COUNTED_NAME.fullmatch(file.name) or _NUMBERED_NAME.fullmatch(file.name)
        if match:
            count = int(match.groupdict().get("count", 0))
            series[file.parent, match["before"], match["after"], count].append(match["number"])

    notes = []
    for (folder, before, after, count), digits in series.items():
        numbers = set(map(int, digits))
        first, last = min(numbers), max(numbers)
        if count:
            first = 1 if last == count else 0
            last = first + count - 1
        elif first > 1 and not any(number.startswith("0") for number in digits):
            continue  # These may be speakers or years.
        elif last - first >= 3 * len(numbers):
            notes.append(
                f"Only {len(numbers)} of the shards from {before}{min(digits)}{after} to "
                f"{before}{max(digits)}{after} are read from {folder}."
            )
            continue
        width = min(map(len, digits))
        absent = (number for number in range(first, last + 1) if number not in numbers)
        names = [f"{before}{number:0{width}}{after}" for number in absent]
        # A shard that exists was left out by the pattern.
        missing = [name for name in names if not (folder / name).exists()]
        if missing:
            raise UserError(
                f"Shards are missing from the series in {folder}: {format_list(missing, 3)}. Copy "
                "them again. To use only some shards, name them with braces, as in "
                f"{before}{{{min(digits)},{max(digits)}}}{after}{'*' if count else ''}."
            )
    return notes


def _find_uses(names: Sequence[str]) -> list[Use]:
    """Return the split of each shard. Something is always left to train on."""
    uses = list(map(_find_use, names))
    least = min(uses)
    return [Use.TRAIN if use is least else use for use in uses]


def _find_use(name: str) -> Use:
    for part in reversed(name.lower().split("/")):
        words = set(re.findall("[a-z]+", part))
        for use, use_words in _USE_WORDS.items():
            if words & use_words:
                return use
    return Use.TRAIN
