"""Indexing WebDataset shards, which are tars in which the files of a sample share a name."""

import json
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import webencodings

from lt_tts.audio.files import RECORDING_SUFFIXES
from lt_tts.data.readers.finder import decode_file_name
from lt_tts.data.readers.folder import LIBRITTS_NAME
from lt_tts.data.shards.decoding import add_encoded_sample
from lt_tts.data.shards.listing import compressed_tar_error
from lt_tts.data.shards.samples import Labels, Location, Part, find_roles
from lt_tts.errors import UserError, format_list, import_extra

#: The files of one sample, by what follows the first dot in their names.
Fields = Mapping[str, tarfile.TarInfo]

# The signatures of gzip, bzip2, xz and Zstandard.
_COMPRESSION_SIGNATURES = (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
# Writers pad a tar with zeros to a whole number of records, which are usually 10 KiB.
_MAX_PADDING_BYTES = 1 << 17
# These are macOS's resource forks, other hidden files, and WebDataset's own metadata.
_NOT_A_SAMPLE = re.compile(r"(^|/)(\.[^/]*$|__MACOSX/)|^__[^/]*__($|/)")
_MAX_LABEL_BYTES = 1 << 24
_TEXT_SUFFIXES = ("txt", "text", "lab")


def list_members(path: Path, file: BinaryIO) -> list[tuple[str, tarfile.TarInfo]]:
    """Return each file in a tar with its name. Raise a `UserError` if the tar is incomplete."""
    if file.read(8).startswith(_COMPRESSION_SIGNATURES):
        raise compressed_tar_error(path)
    file.seek(0)
    members = []
    by_name: dict[str, tarfile.TarInfo] = {}
    try:
        with tarfile.open(fileobj=file, mode="r:") as tar:
            for member in tar:
                stored = by_name.get(member.linkname, member) if member.islnk() else member
                if stored.isreg():
                    by_name[member.name] = stored
                    members.append((member.name.removeprefix("./"), stored))
            file.seek(tar.offset)
    except tarfile.TarError as error:
        raise _damage_error(path, str(error)) from error

    # tarfile stops without an error at the end of the file, and at a header that is damaged.
    padding = file.read(_MAX_PADDING_BYTES + 1)
    if len(padding) < tarfile.BLOCKSIZE:
        raise _damage_error(path, "it has no end marker")
    if padding.strip(b"\0") or len(padding) > _MAX_PADDING_BYTES:
        raise _damage_error(path, f"nothing after byte {tar.offset:,} can be read")
    return members


def read_member(file: BinaryIO, member: tarfile.TarInfo) -> bytes:
    """Return the content of a file in a tar."""
    file.seek(member.offset_data)
    return file.read(member.size)


def index_tar(path: Path, part: Part) -> None:
    """Add the samples of a WebDataset shard to `part`."""
    part.watch(path)
    with path.open("rb") as file:
        for key, fields in _group_samples(list_members(path, file)):
            name = decode_file_name(key)
            try:
                audio = fields[_choose_audio(fields)]
                labels = _read_labels(file, name, fields)
            except ValueError as error:
                # A README or a license is not a sample that has lost its audio.
                if re.search(r"\d", name) or _list_audio(fields):
                    part.problems.append((name, str(error)))
                continue
            location = Location(str(path), audio.offset_data, audio.size)
            sample_id = name.rpartition("/")[2]
            add_encoded_sample(part, name, sample_id, labels, read_member(file, audio), location)


def _group_samples(members: Iterable[tuple[str, tarfile.TarInfo]]) -> Iterator[tuple[str, Fields]]:
    """Yield a distinct name for each sample, and its files."""
    iterators = import_extra("webdataset.tariterators", "shards", "Reading WebDataset shards")
    runs: defaultdict[str, list[dict[str, tarfile.TarInfo]]] = defaultdict(list)
    previous_key = None
    for name, member in members:
        key, field = iterators.base_plus_ext(name)
        if key is None or _NOT_A_SAMPLE.search(name):
            continue
        if key != previous_key or field.lower() in runs[key][-1]:
            runs[key].append({})
        runs[key][-1][field.lower()] = member
        previous_key = key

    for key, samples in runs.items():
        # `tar` does not keep the files of a sample together, unless it is told to sort them.
        merged = {field: member for fields in samples for field, member in fields.items()}
        if len(merged) == sum(map(len, samples)):
            yield from _separate_takes(key, merged)
        else:
            for number, fields in enumerate(samples, start=1):
                yield from _separate_takes(f"{key}#{number}", fields)


def _separate_takes(key: str, fields: Fields) -> Iterator[tuple[str, Fields]]:
    """Yield take.1.wav and take.2.wav as two samples. WebDataset's rule makes them one."""
    stems = {field.rpartition(".")[0] for field in _list_audio(fields)}
    if not stems or not all(re.search(r"\d", stem) for stem in stems):
        yield key, fields
        return
    for stem in sorted(stems):
        own = {
            field.removeprefix(f"{stem}."): fields[field]
            for field in fields
            if field.startswith(f"{stem}.")
        }
        shared = {field: fields[field] for field in fields if "." not in field}
        yield f"{key}.{stem}", shared | own if len(stems) == 1 else own


def _list_audio(fields: Fields) -> list[str]:
    return [field for field in fields if f".{field}".endswith(RECORDING_SUFFIXES)]


def _choose_audio(fields: Fields) -> str:
    """Return the field that is a sample's audio, or raise a `ValueError` that explains why not."""
    candidates = _list_audio(fields)
    if len(candidates) == 1:
        return candidates[0]
    for suffix in RECORDING_SUFFIXES:
        for field in (suffix[1:], f"audio{suffix}"):
            if field in candidates:
                return field
    if candidates:
        raise ValueError(
            f"the sample has several recordings: {format_list(candidates)}. Name the one to use "
            "with only its suffix, such as flac."
        )
    raise ValueError(
        f"the sample has no audio file, only {format_list(fields)}. Store its audio as WAV, FLAC, "
        "MP3 or Opus."
    )


def _read_labels(file: BinaryIO, name: str, fields: Fields) -> Labels:
    """Read the labels in a sample's JSON and text files. Raise `ValueError` for a bad file."""
    titled: dict[str, Any] = {}
    # A text file overrides the JSON.
    for field in sorted(fields, key=lambda field: not field.endswith("json")):
        stem, _, suffix = field.rpartition(".")
        is_label = suffix in ("json", *_TEXT_SUFFIXES) or find_roles([field]).keys() - {"audio"}
        if not is_label or fields[field].size > _MAX_LABEL_BYTES:
            continue
        try:
            content, _ = webencodings.decode(read_member(file, fields[field]), "utf-8", "strict")
            value = json.loads(content) if suffix == "json" else content
        except (ValueError, RecursionError) as error:
            kind = "JSON" if suffix == "json" else "text"
            raise ValueError(f"its {field} file is not {kind} in UTF-8. Write it again.") from error
        if suffix == "json":
            titled |= value if isinstance(value, dict) else {}
        elif suffix not in _TEXT_SUFFIXES:
            titled[field] = value
        elif find_roles([stem]).keys() - {"audio"}:
            titled[stem] = value  # This is a file such as normalized.txt or speaker.txt.
        elif stem in ("", "original") or stem in _list_audio(fields):
            titled["text"] = value

    values = {role: titled[title] for role, title in find_roles(list(titled)).items()}
    libritts = LIBRITTS_NAME.fullmatch(name.rpartition("/")[2])
    if libritts and "normalized.txt" in fields:
        values.setdefault("speaker", libritts["speaker"])
    return Labels.from_roles(values)


def _damage_error(path: Path, reason: str) -> UserError:
    return UserError(f"{path} is truncated or damaged ({reason}). Copy or download it again.")
